"""JSON: small versioned files, such as those that hold credentials, and results."""

import json
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from edge_sdk.base.fields import Checked
from edge_sdk.base.files import write_file
from edge_sdk.errors import FormatError

VERSION = 1


def read_record(path: Path) -> Checked | None:
    """None if there is no such file."""
    try:
        fields = Checked(json.loads(path.read_bytes()), f"file {path}")
    except FileNotFoundError:
        return None
    except (ValueError, RecursionError) as error:
        raise FormatError(f"The file {path} is not valid JSON: {error}.") from error
    fields.check_version(VERSION)
    return fields


def write_record(path: Path, **fields: object) -> None:
    """Replace the file in one step, readable by its owner alone."""
    text = json.dumps({"v": VERSION, **fields}, indent=2) + "\n"
    write_file(path, text.encode())


def dumps(record: Mapping[str, Any] | list[Any]) -> str:
    """One line, as every front end gives a result."""
    return json.dumps(record, allow_nan=False, default=datetime.isoformat)
