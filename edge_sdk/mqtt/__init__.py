"""The link to a broker: URLs, TLS, the client, and saying why it failed."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
