"""The choices that make an encoder out of a backbone."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, get_args

from edge_sdk import InputError
from edge_sdk.encoder import Centring, Interpolation, Preprocessing

Pool = Literal["own", "average", "gem", "flatten", "class-token"]

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True, kw_only=True)
class Options:
    """None leaves a choice to the checkpoint, and then to the backbone's own configuration."""

    size: int | None = None
    resize: int | None = None
    squash: bool | None = None
    interpolation: Interpolation | None = None
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    grey: bool | None = None
    pool: Pool | None = None
    normalise: bool | None = None
    head: str | None = None
    name: str | None = None
    licence: str | None = None

    def __post_init__(self) -> None:
        if self.pool not in (None, *get_args(Pool)):
            raise InputError(f"The pool is {self.pool!r}; choose from {', '.join(get_args(Pool))}.")
        for name, side in (("size", self.size), ("resize", self.resize)):
            if side is not None and (type(side) is not int or side < 1):
                raise InputError(f"The {name} is {side!r}, not a whole number of pixels.")

    def chosen(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    def over(self, defaults: "Options") -> "Options":
        """Fill the gaps from `defaults`. A new size keeps the share that the crop takes."""
        merged = replace(defaults, **self.chosen())
        if self.resize is None:
            if self.squash and not defaults.squash:
                merged = replace(merged, resize=None)
            elif self.size and defaults.size and defaults.resize:
                merged = replace(merged, resize=self.size * defaults.resize // defaults.size)
        return merged

    def preprocessing(self, centring: Centring) -> Preprocessing:
        """Whatever is still open is as for ImageNet. One mean or std serves every channel."""
        size = self.size or 224
        channels = 1 if self.grey else 3

        def by_channel(given: tuple[float, ...] | None, usual: tuple[float, ...]) -> Any:
            numbers = tuple(map(float, usual if given is None else given))
            if len(numbers) == 1 or (len(numbers) == 3 and self.grey):
                return (round(sum(numbers) / len(numbers), 9),) * channels
            return numbers

        return Preprocessing(
            size=size,
            resize=self.resize or size,
            squash=bool(self.squash),
            interpolation=self.interpolation or "bilinear",
            centring=centring,
            mean=by_channel(self.mean, IMAGENET_MEAN),
            std=by_channel(self.std, IMAGENET_STD),
            grey=bool(self.grey),
        )
