"""Lays out charts in percent of their frame, so that they fit any width and text keeps its size."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_MOST_POINTS = 200
_MOST_MARKERS = 30
_MOST_INTERVALS = 6


class Axis(NamedTuple):
    label: str
    ticks: dict[float, str]  # from its low end to its high end

    def percent(self, value: float) -> float:
        low, high = min(self.ticks), max(self.ticks)
        return round(100 * (value - low) / (high - low), 2)


class Line(NamedTuple):
    name: str
    style: str
    x: Sequence[float]
    y: Sequence[float]
    chosen: float | None = None  # the x to ring

    @property
    def marked(self) -> bool:
        return len(self.x) <= _MOST_MARKERS


class Chart(NamedTuple):
    title: str
    note: str
    x: Axis
    y: Axis
    lines: list[Line]
    markers: bool = True

    @property
    def legend(self) -> dict[str, str]:
        return {line.style: line.name for line in self.lines}


def axis_over(label: str, values: Sequence[float], whole: bool = False) -> Axis:
    """Cover the values with ticks at round numbers, which are integers if `whole`."""
    low, high = min(values), max(values)
    if math.isclose(low, high, abs_tol=1e-9):
        low, high = (low, high + 1) if whole else (low - 0.01, high + 0.01)
    least = max((high - low) / _MOST_INTERVALS, whole)
    decade = 10.0 ** math.floor(math.log10(least))
    step = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= least)
    first, last = math.floor(round(low / step, 6)), math.ceil(round(high / step, 6))
    ticks = [count * step for count in range(first, last + 1)]
    if step >= 1000:
        unit, suffix = (1e6, "M") if step >= 1e6 else (1e3, "k")
        return Axis(label, {tick: f"{tick / unit:,.0f}{suffix * bool(tick)}" for tick in ticks})
    decimals = max(0, -math.floor(math.log10(step)))
    return Axis(label, {tick: f"{tick:,.{decimals}f}" for tick in ticks})


def thinned(
    x: Sequence[float], y: Sequence[float], most: int = _MOST_POINTS
) -> tuple[list[float], list[float]]:
    """Return at most `most` points: the mean of each stretch, at the stretch's last x."""
    starts = np.arange(0, len(y), max(1, math.ceil(len(y) / most)))
    if not len(starts):
        return [], []
    ends = np.append(starts[1:], len(y))
    means = np.add.reduceat(np.asarray(y, float), starts) / (ends - starts)
    return [x[end - 1] for end in ends], means.tolist()
