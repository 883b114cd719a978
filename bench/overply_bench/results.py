"""What a suite measured, and whether its targets are met."""

import statistics
from dataclasses import dataclass, field
from typing import Literal

from .process import log

Unit = Literal["seconds", "bytes", "times"]
OVERPLY = "Overply"
MB = 1000 * 1000
MIB = 1 << 20
#: Where a build's commands leave no room for a ratio, it may take this many times their time, plus these seconds.
FLOOR_FACTOR, FLOOR_SECONDS = 1.15, 0.05


@dataclass(frozen=True)
class Measure:
    name: str
    unit: Unit = "seconds"


@dataclass(frozen=True)
class Target:
    name: str
    unit: Unit
    #: None when a side of the comparison was not measured.
    value: float | None
    relation: Literal["at least", "at most"]
    bound: float

    @property
    def met(self) -> bool | None:
        if self.value is None:
            return None
        return self.value >= self.bound if self.relation == "at least" else self.value <= self.bound


def show(value: float, unit: Unit) -> str:
    scales: list[tuple[float, str]] = {
        "seconds": [(1.0, " s"), (1e-3, " ms")],
        "bytes": [(1e9, " GB"), (1e6, " MB"), (1e3, " kB")],
        "times": [(1.0, "x")],
    }[unit]
    if value == 0:
        return "0"
    scale, suffix = next((pair for pair in scales if abs(value) >= pair[0]), scales[-1])
    scaled = value / scale
    return (f"{scaled:,.0f}" if abs(scaled) >= 100 else f"{scaled:.3g}") + suffix


def ratio(numerator: float | None, denominator: float | None) -> float | None:
    return numerator / denominator if numerator is not None and denominator else None


@dataclass
class Results:
    suite: str
    summary: str
    samples: dict[Measure, dict[str, list[float]]] = field(default_factory=dict)
    targets: list[Target] = field(default_factory=list)
    #: Markdown that follows the tables.
    notes: list[str] = field(default_factory=list)
    failure: str | None = None
    #: How long the whole suite took.
    seconds: float = 0

    def add(self, measure: Measure, subject: str, value: float) -> None:
        log(f"{subject}: {measure.name}: {show(value, measure.unit)}")
        self.samples.setdefault(measure, {}).setdefault(subject, []).append(value)

    def median(self, measure: Measure, subject: str = OVERPLY) -> float | None:
        samples = self.samples.get(measure, {}).get(subject)
        return statistics.median(samples) if samples else None

    def expect_faster(self, measure: Measure, peer: str, factor: float) -> None:
        value = ratio(self.median(measure, peer), self.median(measure))
        self.targets.append(Target(f"{measure.name}: faster than {peer}", "times", value, "at least", factor))

    def expect_fastest(
        self, measure: Measure, peers: list[str], factor: float, subject: str = OVERPLY, floor: Measure | None = None
    ) -> None:
        """`floor` is the time of the RUN commands. The least of any builder counts, so slowing them gains nothing."""
        medians = [(median, peer) for peer in peers if (median := self.median(measure, peer)) is not None]
        best, peer = min(medians, default=(None, "none"))
        own = self.median(measure, subject)
        name = f"{measure.name}: faster than the fastest peer ({peer})"
        target = Target(name, "times", ratio(best, own), "at least", factor)
        commands = min(map(statistics.median, self.samples.get(floor, {}).values()), default=0) if floor else 0
        limit = commands * FLOOR_FACTOR + FLOOR_SECONDS
        if commands and best is not None and target.value is not None and best / factor < limit:
            name = f"{measure.name}: the floor rule ({show(target.value, 'times')} {peer}; no room for {factor:g}x)"
            target = Target(name, "seconds", own, "at most", limit)
        self.targets.append(target)

    def expect_within(self, measure: Measure, other: str, factor: float, subject: str = OVERPLY) -> None:
        value = ratio(self.median(measure, subject), self.median(measure, other))
        self.targets.append(Target(f"{measure.name}: {subject} against {other}", "times", value, "at most", factor))

    def expect_growth(self, measure: Measure, baseline: Measure, factor: float) -> None:
        value = ratio(self.median(measure), self.median(baseline))
        self.targets.append(Target(f"{measure.name}, against {baseline.name}", "times", value, "at most", factor))

    def expect_median_under(self, measure: Measure, bound: float, subject: str = OVERPLY) -> None:
        value = self.median(measure, subject)
        self.targets.append(Target(f"{measure.name}: {subject}", measure.unit, value, "at most", bound))

    def expect_under(self, measure: Measure, bound: float, subject: str = OVERPLY) -> None:
        """A limit holds for the worst sample, not the median."""
        worst = max(self.samples.get(measure, {}).get(subject, []), default=None)
        self.targets.append(Target(f"{measure.name}: {subject} at worst", measure.unit, worst, "at most", bound))
