"""Writes the command reference and the Python reference from the code: `make docs`."""

import ast
import dataclasses
import inspect
import re
import textwrap
from itertools import pairwise
from typing import get_args, get_type_hints as hints

import edge_sdk
import edge_sdk.camera
import exporter
from tests import ROOT
from tests.commands import every_command
from tests.shapes import shapes

PACKAGES = edge_sdk, edge_sdk.camera, exporter
_GENERATED = "<!-- `make docs` writes this page from the code. -->"
_NUMBERS = {"int range": "integer", "float range": "number", "int": "integer", "float": "number"}


def commands_page():
    yield from ("# Commands", _GENERATED)
    yield (
        "[Conventions](conventions.md) says what holds for all of them, and [answers](answers.md)\n"
        "what the keys of their JSON mean. A `datetime` is text in ISO 8601, and a key that is\n"
        "shown with `?` may be absent."
    )
    for name, context in every_command().items():
        if not context.command.hidden:
            yield f"{'##' if context.parent is None else '###'} `{name}`"
            yield from _command(name, context)
    yield "## Objects within JSON"
    nested = _nested(kind for some in shapes().values() for one in some for kind in one.values())
    yield _table(["object", "keys"], sorted({(one.__name__, _keys(hints(one))) for one in nested}))


def _nested(kinds):
    for kind in kinds:
        if dataclasses.is_dataclass(kind):
            yield kind
            yield from _nested(hints(kind).values())
        yield from _nested(get_args(kind))


def _keys(shape):
    return ", ".join(f"`{key}: {_json_type(kind)}`" for key, kind in shape.items())


def _command(name, context):
    command = context.command
    text, _, examples = inspect.cleandoc(command.help).partition("\b")
    usage = " ".join([name, *command.collect_usage_pieces(context)])
    yield f"```text\n{usage}\n```"
    yield text.strip()
    if examples:
        yield f"```sh\n{textwrap.dedent(examples.strip().partition(chr(10))[2])}\n```"
    options = [p for p in command.params if p.opts[0].startswith("-") and not p.hidden]
    if options:
        yield _table(["option", "value", "default", "does"], map(_option, options))
    for number, shape in enumerate(shapes().get(name, ())):
        yield _wrapped(f"{'Another' if number else 'A'} line of its JSON has {_keys(shape)}.")


def _option(option):
    does, _, said = (option.help or "").partition("  [default: ")
    default = said.removesuffix("]") or option.default
    if option.required:
        default = "required"
    elif default is None or default is False or default == ():
        default = ""
    variable = f" Also `${option.envvar}`." if option.envvar else ""
    flags = ", ".join(f"`{flag}`" for flag in (*option.opts, *option.secondary_opts))
    return flags, "" if option.is_flag else _value(option), str(default), does + variable


def _value(option):
    kind = option.type
    if choices := getattr(kind, "choices", None):
        return ", ".join(f"`{choice}`" for choice in choices)
    if kind.name not in _NUMBERS:
        return f"`{option.metavar}`"
    low, high = getattr(kind, "min", None), getattr(kind, "max", None)
    words = [_NUMBERS[kind.name]]
    if low is not None:
        words.append(f"{'above' if kind.min_open else 'from'} {low:,.10g}")
    if high is not None:
        words.append(f"{'below' if kind.max_open else 'up to'} {high:,.10g}")
    return " ".join(words)


def _json_type(kind):
    text = kind.__name__ if type(kind) is type else str(kind)
    text = re.sub(r"\b(\w+\.)+(?=\w)", "", text)
    text = re.sub(r"Optional\[(.*)\]", r"\1 | None", text)
    text = re.sub(r"tuple\[(.*), \.\.\.\]", r"list[\1]", text)
    text = re.sub(r"Literal\[(.*?)\]", lambda found: found[1].replace(", ", " | "), text)
    for python, plain in {"Notice": "str", "Mapping": "dict", "None": "null", "'": '"'}.items():
        text = text.replace(python, plain)
    return text


def python_page():
    yield from ("# Python", _GENERATED)
    yield (
        "These are all the public names. [In your application](../guide/application.md) shows\n"
        "them at work, and [the SDK in a process](runtime.md) covers errors, threads and forks. A\n"
        "`FilePath` is a `str` or a path, an `ImageInput` is one of [these](images.md), and a\n"
        "`Region` is `(x, y, width, height)`. `Floats` is a numpy array of float32."
    )
    for package in PACKAGES:
        yield f"## `{package.__name__}`"
        values = {name: getattr(package, name) for name in package.__all__}
        for name in sorted(values, key=lambda name: _place(values[name])):
            yield f"### `{name}`"
            value = values[name]
            yield from _class(value) if inspect.isclass(value) else _function(name, value)


def _place(value):
    """What does the work, then what it returns, then what it raises."""
    is_error = inspect.isclass(value) and issubclass(value, Exception | str)
    return is_error, dataclasses.is_dataclass(value), value.__name__


def _class(kind):
    node = ast.parse(inspect.getsource(kind)).body[0]
    base = [] if kind.__base__ is object else [f"A kind of `{kind.__base__.__name__}`."]
    if text := " ".join([*base, ast.get_docstring(node) or ""]).strip():
        yield "\n\n".join(map(_wrapped, text.split("\n\n")))
    if rows := list(_attributes(kind, node)):
        yield _table(["attribute", "type", "holds"], rows)
    for name, value in vars(kind).items():
        if inspect.isroutine(value) and not name.startswith("_"):
            yield f"#### `{kind.__name__}.{name}`"
            yield from _function(name, getattr(kind, name))


def _attributes(kind, node):
    """A dataclass's fields, a class's properties, and a notice's kind."""
    metadata = {
        name: one.metadata for name, one in getattr(kind, "__dataclass_fields__", {}).items()
    }
    public = {name: value for name, value in vars(kind).items() if not name.startswith("_")}
    for one, after in pairwise([*node.body, None]):
        if isinstance(one, ast.AnnAssign) and not (name := one.target.id).startswith("_"):
            said = after.value.value if isinstance(after, ast.Expr) else ""
            said = said or metadata.get(name, {}).get("about", "")
            if name in metadata or name == "kind":
                yield f"`{name}`", f"`{ast.unparse(one.annotation)}`", " ".join(said.split())
        elif isinstance(value := public.get(getattr(one, "name", "")), property):
            yield f"`{one.name}`", f"`{ast.unparse(one.returns)}`", value.__doc__


def _function(name, function):
    node = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    written = {one.arg: one.annotation for one in ast.walk(node.args) if isinstance(one, ast.arg)}
    parameters, starred = [], False
    for one in inspect.signature(function).parameters.values():
        if one.kind is one.KEYWORD_ONLY and not starred:
            parameters, starred = [*parameters, "*"], True
        if one.name != "self":
            kind = _source(written[one.name]) if one.name in written else _python(one.annotation)
            shown = getattr(one.default, "__name__", None) or repr(one.default)
            parameters.append(
                f"{one.name}: {kind}" + f" = {shown}" * (one.default is not one.empty)
            )
    line = f"{name}({', '.join(parameters)}) -> {_source(node.returns)}"
    if len(line) > 100:
        listed = "".join(f"    {one},\n" for one in parameters)
        line = f"{name}(\n{listed}) -> {_source(node.returns)}"
    yield f"```python\n{line}\n```"
    if function.__doc__:
        yield inspect.cleandoc(function.__doc__)


def _source(annotation):
    return (
        annotation.value
        if type(getattr(annotation, "value", 0)) is str
        else ast.unparse(annotation)
    )


def _python(kind):
    return re.sub(r"Optional\[(.*)\]", r"\1 | None", str(kind).replace("typing.", ""))


def _wrapped(text):
    """Code is not broken across lines."""
    glued = re.sub("`[^`]*`", lambda code: code[0].replace(" ", "\0"), " ".join(text.split()))
    lines = textwrap.fill(glued, 100, break_long_words=False, break_on_hyphens=False)
    return lines.replace("\0", " ")


def _table(header, rows):
    lines = [" | ".join(cell.replace("|", "\\|") for cell in row) for row in (header, *rows)]
    return "\n".join(
        [f"| {lines[0]} |", "|---" * len(header) + "|", *(f"| {x} |" for x in lines[1:])]
    )


def pages():
    folder = ROOT / "docs" / "reference"
    writers = {folder / "commands.md": commands_page, folder / "python.md": python_page}
    return {path: "\n\n".join(write()) + "\n" for path, write in writers.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
