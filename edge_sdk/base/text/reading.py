"""Small files that people write."""

import json
import sys
from contextlib import suppress
from pathlib import Path

from edge_sdk.base.files import open_regular
from edge_sdk.errors import InputError

MAX_SMALL_BYTES = 4 * 10**6


def read_bytes(file: Path, limit: int = MAX_SMALL_BYTES) -> bytes:
    try:
        if file.stat().st_size > limit:
            raise InputError(f"{file} is over the limit of {limit // 10**6:,} MB.")
        with open_regular(file) as opened:
            return opened.read()
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from error


def read_text(file: Path, limit: int = MAX_SMALL_BYTES) -> str:
    content = read_bytes(file, limit)
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        raise InputError(f"{file} is not in UTF-8 or UTF-16. Save it as UTF-8.") from error


def piped_text(limit: int = MAX_SMALL_BYTES) -> str:
    """What stdin holds, or one line if somebody types it."""
    read = sys.stdin.buffer.readline if sys.stdin.isatty() else sys.stdin.buffer.read
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := read(limit).decode("utf-8-sig")):
            return text
    raise InputError(
        "The input is not UTF-8 text. PowerShell's > writes UTF-16; save the file as UTF-8."
    )
