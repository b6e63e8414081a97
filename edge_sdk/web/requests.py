"""What a request may hold: images in its body, and a command's flags in its query."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from flask import request
from werkzeug.exceptions import RequestEntityTooLarge
from werkzeug.sansio import multipart

from edge_sdk.base.text import values
from edge_sdk.errors import InputError

MAX_BODY_BYTES = 32 * 2**20
MAX_QUERY_BYTES = 256 * 2**10
MAX_IMAGES = 1000
_PART = "image"
_BLOCK_BYTES = 2**16


class Upload(NamedTuple):
    name: str
    """As the sender gave it. It is only ever shown."""
    content: bytes


@dataclass(frozen=True)
class Parameter:
    name: str
    about: str
    schema: dict[str, Any] = field(default_factory=lambda: {"type": "string"})
    parse: Callable[[Any], object] = str
    """It gets the text or, if the parameter is repeatable, the list of them."""
    keyword: str = ""
    """Its name for the route's function, if that is another."""
    repeatable: bool = False
    required: bool = False


def number(name: str, about: str, low: float, high: float) -> Parameter:
    """With whole bounds, it is a whole number."""
    is_whole = isinstance(high, int)

    def parse(text: str) -> float:
        with suppress(ValueError):
            if low <= (value := int(text) if is_whole else float(text)) <= high:
                return value
        raise InputError(f"{text!r} is not a {'whole ' * is_whole}number from {low:g} to {high:,}.")

    schema = {"type": "integer" if is_whole else "number", "minimum": low, "maximum": high}
    return Parameter(name, about, schema, parse)


def flag(name: str, about: str) -> Parameter:
    return Parameter(name, about, {"type": "boolean"}, values.flag)


def read_query(parameters: Sequence[Parameter]) -> dict[str, Any]:
    """By keyword, those that were given. A name may be spelt with dashes, as its flag is."""
    known, given = {one.name: one for one in parameters}, dict[str, list[str]]()
    try:
        pairs = parse_qsl(request.query_string.decode(), keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        raise InputError("The query is not UTF-8.") from None
    for name, text in pairs:
        if (name := name.replace("-", "_")) not in known:
            there = f"It takes {', '.join(known)}." if known else "It takes none."
            raise InputError(f"This route has no parameter {name!r}. {there}")
        given.setdefault(name, []).append(text)
    if lacking := [one for one in parameters if one.required and one.name not in given]:
        raise InputError(f"The parameter {lacking[0].name!r} is missing. {lacking[0].about}")
    return {known[name].keyword or name: _value(known[name], some) for name, some in given.items()}


def read_images() -> list[Upload]:
    """The body itself, whatever type it claims, or else its parts that are named "image"."""
    if request.mimetype != "multipart/form-data":
        images = [Upload("image 1", content)] if (content := request.get_data(cache=False)) else []
    else:
        try:
            images = list(_parts(request.mimetype_params.get("boundary", "").encode()))
        except ValueError as error:
            raise InputError(f"The multipart body cannot be read: {error}") from error
    if not images:
        raise InputError(f"Send an image as the body, or as multipart parts named {_PART!r}.")
    return images


def _value(parameter: Parameter, texts: list[str]) -> object:
    try:
        if not parameter.repeatable and len(set(texts)) > 1:
            raise InputError("it is given more than once, with different values.")
        return parameter.parse(texts if parameter.repeatable else texts[0])
    except InputError as error:
        raise InputError(f"The parameter {parameter.name!r}: {error}") from error


def _parts(boundary: bytes) -> Iterator[Upload]:
    """Flask would take a part without a file name for text, and spoil it."""
    decoder, name, pieces, count = multipart.MultipartDecoder(boundary), "", list[bytes](), 0
    while not isinstance(event := decoder.next_event(), multipart.Epilogue):
        if isinstance(event, multipart.NeedData):
            if len(decoder.buffer) > _BLOCK_BYTES:
                raise InputError("a part's header is too long, or the boundary is not its own.")
            decoder.receive_data(request.stream.read(_BLOCK_BYTES) or None)
        elif isinstance(event, multipart.Field | multipart.File):
            if event.name != _PART:
                raise InputError(f"a part is named {event.name!r}. Only images go into the body.")
            if (count := count + 1) > MAX_IMAGES:
                raise RequestEntityTooLarge(f"A request may hold {MAX_IMAGES:,} images.")
            name, pieces = getattr(event, "filename", "") or f"image {count}", []
        elif isinstance(event, multipart.Data):
            pieces.append(event.data)
            if not event.more_data:
                yield Upload(name, b"".join(pieces))
