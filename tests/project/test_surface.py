"""What the references show. A line of the golden file, once released, never goes."""

import dataclasses
import inspect
import re

from typer.core import TyperArgument

from tests import GOLDEN, ROOT
from tests.commands import every_command
from tests.project.references import PACKAGES
from tests.shapes import shapes

GOLDEN_FILE = GOLDEN / "surface.txt"


def of_function(name, function):
    yield f"{name}()"
    for place, one in enumerate(inspect.signature(function).parameters.values()):
        if one.name not in ("self", "cls"):
            where = "keyword" if one.kind is one.KEYWORD_ONLY else f"place {place}"
            need = "required" if one.default is one.empty else "optional"
            yield f"{name}({one.name}): {where}, {need}"


def of_class(name, kind):
    yield f"{name}: a {kind.__base__.__name__}"
    if dataclasses.is_dataclass(kind):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(kind))
    for member, value in vars(kind).items():
        if member.startswith("_"):
            continue
        if isinstance(value, property):
            yield f"{name}.{member}"
        elif inspect.isroutine(value):
            yield from of_function(f"{name}.{member}", getattr(kind, member))


def of_command(name, command):
    yield name
    for one in command.params:
        yield from [f"{name} ${one.envvar}"] if one.envvar else []
        if isinstance(one, TyperArgument):
            yield f"{name} {one.name.upper()}"
        elif not one.hidden:
            yield from (f"{name} {flag}" for flag in (*one.opts, *one.secondary_opts))
            yield from (f"{name} {one.opts[0]} {word}" for word in getattr(one.type, "choices", ()))


def surface():
    for package in PACKAGES:
        for name in package.__all__:
            value = getattr(package, name)
            describe = of_class if inspect.isclass(value) else of_function
            yield from describe(f"{package.__name__}.{name}", value)
    for name, context in every_command().items():
        if not context.command.hidden:
            yield from of_command(name, context.command)
    for name, kinds in shapes().items():
        yield from (f"{name} prints {key}" for shape in kinds for key in shape)
    for package in ("edge_sdk", "broker_server"):
        for file in (ROOT / package).rglob("*.py"):
            found = re.findall(r'"((?:EDGE_SDK|BROKER_SERVER)_[A-Z_]+)"', file.read_text("utf-8"))
            yield from (f"${variable}" for variable in found)


def test_nothing_public_has_gone_and_nothing_has_become_public_unnoticed():
    pinned, present = set(GOLDEN_FILE.read_text(encoding="utf-8").splitlines()), set(surface())
    assert sorted(pinned - present) == [], "this breaks programs written against a release"
    assert sorted(present - pinned) == [], "if it is to stay for ever, add it to the golden file"
