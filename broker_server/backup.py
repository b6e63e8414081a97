"""A backup is a home: `broker-server run --home BACKUP` serves it as it is."""

import shutil
from contextlib import closing
from pathlib import Path

from broker_server.database import Database
from broker_server.database.copying import copy_database
from broker_server.home import ServerHome
from broker_server.rollout import Plans
from broker_server.rounds.shelf import Shelf
from edge_sdk.errors import InputError
from edge_sdk.files import move_into_place


def back_up(home: ServerHome, database: Database, output: Path) -> None:
    """Copy a home while its server runs. The folder appears only once it is whole."""
    output = output.absolute()
    if output.exists() and not (output.is_dir() and not any(output.iterdir())):
        raise InputError(f"{output} exists. A backup needs a new or empty folder.")
    partial = output.with_name(f".{output.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    copy = ServerHome.create(partial)
    try:
        with closing(Database.open(copy)) as copied:
            copy_database(database, copied)
        rounds = Shelf(home)
        with Plans(home).lock(), rounds.lock():  # So that each matches the files that it names.
            files = [home.settings_file, home.plan, *home.encoders.glob("[!.]*"), *rounds.files()]
            for file in filter(Path.exists, [*files, *home.access.glob("[!.]*")]):
                target = copy.path / file.relative_to(home.path)
                target.parent.mkdir(parents=True, exist_ok=True)
                scratch = shutil.copy(file, target.with_name(".copying"))
                move_into_place(Path(scratch), target)
        # Or an `enroll` in the copy would rewrite the passwords of the Mosquitto in service.
        copy.remember(database="", mosquitto_folder="")
        if output.exists():
            output.rmdir()
        partial.rename(output)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
