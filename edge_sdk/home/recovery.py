"""A new database for a home whose own is damaged."""

import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

from edge_sdk.base.files import sha256_of
from edge_sdk.errors import StorageError
from edge_sdk.home.settings import restore_settings
from edge_sdk.home.spaces.installed import InstalledEncoders
from edge_sdk.home.spaces.patch_encoder import ROLE, PatchEncoder
from edge_sdk.store import Store
from edge_sdk.store.layout import Home


def start_afresh(home: Home) -> Path:
    """Move the database into a new folder, which this gives, and make an empty one.

    The membership and the settings stay. So does each encoder, if only one can have been in use.
    """
    try:
        aside = Path(tempfile.mkdtemp(prefix=time.strftime("damaged-%Y%m%d-"), dir=home.path))
        for ending in ("", "-wal", "-shm", "-journal"):
            with suppress(FileNotFoundError):
                name = home.database.name + ending
                (home.path / name).rename(aside / name)
    except OSError as error:
        raise StorageError(f"Cannot move {home.database} aside: {error.strerror}.") from error
    with closing(Store.open(home.database, afresh=True)) as store:
        restore_settings(home, store)
        for role, files in ("", InstalledEncoders(home, store)), (ROLE, PatchEncoder(home, store)):
            whole = [file.stem for file in home.encoder_files(role) if sha256_of(file) == file.stem]
            if len(whole) == 1 and (info := files.info(whole[0])):
                files.register(info, whole[0])
    return aside
