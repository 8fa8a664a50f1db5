"""Plotly figures as plain data. `static/plots.js` draws them, and turns each `--name` into the theme's colour.

A point is a result with the `slot` of its backend, that backend's `place` name, and the `link` that a click follows.
"""

import html
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from opboard.models import FAILURES
from opboard_web import formats
from opboard_web.axes import LogAxis

Figure = dict[str, Any]
Point = Mapping[str, Any]

SYMBOLS = ("circle", "square", "diamond", "triangle-up", "triangle-down", "pentagon", "star", "hourglass", "bowtie")
COLOURS = 10
_MARKERS = {
    "worse": {"symbol": "triangle-up", "size": 9, "color": "--fail"},
    "better": {"symbol": "triangle-down", "size": 9, "color": "--series-2"},
    "no real difference": {"size": 5, "color": "--muted", "opacity": 0.5},
}
_UNLIKE_A_PASS = {**dict.fromkeys(FAILURES, "--fail"), "fallback": "--edge"}
_FAR_BEYOND = 10_000  # times the allowed error: a wild result must not squeeze the others into a line
_MOST_POINTS = 2000  # SVG gets slow beyond a few thousand


def _plain(*lines: str) -> str:
    """Plotly reads its labels as a kind of HTML."""
    return "<br>".join(html.escape(line if len(line) < 90 else f"{line[:89]}…", quote=False) for line in lines)


def _colour(slot: int) -> str:
    return f"--series-{slot % COLOURS}"


def _trace(
    points: Sequence[Point], x: Iterable[Any], y: Iterable[float], describe: Callable[[Point], str], **more: Any
) -> dict[str, Any]:
    """One backend's points in its colour and shape, but a failure is a red cross, and a fallback is grey."""
    slot = points[0].get("slot", 0)
    failed = [point.get("status") in FAILURES for point in points]
    marker: dict[str, Any] = {"color": _colour(slot), "symbol": SYMBOLS[slot % len(SYMBOLS)], "size": 8, "opacity": 0.8}
    marker["line"] = {"width": 0}
    if any(failed):
        marker["symbol"] = ["x" if bad else marker["symbol"] for bad in failed]
        marker["size"] = [10 if bad else 8 for bad in failed]
    if any(point.get("status") in _UNLIKE_A_PASS for point in points):
        marker["color"] = [_UNLIKE_A_PASS.get(point["status"], marker["color"]) for point in points]
    return {
        "mode": "markers",
        "x": list(x),
        "y": list(y),
        "marker": marker,
        "hovertext": [_plain(point["label"], point["place"], describe(point)) for point in points],
        "hoverinfo": "text",
        "customdata": [point["link"] for point in points],
        **more,
    }


def _grouped(points: Iterable[Point], *keys: str) -> list[list[Point]]:
    groups = defaultdict(list)
    for point in points:
        groups[tuple(point[key] for key in keys)].append(point)
    return list(groups.values())


def even_sample(values: ArrayLike, most: int) -> NDArray[np.intp]:
    """The places of at most `most` values, evenly spaced by rank, so that both extremes stay."""
    ranked = np.argsort(values, kind="stable")
    return np.sort(ranked[np.linspace(0, len(ranked) - 1, min(len(ranked), most)).round().astype(int)])


def _thinned(points: list[Point], value: Callable[[Point], float], most: int) -> list[Point]:
    return points if len(points) <= most else [points[at] for at in even_sample(list(map(value, points)), most)]


def _error_axis(values: Iterable[float], measure: str) -> tuple[LogAxis, dict[str, Any]]:
    """The axis, and the layout that goes with it."""
    is_share = measure == "budget_used"
    label = (lambda v: f"{formats.number(v * 100)}%" if v <= 1 else formats.share(v)) if is_share else formats.number
    axis = LogAxis(values, label, including=1, ceiling=_FAR_BEYOND) if is_share else LogAxis(values, label)
    layout: dict[str, Any] = {"yaxis": axis.layout(formats.MEASURE_NAMES[measure]), "shapes": axis.bands()}
    if is_share:
        line = {"color": "--fail", "width": 1, "dash": "dash"}
        layout["shapes"].append({"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": 0, "y1": 0, "line": line})
        where = {"xref": "paper", "x": 1, "y": 0, "xanchor": "right", "yanchor": "bottom", "showarrow": False}
        layout["annotations"] = [{**where, "text": "allowed", "font": {"color": "--fail-text"}}]
    return axis, layout


def _strips(
    points: Sequence[Point], value: Callable[[Point], float], axis: LogAxis, describe: Callable[[Point], str]
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """A strip of points for each dtype and backend, and their x axis."""
    dtypes = sorted({point["dtype"] for point in points}, key=formats.dtype_order)
    slots = sorted({point["slot"] for point in points})
    width = min(0.8 / len(slots), 0.3)
    strips = _grouped(points, "slot", "dtype", "status")
    kept = (point for strip in strips for point in _thinned(strip, value, max(_MOST_POINTS // len(strips), 4)))
    traces = []
    for own in _grouped(kept, "slot"):
        offset = (slots.index(own[0]["slot"]) - (len(slots) - 1) / 2) * width
        scatter = (((number * 0.618) % 1 - 0.5) * 0.6 * width for number in range(len(own)))
        x = (round(dtypes.index(point["dtype"]) + offset + by, 3) for point, by in zip(own, scatter, strict=True))
        traces.append(_trace(own, x, (axis.position(value(point)) for point in own), describe))
    names = [_plain(dtype if len(dtypes) < 6 else formats.short_dtype(dtype)) for dtype in dtypes]
    ticks = {"tickvals": list(range(len(dtypes))), "ticktext": names, "tickangle": -90 if len(names) > 12 else "auto"}
    return traces, {**ticks, "range": [-0.5, len(dtypes) - 0.5], "showgrid": False}


def errors_by_dtype(points: Iterable[Point], measure: str) -> Figure | None:
    points = [point for point in points if measure in point]
    if not points:
        return None
    axis, layout = _error_axis((point[measure] for point in points), measure)
    traces, across = _strips(points, lambda point: point[measure], axis, lambda point: _error(point, measure))
    return {"data": traces, "layout": {**layout, "xaxis": across}}


def _error(point: Point, measure: str) -> str:
    return f"{formats.MEASURE_NAMES[measure]}: {formats.measure(point[measure], measure)}"


def _time(point: Point) -> str:
    size = f" for {formats.count(point['elements'], 'element')}" if point.get("elements") else ""
    return formats.duration(point["time_ns"]) + size


def times_by_size(points: Iterable[Point]) -> Figure | None:
    """By dtype instead, unless most of the results say how large their inputs were, and those differ."""
    points = [point for point in points if point["time_ns"]]
    if not points:
        return None
    axis = LogAxis((point["time_ns"] for point in points), formats.duration)
    sized = [point for point in points if point.get("elements")]
    if len(sized) <= len(points) / 2 or len({point["elements"] for point in sized}) < 2:
        traces, across = _strips(points, lambda point: point["time_ns"], axis, _time)
    else:
        sizes = LogAxis((point["elements"] for point in sized), formats.number)
        across, traces = sizes.layout("Input elements"), []
        backends = _grouped(sized, "slot")
        for every in backends:
            own = _thinned(every, lambda point: point["time_ns"], _MOST_POINTS // len(backends) + 2)
            x, y = (sizes.position(p["elements"]) for p in own), (axis.position(p["time_ns"]) for p in own)
            traces.append(_trace(own, x, y, _time))
    return {"data": traces, "layout": {"xaxis": across, "yaxis": axis.layout("Fastest sample")}}


def history(lines: Iterable[Sequence[Point]], measure: str) -> Figure | None:
    """Lines over revisions. A point's `regressions` are the kinds that first showed in its run."""
    is_time = measure == "time_ns"
    lines = [kept for line in lines if (kept := [point for point in line if point.get(measure) is not None])]
    points = sorted((point for line in lines for point in line), key=lambda p: (p["committed_at"], p["started_at"]))
    if not points:
        return None
    if is_time:
        axis = LogAxis((point[measure] for point in points), formats.duration)
        layout: dict[str, Any] = {"yaxis": axis.layout("Time")}
    else:
        axis, layout = _error_axis((point[measure] for point in points), measure)

    # Backends line up by revision, and a rerun takes the next place.
    places: dict[tuple[str, int], int] = {}
    reruns: dict[tuple[str, int], int] = defaultdict(int)
    line_of = {point["run"]: number for number, line in enumerate(lines) for point in line}
    x = {}
    for point in points:
        reruns[point["revision"], line_of[point["run"]]] += 1
        place = point["revision"], reruns[point["revision"], line_of[point["run"]]]
        x[point["run"]] = places.setdefault(place, len(places))

    def trace(own: Sequence[Point], **more: Any) -> dict[str, Any]:
        positions = (x[point["run"]] for point in own), (axis.position(point[measure]) for point in own)
        return _trace(own, *positions, _time if is_time else lambda point: _error(point, measure), **more)

    traces = [trace(own, mode="lines+markers", line={"color": _colour(own[0]["slot"]), "width": 1.5}) for own in lines]
    kinds = {"time"} if is_time else {"accuracy", "status"}
    if marked := [point for point in points if kinds & point["regressions"]]:
        traces.append(
            trace(marked, marker={"symbol": "circle-open", "size": 18, "color": "--fail", "line": {"width": 2}})
        )
    shown = list(places.items())[:: -math.ceil(len(places) / 5)]
    layout["xaxis"] = {
        "tickvals": [position for _, position in shown],
        "ticktext": [_plain(formats.revision(revision)[:14]) for (revision, _), _ in shown],
        "range": [-0.5, len(places) - 0.5],
        "showgrid": False,
    }
    return {"data": traces, "layout": layout}


def base_against_head(points: Sequence[Point], measure: str) -> Figure | None:
    """Each case's `base` and `head`, around the line on which they are equal. Its `place` is its verdict."""
    if not points:
        return None
    label = formats.duration if measure == "time_ns" else formats.number
    axis = LogAxis((point[side] for point in points for side in ("base", "head")), label)

    def trace(own: list[Point]) -> dict[str, Any]:
        x, y = ([axis.position(point[side]) for point in own] for side in ("base", "head"))
        return _trace(
            own,
            x,
            y,
            lambda point: f"{label(point['base'])} → {label(point['head'])}",
            marker=_MARKERS[own[0]["place"]],
        )

    low, high = axis.layout()["range"]
    equal = {"type": "line", "x0": low, "y0": low, "x1": high, "y1": high, "layer": "below"}
    shapes = [*axis.bands("x"), *axis.bands("y"), {**equal, "line": {"color": "--muted", "width": 1, "dash": "dot"}}]
    layout = {"xaxis": axis.layout("Base"), "yaxis": axis.layout("Head"), "shapes": shapes}
    return {"data": [trace(own) for own in _grouped(points, "place")], "layout": layout}
