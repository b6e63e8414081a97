"""What operators have done.

Each action is a line in the home's file, which outlives the database, and a row in the database,
which other homes share. The history is the union of the two.
"""

import getpass
import json
import logging
import os
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import datetime, timezone

from broker_server.database import Database
from broker_server.database.history.actions import action_lines, add_action
from broker_server.home import ServerHome
from edge_sdk import EdgeError, FormatError
from edge_sdk.base import Checked, append_file, dumps

VERSION = 1

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Action:
    id: str
    at: datetime
    """By the clock of the machine on which the command ran."""
    by: str | None
    """That machine's user."""
    action: str
    """The command, such as "rollout activate"."""
    summary: str
    subjects: tuple[str, ...]
    """The devices, classes or lessons that it concerned."""

    @classmethod
    def decode(cls, line: bytes) -> "Action":
        (fields := Checked(json.loads(line), "action")).check_version(VERSION)
        return cls(
            fields.get("id", str),
            datetime.fromisoformat(fields.get("at", str)).astimezone(timezone.utc),
            fields.get("by", str, "") or None,
            fields.get("action", str),
            fields.get("summary", str),
            tuple(fields.items("subjects", str)),
        )


def record(
    home: ServerHome, database: Database | None, action: str, summary: str, subjects: Sequence[str]
) -> None:
    """The action is done by now, so a failure here only warns."""
    now = datetime.now(timezone.utc)
    done = Action(secrets.token_hex(8), now, _user(), action, summary, tuple(subjects))
    line = dumps({"v": VERSION, **asdict(done)}).encode()
    try:
        try:  # The break comes first, so that a line which a power cut tore spoils no other.
            append_file(home.history, b"\n" + line)
        finally:
            if database:
                with database.writing() as transaction:
                    add_action(transaction, done.id, line)
    except (EdgeError, OSError) as error:
        log.warning("That is done, but the history may lack it. %s", error)


def list_actions(home: ServerHome, database: Database) -> list[Action]:
    """The oldest first."""
    with database.reading() as transaction:
        lines = set(action_lines(transaction))
    with suppress(FileNotFoundError):
        lines.update(home.history.read_bytes().splitlines())
    actions = {}
    for line in lines:
        with suppress(ValueError, FormatError):
            action = Action.decode(line)
            actions[action.id] = action
    return sorted(actions.values(), key=lambda one: (one.at, one.id))


def _user() -> str | None:
    """Behind sudo, the one who called that."""
    with suppress(KeyError, OSError):
        return os.environ.get("SUDO_USER") or getpass.getuser()
    return None
