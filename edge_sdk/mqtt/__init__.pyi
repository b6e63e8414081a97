# What the server and the exporter may use of this package. Names load at their first use.

from .client import (
    CONNECT_TIMEOUT_S as CONNECT_TIMEOUT_S,
    Inbox as Inbox,
    Link as Link,
    LinkError as LinkError,
)
from .tls import TlsFiles as TlsFiles
from .traffic import Traffic as Traffic
from .url import FleetUrl as FleetUrl, is_loopback as is_loopback
