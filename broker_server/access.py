"""Who may connect: a small file a device, so that devices can rebuild a lost database."""

import hashlib
import hmac
import logging
import secrets
from base64 import b64decode, b64encode
from dataclasses import dataclass
from pathlib import Path

from edge_sdk.errors import FormatError, InputError
from edge_sdk.protocol.topics import check_name, is_name
from edge_sdk.records import read_record, write_record

SERVER_USER = "_server"
"""No device's name starts with an underscore."""
# Mosquitto's scheme and round count. A secret is 192 random bits, so stretching adds nothing.
_SCHEME, _ROUNDS = "7", 101

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Enrolment:
    name: str
    secret_hash: str
    """Empty once the device is revoked."""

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

    def enroll(self, name: str) -> str:
        """Give a device a new secret, which replaces any earlier one and is not kept here."""
        secret = new_secret()
        self._write(name, hash_secret(secret))
        return secret

    def revoke(self, name: str) -> Enrolment:
        self._write(name, "")
        return Enrolment(name, "")

    def _write(self, name: str, secret_hash: str) -> None:
        other = _read(self._file(check_name(name, "device's name")))
        if other and other.name != name:  # On a file system that ignores case.
            raise InputError(f"{name} differs from the device {other.name} only in case.")
        write_record(self._file(name), name=name, secret_hash=secret_hash)

    def _file(self, name: str) -> Path:
        return self.folder / f"{name}.json"


def _read(file: Path) -> Enrolment | None:
    """A damaged file shuts out its own device, and no other."""
    try:
        record = read_record(file)
        if record is None:
            return None
        return Enrolment(record.get("name", str), record.get("secret_hash", str))
    except (FormatError, PermissionError) as error:
        log.error("%s counts as revoked until it is enrolled again. %s", file.stem, error)
        return Enrolment(file.stem, "")
