"""One metric's tracks as lines to draw: thinned, scaled, and broken where nothing joins two values."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from perfwatch.analysis.history.noise import noise_band
from perfwatch.analysis.history.thinning import thinned
from perfwatch.model.chart import Band, Mark, Panel, Trace
from perfwatch.report import numbers
from perfwatch.report.alerts import short
from perfwatch.tracking.browsing.trends import START_POINTS
from perfwatch.tracking.timeline import Point, Track, values_of

MOST_POINTS = 600  # about one for every two pixels
MOST_MARKS = 200
GAPS_TO_STAND_OUT = 3  # times the usual one; measuring only every tenth commit leaves no gap

Item = TypeVar("Item")


class Layer(NamedTuple):
    label: str
    look: int
    track: Track


class Scale(NamedTuple):
    factor: float
    offset: float = 0

    def of(self, value: float) -> float:
        return float(f"{value / self.factor - self.offset:.6g}")


@dataclass(frozen=True)
class PanelMaker:
    span: range
    steps: Sequence[int]  # the positions at which the first layer's case changed level
    relative: bool = False

    def panel(
        self, metric: str, layers: Sequence[Layer], changes: Sequence[Mark], budget: float | None
    ) -> Panel:
        """The first layer gets the noise band and the marks. Tracks may reach beyond the span."""
        track, series = layers[0].track, layers[0].track.series
        shown = [self._within(layer.track.measured) for layer in layers]
        typical = [statistics.median(values_of(points)) for points in shown if points]
        factor, unit = numbers.scale_for(series.unit or "", *typical)
        scales = [self._scale(points, factor) for points in shown]
        panel = Panel(
            metric=metric,
            unit="%" if self.relative else unit,
            better=series.better,
            traces=[self._trace(layer, scale) for layer, scale in zip(layers, scales, strict=True) if scale],
            is_relative=self.relative,
            point_count=len(shown[0]),
            is_thinned=any(len(points) > MOST_POINTS for points in shown),
        )
        absent = [point for point in self._within(track.points) if point.value is None]
        if not any(trace.x for trace in panel.traces):
            lacking = "it has no level to be relative to" if any(shown) else "no value lies in this range"
            panel.reason = absent[-1].reason or absent[-1].status if absent else lacking
        panel.marks = list(map(_absence, evenly(absent)))
        if shown[0] and (scale := scales[0]):
            last = self._within(track.points)[-1]
            panel.latest = (
                last.status if last.value is None else numbers.quantity(last.value, series.unit or "")
            )
            panel.budget = None if budget is None else scale.of(budget)
            panel.band = self._band(track, scale, panel.traces[0])
            levels = {point.position: point.value for point in shown[0]}
            for mark in changes:
                # A bisection may name a commit that history skipped.
                value = levels.get(mark.x, next((v for at, v in levels.items() if at > mark.x), None))
                panel.marks += [] if value is None else [mark.model_copy(update={"y": scale.of(value)})]
        return panel

    def _within(self, points: Sequence[Point]) -> list[Point]:
        return [point for point in points if point.position in self.span]

    def _scale(self, points: Sequence[Point], factor: float) -> Scale | None:
        if not self.relative:
            return Scale(factor)
        start = statistics.median(values_of(points[:START_POINTS])) if points else 0
        return Scale(start / 100, 100) if start > 1e-30 else None

    def _starts(self, points: Sequence[Point]) -> list[int]:
        stepped = np.searchsorted([point.position for point in points], self.steps).tolist()
        return [*stepped, *new_methods(points)]

    def _trace(self, layer: Layer, scale: Scale) -> Trace:
        points = self._within(layer.track.measured)
        values, positions = np.array(values_of(points)), [point.position for point in points]
        gaps_before, breaks_before = set(evenly(_gaps(positions))), set(evenly(new_methods(points)))
        trace = Trace(label=layer.label, look=layer.look)
        for index in thinned(
            values, MOST_POINTS, [*self._starts(points)[:MOST_MARKS], *gaps_before, *breaks_before]
        ):
            if index in gaps_before or index in breaks_before:
                trace.add(positions[index], None)
            if index in gaps_before and index not in breaks_before:
                for end in (index - 1, index):
                    trace.gaps.add(positions[end], scale.of(values[end]))
                trace.gaps.add(positions[index], None)
            trace.add(positions[index], scale.of(values[index]))
        return trace

    def _band(self, track: Track, scale: Scale, trace: Trace) -> Band | None:
        points = track.measured
        if (band := noise_band(np.array(values_of(points)), self._starts(points))) is None:
            return None
        drawn = set(trace.x)
        kept = [index for index, point in enumerate(points) if point.position in drawn]
        low, high = ([scale.of(edge) for edge in edges[kept].tolist()] for edges in band)
        return Band(x=[points[index].position for index in kept], low=low, high=high)


def _gaps(positions: Sequence[int]) -> list[int]:
    """The indexes of those that follow one."""
    distances = [after - before for before, after in pairwise(positions)]
    longest_usual = GAPS_TO_STAND_OUT * statistics.median(distances or [0])
    return [index for index, distance in enumerate(distances, 1) if distance > longest_usual]


def new_methods(points: Sequence[Point]) -> list[int]:
    """The indexes of the values that cannot be compared with the one before."""
    return [
        index
        for index, (before, after) in enumerate(pairwise(points), 1)
        if before.definition is not after.definition and before.measure != after.measure
    ]


def evenly(items: Sequence[Item]) -> Sequence[Item]:
    return items[:: len(items) // (MOST_MARKS + 1) + 1]


def _absence(point: Point) -> Mark:
    detail = ": ".join(filter(None, [point.status, short(point.reason or "")]))
    return Mark(kind="failure" if point.status == "failed" else "missing", x=point.position, detail=detail)
