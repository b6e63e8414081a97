"""From a picture to a verdict, and the places that fail."""

from dataclasses import replace

from edge_sdk.base.arrays import Floats
from edge_sdk.encoder.patches import Tiling
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.errors import EncoderError
from edge_sdk.images.glance import Glance
from edge_sdk.images.loading import Region, Scaled
from edge_sdk.protocol.items.reference import Reference
from edge_sdk.recognition.reference import failing_regions, heat_of, score_of
from edge_sdk.results import Flaw, Inspection, ReferenceInfo

_LONE = 1.25
_LEAST_SHARPNESS = 0.65
"""Of the least sharp good picture's. Blur hides defects, and hardly raises the score."""


def judge(
    scaled: Scaled, region: Region | None, encoder: Encoder, reference: Reference, by: ReferenceInfo
) -> Inspection:
    if reference.centres.shape[1] != encoder.info.dimensions:
        raise EncoderError(
            "The reference has other dimensions than the patch encoder of its space."
        )
    picture, cut = scaled.picture, by.threshold
    said = Inspection(by.label, "unknown", None, cut, (), None, by.false_rejects, by.warning)
    if (glance := Glance(picture)).is_blank:
        return replace(said, reason="blank")
    patches = Tiling(encoder.info, picture.size, 1).embed(encoder, picture)
    heat = heat_of(patches.reshape(-1, patches.shape[-1]), reference.centres, reference.level)
    score, heat = score_of(heat), heat.reshape(patches.shape[:2])
    said = replace(said, score=score, heat=heat)
    if score > cut:
        left, top = (max(at, 0) for at in region[:2]) if region else (0, 0)
        return replace(said, verdict="fail", regions=_flaws(heat, cut, (left, top, *scaled.size)))
    if glance.sharpness < _LEAST_SHARPNESS * reference.sharpness:
        return replace(said, reason="blurred")
    return replace(said, verdict="pass")


def _flaws(heat: Floats, threshold: float, area: Region) -> tuple[Flaw, ...]:
    """Good items too have the odd patch a little above the threshold, which is for a mean."""
    (left, top, width, height), flaws = area, []
    groups = list(failing_regions(heat, threshold))
    plain = [at for at in groups if heat[at].size > 1 or heat[at].max() > _LONE * threshold]
    for rows, columns in plain or groups:
        x, across = _pixels(columns, heat.shape[1], width)
        y, down = _pixels(rows, heat.shape[0], height)
        flaws.append(Flaw((left + x, top + y, across, down), float(heat[rows, columns].max())))
    return tuple(sorted(flaws, key=lambda flaw: (-flaw.score, flaw.box)))


def _pixels(span: slice, patches: int, side: int) -> tuple[int, int]:
    first = span.start * side // patches
    return first, -(-span.stop * side // patches) - first
