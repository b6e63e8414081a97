"""The chart of answers by threshold, as SVG."""

from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element

from edge_sdk.tools.evaluation import percent
from edge_sdk.tools.report.markup import tag

_PLOT_WIDTH, _PLOT_HEIGHT = 460, 240


def curves_by_threshold(
    curves: Mapping[str, Sequence[float]], ends: tuple[float, float], in_use: float
) -> Element:
    """Each curve has shares at even steps between the `ends`."""
    low, span = ends[0], ends[1] - ends[0]
    parts = []
    for share in (0, 0.25, 0.5, 0.75, 1):
        x, y = float(share * _PLOT_WIDTH), float((1 - share) * _PLOT_HEIGHT)
        parts += [
            tag("path", d=f"M0 {y}h{_PLOT_WIDTH}", class_="grid"),
            tag("text", percent(share).replace(".0", ""), x=-8, y=y, text_anchor="end"),
            tag(
                "text", f"{low + share * span:.3g}", x=x, y=_PLOT_HEIGHT + 16, text_anchor="middle"
            ),
        ]
    now = float((in_use - low) / span * _PLOT_WIDTH)
    parts += [
        tag("text", "threshold", x=_PLOT_WIDTH / 2, y=_PLOT_HEIGHT + 38, text_anchor="middle"),
        tag("path", d=f"M{now} -4V{_PLOT_HEIGHT}", class_="now"),
        tag("text", "in use", x=now, y=-13, text_anchor="middle", class_="aside"),
    ]
    for kind, shares in curves.items():
        points = " ".join(
            f"{step / (len(shares) - 1) * _PLOT_WIDTH:.1f},{(1 - share) * _PLOT_HEIGHT:.1f}"
            for step, share in enumerate(shares)
        )
        parts.append(tag("polyline", points=points, class_=kind))
    width, height = _PLOT_WIDTH + 92, _PLOT_HEIGHT + 76
    return tag(
        "svg",
        *parts,
        viewBox=f"-66 -26 {width} {height}",
        width=width,
        role="img",
        aria_label="Answers by threshold",
    )
