"""Writes the Mosquitto configuration that enforces the same rules as the embedded broker."""

import os
import signal
from contextlib import suppress
from pathlib import Path

import psutil

from broker_server.access import SERVER_USER, Access, Enrolment, hash_secret, new_secret
from broker_server.broker.embedded import Listener
from broker_server.home import ServerHome
from edge_sdk import InputError, StorageError
from edge_sdk.base import replacing, write_file
from edge_sdk.mqtt import TlsFiles
from edge_sdk.protocol import Topics

WORKER_USERS = tuple(f"{SERVER_USER}-{number}" for number in range(32))

_DEMANDS_CERTIFICATES = "require_certificate true"
_GENERAL = """\
# Written by `broker-server mosquitto`. Start it with: mosquitto -c {folder}/mosquitto.conf
allow_anonymous false
password_file {folder}/passwords
acl_file {folder}/acl
pid_file {folder}/mosquitto.pid
# Devices keep their own queues, so the broker keeps nothing.
persistence false
retain_available false
max_packet_size 131072
# The default of 1,000 drops requests when a whole fleet reconnects.
max_queued_messages 100000
max_queued_bytes 268435456
max_inflight_messages 1000
set_tcp_nodelay true
"""


def write_configuration(
    home: ServerHome, folder: Path, listeners: list[Listener], topics: Topics, tls: TlsFiles
) -> Path:
    folder = folder.absolute()
    paths = [path.absolute() for path in (folder, *filter(None, vars(tls).values()))]
    if any(char in str(path) for path in paths for char in "\r\n"):
        raise InputError("Mosquitto's configuration cannot name a path that has a line break.")
    _refuse_anothers(home, folder)
    _keep_client_certificates(folder / "mosquitto.conf", tls)
    text = _GENERAL.format(folder=folder)
    if user := _running_as():
        text += f"# The owner of these files, who alone can read the passwords.\nuser {user}\n"
    text += "".join(_listener(listener, tls) for listener in listeners)
    password = home.settings().mosquitto_password or new_secret()
    # These hold no secret, and a Mosquitto that runs as another user must read them.
    write_file(folder / "mosquitto.conf", os.fsencode(text), private=False)
    write_file(folder / "acl", _access_rules(topics).encode(), private=False)
    home.remember(
        url=str(listeners[0].url(topics)), mosquitto_folder=str(folder), mosquitto_password=password
    )
    update_passwords(home)
    return folder / "mosquitto.conf"


def update_passwords(home: ServerHome) -> bool | None:
    """Rewrite the password file, and have Mosquitto reload it, which cuts off the revoked.

    None if this home has no Mosquitto; False if Mosquitto could not be told.
    """
    settings = home.settings()
    if not settings.mosquitto_folder:
        return None
    folder = Path(settings.mosquitto_folder)
    with home.lock("passwords"):
        hashes = dict.fromkeys(WORKER_USERS, hash_secret(settings.mosquitto_password))
        hashes |= {
            one.name: one.secret_hash for one in Access(home.access).all() if not one.revoked
        }
        _rewrite(folder / "passwords", "".join(f"{k}:{hashed}\n" for k, hashed in hashes.items()))
    try:
        process = psutil.Process(int((folder / "mosquitto.pid").read_text()))
        # After a crash, the number in that file may have passed to another program.
        if process.name() != "mosquitto":
            return False
        process.send_signal(signal.SIGHUP)
    except (OSError, ValueError, psutil.Error):
        return False
    return True


def _rewrite(passwords: Path, text: str) -> None:
    """It keeps an owner that the operator chose, since Mosquitto may run as that user."""
    try:
        with replacing(passwords) as scratch:
            scratch.write_text(text)
            with suppress(FileNotFoundError, AttributeError):
                before = passwords.stat()
                os.chown(scratch, before.st_uid, before.st_gid)
                scratch.chmod(before.st_mode)
    except PermissionError as error:  # Only root can give a file away, but a group may write in it.
        if not os.access(passwords, os.W_OK):
            raise StorageError(
                f"This user may not change {passwords}, so Mosquitto still goes by the old "
                "passwords. Let this user write that file, and repeat the command."
            ) from error
        passwords.write_text(text)


def _refuse_anothers(home: ServerHome, folder: Path) -> None:
    """A home that was moved or restored knows its files by the server's password in them."""
    settings = home.settings()
    taken = [name for name in ("mosquitto.conf", "passwords", "acl") if (folder / name).exists()]
    if not taken or settings.mosquitto_folder == str(folder):
        return
    with suppress(OSError, ValueError, IndexError):
        user, _, hashed = (folder / "passwords").read_text().split()[0].partition(":")
        if Enrolment(user, hashed).accepts(settings.mosquitto_password):
            return
    raise InputError(
        f"{folder} holds {', '.join(taken)}, which this home did not write. Replacing them would "
        "shut out that broker's clients. Choose another folder, or delete them."
    )


def _keep_client_certificates(configuration: Path, tls: TlsFiles) -> None:
    with suppress(FileNotFoundError):
        lines = os.fsdecode(configuration.read_bytes()).splitlines()
        if _DEMANDS_CERTIFICATES in lines and not tls.ca_file:
            raise InputError(
                f"{configuration} demands client certificates, and the new one would not. "
                "Give --ca-file again, or delete that file to do without them."
            )


def _listener(listener: Listener, tls: TlsFiles) -> str:
    is_everywhere = listener.host == "::"  # Mosquitto would take that for IPv6 alone.
    lines = [
        f"listener {listener.port}" + ("" if is_everywhere else f" {listener.host}"),
        # Otherwise any device could throw another out by taking its client id.
        "use_username_as_clientid true",
    ]
    if listener.websockets:
        lines += [
            "protocol websockets",
            f"socket_domain {'ipv6' if ':' in listener.host else 'ipv4'}",
        ]
    if tls.cert_file:
        lines += [f"certfile {tls.cert_file.absolute()}"]
        lines += [f"keyfile {(tls.key_file or tls.cert_file).absolute()}"]
    if tls.ca_file:
        lines += [f"cafile {tls.ca_file.absolute()}", _DEMANDS_CERTIFICATES]
    return "\n" + "".join(line + "\n" for line in lines)


def _access_rules(topics: Topics) -> str:
    lines = [
        "# Every device. %u is its name.",
        f"pattern write {topics.up('%u')}",
        f"pattern read {topics.down('%u')}",
        f"pattern read {topics.head('+')}",
    ]
    for user in WORKER_USERS:
        lines += ["", f"user {user}", f"topic read {topics.up('+')}"]
        lines += [f"topic write {topics.down('+')}", f"topic write {topics.head('+')}"]
    return "".join(line + "\n" for line in lines)


def _running_as() -> str | None:
    """Started by root, Mosquitto would become the user `mosquitto` before it reads its files."""
    return psutil.Process().username() if os.name == "posix" else None
