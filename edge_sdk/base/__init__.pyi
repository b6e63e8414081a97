# What the server and the exporter may use of this package. Names load at their first use.

from .arrays import Floats as Floats, Pixels as Pixels
from .extras import require_extra as require_extra
from .fields import Checked as Checked
from .files import (
    LOCK_TIMEOUT_S as LOCK_TIMEOUT_S,
    BusyError as BusyError,
    append_file as append_file,
    copy_file as copy_file,
    flush_folder as flush_folder,
    has_hash as has_hash,
    keep_private as keep_private,
    locking as locking,
    move_into_place as move_into_place,
    open_regular as open_regular,
    replacing as replacing,
    require_regular as require_regular,
    sha256_of as sha256_of,
    sweep_scratch as sweep_scratch,
    write_file as write_file,
)
from .homes import make_home as make_home
from .interrupts import Turns as Turns, block as block, ensuring as ensuring
from .json_files import dumps as dumps, read_record as read_record, write_record as write_record
from .labels import clean_label as clean_label, printable as printable
from .progress import Progress as Progress, no_progress as no_progress
from .room import (
    NoRoomError as NoRoomError,
    noticing_a_full_disk as noticing_a_full_disk,
    require_room as require_room,
)
from .sqlite import (
    DURABLE as DURABLE,
    Connection as Connection,
    connect as connect,
    erase_log as erase_log,
    trim_log as trim_log,
)
from .text.reading import piped_text as piped_text
from .text.values import host_and_port as host_and_port, moment as moment
