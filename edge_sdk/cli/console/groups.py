"""Groups of options that reach a command as one value, which typer has no notion of."""

from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from typer.models import OptionInfo


class From:
    """A parameter `Annotated[T, From(make)]` stands for the options of `make`, and gets its result.

    `make` is a function or a dataclass whose parameters are written as a command's are, so they
    may be groups in turn. For one that knows nothing of typer, `options` names the parameters to
    offer, and each keeps its own type and default: `From(Recipe, seed=Option(help="..."))`.
    """

    def __init__(self, make: Callable[..., Any], /, **options: OptionInfo) -> None:
        self._make = make
        own = signature(make).parameters
        # Without what other libraries have annotated them with. `make` may be a partial.
        kinds = get_type_hints(getattr(make, "func", make)) if options else {}
        self._parameters = [
            own[name].replace(annotation=Annotated[kinds[name], option])
            for name, option in options.items()
        ] or list(own.values())

    def spelled_out(self) -> Iterator[Parameter]:
        """The parameters for typer to see, with the options of each group in its place."""
        for parameter in self._parameters:
            mark = _mark_of(parameter)
            if isinstance(mark, From):
                yield from mark.spelled_out()
            else:
                # typer would take a parsed tuple for several words, and trip on a lazy import.
                kind = Annotated[Any, mark] if mark and mark.parser else parameter.annotation
                yield parameter.replace(kind=Parameter.KEYWORD_ONLY, annotation=kind)

    def call(self, values: Mapping[str, Any]) -> Any:
        """Make the groups, in their order, and then the whole."""
        arguments = {
            one.name: mark.call(values)
            if isinstance(mark := _mark_of(one), From)
            else values[one.name]
            for one in self._parameters
        }
        return self._make(**arguments)


def with_groups_spelled_out(function: Callable[..., Any]) -> Callable[..., Any]:
    whole = From(function)

    @wraps(function)
    def run(**values: Any) -> Any:
        return whole.call(values)

    run.__signature__ = Signature(list(whole.spelled_out()))  # type: ignore[attr-defined]
    run.__annotations__ = {}
    return run


def _mark_of(parameter: Parameter) -> Any:
    annotation = parameter.annotation
    return get_args(annotation)[-1] if get_origin(annotation) is Annotated else None
