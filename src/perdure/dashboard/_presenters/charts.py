"""The geometry of the charts, in hundredths of their width and height."""

from __future__ import annotations

from statistics import median_low
from typing import NamedTuple

from perdure._model.records import FINISHED
from perdure._model.times import SECOND
from perdure._store import overview
from perdure._store.database import Session

SAMPLE = 3000  # of the runs that ended last
# Seconds that the chart spans, and seconds a bar. It takes the shortest span that holds its runs.
_WINDOWS = ((60, 1), (300, 5), (900, 15), (3600, 60), (21_600, 600), (86_400, 1800))


class Sparkline(NamedTuple):
    points: list[tuple[float, float, bool]]  # the last says whether that tick failed
    median: int
    most: int


def sparkline(ticks: list[tuple[int, str]]) -> Sparkline | None:
    """From each tick's duration and state."""
    if not ticks:
        return None
    lengths = [length for length, _ in ticks]
    most, step = max(lengths), 100 / max(1, len(ticks) - 1)
    points = [
        (round(index * step, 1), round(100 - 100 * length / max(1, most), 1), state == "failed")
        for index, (length, state) in enumerate(ticks)
    ]
    return Sparkline(points, median_low(lengths), most)


class Bar(NamedTuple):
    at: int
    x: float
    counts: dict[str, int]
    parts: list[tuple[str, float, float]]  # a state, its top and its height


class Throughput(NamedTuple):
    window: int
    interval: int
    bar_width: float
    bars: list[Bar]
    peak: int
    totals: dict[str, int]
    uncounted: float | None  # if the sample is full: how much of the chart lies before it

    @property
    def total(self) -> int:
        return sum(self.totals.values())

    @property
    def failure_rate(self) -> str:
        share = 100 * self.totals["failed"] / max(1, self.total)
        return "<0.1%" if 0 < share < 0.1 else f"{share:.1f}%".replace(".0%", "%")


def throughput(session: Session, now: int) -> Throughput:
    spans = [(window * SECOND, width * SECOND) for window, width in _WINDOWS]
    spans_from = [((now // width + 1) * width - window, window, width) for window, width in spans]
    first, found = overview.finished_span(session, spans_from[-1][0], SAMPLE)
    since, window, width = next((each for each in spans_from if first and each[0] <= first), spans_from[-1])
    counted = overview.finished(session, since, width, SAMPLE)
    columns = [{state: counted.get((index, state), 0) for state in FINISHED} for index in range(window // width)]
    peak, step, bars = max(sum(column.values()) for column in columns), 100 / len(columns), []
    for index, column in enumerate(columns):
        top, parts = 100.0, []
        for state, count in column.items():
            if count:
                top -= (height := 100 * count / peak)
                parts.append((state, round(top, 2), round(height, 2)))
        if parts:
            bars.append(Bar(since + index * width, round((index + 0.12) * step, 2), column, parts))
    totals = {state: sum(column[state] for column in columns) for state in FINISHED}
    uncounted = round(100 * (first - since) / window, 1) if first and found == SAMPLE else None
    return Throughput(window, width, round(0.76 * step, 2), bars, peak, totals, uncounted)
