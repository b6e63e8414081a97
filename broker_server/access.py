"""Who may connect: a small file a device, so that devices can rebuild a lost database."""

import hashlib
import hmac
import logging
import re
import secrets
import time
from base64 import b64decode, b64encode
from dataclasses import dataclass
from pathlib import Path

from edge_sdk import FormatError, InputError
from edge_sdk.base import read_record, write_record
from edge_sdk.protocol import check_name, is_name

SERVER_USER = "_server"
"""No device's name starts with an underscore."""
# Mosquitto's scheme and round count. A secret is 192 random bits, so stretching adds nothing.
_SCHEME, _ROUNDS = "7", 101
_HASH = re.compile(rf"(\${_SCHEME}\${_ROUNDS}\$[A-Za-z0-9+/]{{16}}\$[A-Za-z0-9+/]{{86}}==)?")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Enrolment:
    name: str
    secret_hash: str
    """Empty once the device is revoked."""
    stamp: int = 0
    """Orders the operator's words on a device. A revocation bears the time in milliseconds, and
    an enrolment only one more than the word that it knew of, so no clock can undo one."""
    damaged: bool = False

    @property
    def revoked(self) -> bool:
        return not self.secret_hash

    def accepts(self, secret: str) -> bool:
        if self.revoked:
            return False
        salt = b64decode(self.secret_hash.split("$")[3])
        return hmac.compare_digest(hash_secret(secret, salt), self.secret_hash)


def new_secret() -> str:
    return secrets.token_hex(24)


def hash_secret(secret: str, salt: bytes | None = None) -> str:
    """As in a Mosquitto password file, so one hash serves both brokers."""
    salt = salt or secrets.token_bytes(12)
    key = hashlib.pbkdf2_hmac("sha512", secret.encode(errors="replace"), salt, _ROUNDS)
    return f"${_SCHEME}${_ROUNDS}${b64encode(salt).decode()}${b64encode(key).decode()}"


class Access:
    """Hold the home's access lock to change anything."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def find(self, name: str) -> Enrolment | None:
        found = _read(self._file(name)) if is_name(name) else None
        return found if found and found.name == name else None

    def all(self) -> list[Enrolment]:
        return list(filter(None, map(_read, sorted(self.folder.glob("[!.]*.json")))))

    def is_revoked(self, name: str) -> bool:
        enrolment = self.find(name)
        return enrolment is not None and enrolment.revoked

    def enroll(self, name: str, *, stamp: int = 0) -> str:
        """Give a device a new secret, which replaces any earlier one and is not kept here."""
        secret, last = new_secret(), self.find(name)
        stamp = max(stamp, last.stamp + 1 if last else 0)
        self._write(name, hash_secret(secret), stamp)
        return secret

    def revoke(self, name: str, *, stamp: int | None = None) -> Enrolment:
        return self._write(name, "", self.next_stamp(name) if stamp is None else stamp)

    def next_stamp(self, name: str) -> int:
        last = self.find(name)
        return max(time.time_ns() // 10**6, last.stamp + 1 if last else 0)

    def forget(self, name: str) -> None:
        self._file(name).unlink(missing_ok=True)

    def _write(self, name: str, secret_hash: str, stamp: int) -> Enrolment:
        other = _read(self._file(check_name(name, "device's name")))
        if other and other.name != name:  # On a file system that ignores case.
            raise InputError(f"{name} differs from the device {other.name} only in case.")
        write_record(self._file(name), name=name, secret_hash=secret_hash, stamp=stamp)
        return Enrolment(name, secret_hash, stamp)

    def _file(self, name: str) -> Path:
        return self.folder / f"{name}.json"


def _read(file: Path) -> Enrolment | None:
    """A damaged file shuts out its own device, and no other."""
    try:
        record = read_record(file)
        if record is None:
            return None
        name, secret_hash = record.get("name", str), record.get("secret_hash", str)
        if name.lower() != file.stem.lower():
            raise record.wrong("name", "is another device's")
        if not _HASH.fullmatch(secret_hash):  # It would spoil Mosquitto's file for everybody.
            raise record.wrong("secret_hash", "is not a hash")
        return Enrolment(name, secret_hash, record.get("stamp", int, 0))
    except (FormatError, PermissionError) as error:
        log.error("%s counts as revoked until it is enrolled again. %s", file.stem, error)
        return Enrolment(file.stem, "", damaged=True)
