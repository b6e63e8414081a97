"""A backup is a home: `broker-server run --home BACKUP` serves it as it is."""

import logging
import shutil
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path

from broker_server.admin.mirror import gather
from broker_server.admin.reports import list_classes
from broker_server.admin.revocations import ORIGIN_FILE
from broker_server.database import Database, identity_file
from broker_server.database.copying import copy_database
from broker_server.home import ServerHome
from broker_server.plan.encoder_files import describe_damage
from broker_server.plan.plans import Plans
from broker_server.rounds.shelf import Shelf
from edge_sdk import InputError
from edge_sdk.base import flush_folder, locking, move_into_place, write_record

log = logging.getLogger(__name__)


def back_up(home: ServerHome, database: Database, output: Path) -> int:
    """Copy a home while its server runs, and count the copy's classes.

    The folder appears only once it is whole.
    """
    output = output.resolve()
    _require_vacant(output)
    partial, claim = (output.with_name(f".{output.name}.{end}") for end in ("partial", "lock"))
    output.parent.mkdir(parents=True, exist_ok=True)
    try:
        with locking(claim, f"writing a backup to {output}", timeout_s=0):
            _require_vacant(output)
            shutil.rmtree(partial, ignore_errors=True)
            try:
                classes = _copy(home, database, ServerHome.create(partial))
                if output.exists():
                    output.rmdir()
                partial.rename(output)
                flush_folder(output.parent)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    finally:
        if not _is_vacant(output):  # Any earlier, two commands could each lock a file of its own.
            claim.unlink(missing_ok=True)
    return classes


def _copy(home: ServerHome, database: Database, copy: ServerHome) -> int:
    plans, rounds = Plans(home), Shelf(home)
    database.keep_identity()
    _copy_files(
        [home.path / identity_file.FILE_NAME, *filter(Path.exists, [home.history])], home, copy
    )
    write_record(copy.path / ORIGIN_FILE, home=str(home.path.absolute()))
    with closing(Database.open(copy)) as copied:
        copy_database(database, copied)
        gather(home, database)  # Afterwards, so that the files are no older than the rows.
        with plans.lock(), rounds.lock():  # So that each matches the files that it names.
            body = plans.read()
            _copy_files([*home.encoders.glob("[!.]*"), *rounds.files()], home, copy)
        with home.changing("access"):
            _copy_files(list(home.access.glob("[!.]*")), home, copy)
        if body:
            Plans(copy).restore(body)
        for file in Plans(copy).damaged_files():
            log.warning(
                "%s The backup has no better copy.", describe_damage(home.encoders / file.name)
            )
        # Or an `enroll` in the copy would rewrite the passwords of the Mosquitto in service.
        copy.remember(**asdict(replace(home.settings(), database="", mosquitto_folder="")))
        return len(list_classes(copy, copied))


def _copy_files(files: list[Path], home: ServerHome, copy: ServerHome) -> None:
    for file in files:
        target = copy.path / file.relative_to(home.path)
        target.parent.mkdir(0o700, parents=True, exist_ok=True)
        scratch = shutil.copy(file, target.with_name(".copying"))
        move_into_place(Path(scratch), target)


def _is_vacant(folder: Path) -> bool:
    return not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))


def _require_vacant(output: Path) -> None:
    if not _is_vacant(output):
        raise InputError(f"{output} exists. A backup needs a new or empty folder.")
