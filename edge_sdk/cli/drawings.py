"""The folder of `--draw`."""

from itertools import count
from pathlib import Path
from typing import Any

from typer import Option

from edge_sdk.cli.console import FOLDER, counted, note

# A file's name has 255 bytes at most, and that of its scratch file is longer.
_MOST_STEM_BYTES = 180


def draw_option(what: str, suffix: str) -> Any:
    text = f"Also write each image there with {what}, as NAME-{suffix}.jpg."
    return Option(click_type=FOLDER, metavar="DIR", help=text)


class Drawings:
    def __init__(self, folder: Path | None, suffix: str) -> None:
        self._folder = folder
        self._suffix = suffix
        self._taken = set[str]()

    def add(self, path: str, *arguments: Any, **options: Any) -> None:
        """The arguments are those of `drawn`. Namesakes from different folders get a number."""
        from edge_sdk.base.files import write_file
        from edge_sdk.images.drawing import drawn

        if self._folder:
            stem = (
                Path(path).stem.encode(errors="replace")[:_MOST_STEM_BYTES].decode(errors="ignore")
            )
            choices = (f"{stem}{f'-{n}' * (n > 1)}-{self._suffix}.jpg" for n in count(1))
            name = next(one for one in choices if one.casefold() not in self._taken)
            write_file(self._folder / name, drawn(path, *arguments, **options), private=False)
            self._taken.add(name.casefold())

    def report(self) -> None:
        if self._folder:
            note(f"Drew {counted(len(self._taken), 'picture')} in {self._folder}.")
