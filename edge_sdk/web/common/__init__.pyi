# What the dashboard may use of this package. Names load at their first use.

from .guard import TOKEN_FILE as TOKEN_FILE, Guard as Guard, read_token as read_token
from .listening import Limits as Limits, hosting as hosting
from .shell import make_shell as make_shell
from .tickets import VALID_S as VALID_S, Tickets as Tickets
