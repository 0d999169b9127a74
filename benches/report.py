"""Our times beside the floor and the peers'. Summaries come last, where a cut-off log still shows them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import geometric_mean

from cases import Json

Figure = float | None


@dataclass(frozen=True)
class Row:
    """One workload: its floor in seconds, the runner's result and the peers'."""

    name: str
    floor: float
    ours: Json
    peers: Json

    @property
    def seconds(self) -> Figure:
        return self.ours.get("seconds")

    def speedup(self, peer: str | None = None) -> Figure:
        """Over one peer, or over the best."""
        times = [seconds for name, seconds in self.peers.get("seconds", {}).items() if peer in (None, name)]
        return min(times) / self.seconds if times and self.seconds else None

    def over_floor(self, seconds: object) -> Figure:
        return seconds / self.floor if isinstance(seconds, int | float) else None

    def figures(self) -> list[Figure]:
        return [self.speedup(), self.speedup("eager"), self.over_floor(self.seconds), self.seconds and self.seconds * 1e6]

    def variant_figures(self, count: int) -> list[Figure]:
        return [self.over_floor(seconds) for seconds in [self.seconds, *self.ours.get("variants", [None] * count)]]


def grouped(rows: list[Row]) -> dict[str, list[Row]]:
    """The rows of each group, and under `all` those of every group but `small`, which measures latency."""
    groups: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        groups[row.name.split("/")[0]].append(row)
    return groups | {"all": [row for row in rows if not row.name.startswith("small/")]}


def worst_first(rows: list[Row], limit: int) -> Iterator[Row]:
    """The timed rows of each group that are furthest behind the best peer, then those furthest above the floor."""
    for name, group in grouped([row for row in rows if row.seconds]).items():
        if name != "all":
            yield from sorted(group, key=lambda row: (row.speedup() or math.inf, -row.ours["seconds"] / row.floor))[:limit]


def mean(figures: Iterable[Figure]) -> Figure:
    known = [figure for figure in figures if figure]
    return geometric_mean(known) if known else None


def means(lines: Iterable[list[Figure]]) -> list[Figure]:
    return [mean(column) for column in zip(*lines, strict=True)]


def cell(figure: Figure) -> str:
    return "-" if figure is None else f"{figure:.{2 if figure < 10 else 1 if figure < 1000 else 0}f}"


def table(header: list[str], lines: list[tuple[str, list[Figure]]]) -> Iterator[str]:
    """Labelled lines of figures, without the columns that hold none."""
    columns = [[title, *(cell(figures[i]) for _, figures in lines)] for i, title in enumerate(header)]
    shown = [[text.rjust(max(map(len, column))) for text in column] for column in columns if set(column[1:]) - {"-"}]
    for *cells, label in zip(*shown, ["", *(label for label, _ in lines)], strict=True):
        yield f"{' '.join(cells)}  {label}".rstrip()


def failures(rows: list[Row], limit: int) -> Iterator[str]:
    """Each distinct fault once, with the first workload that met it."""
    faults: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        if not row.seconds:
            faults[f"FAILED: {row.ours.get('error', 'no time reported')}"].append(row.name)
        if "error" in row.peers:
            faults[f"PEERS FAILED: {row.peers['error']}"].append(row.name)
        for number, outcome in enumerate(row.ours.get("variants", []), start=1):
            if isinstance(outcome, str):
                faults[f"VARIANT FAILED: {outcome}"].append(f"{row.name} v{number}")
    for fault, (first, *others) in list(faults.items())[:limit]:
        yield f"{fault[:160]} [{first}{f' and {len(others)} more' if others else ''}]"
    if len(faults) > limit:
        yield f"and {len(faults) - limit} more faults"


def comparison(rows: list[Row], limit: int) -> Iterator[str]:
    lines = [(row.name, row.figures()) for row in worst_first(rows, limit)]
    for name, group in grouped(rows).items():
        if timed := [row for row in group if row.seconds]:
            label = f"== {name}: {len(timed)} of {len(group)} timed"
            if compared := sum(row.speedup() is not None for row in timed):
                label += f", {compared} with a peer"
            worst = max(row.ours["seconds"] / row.floor for row in timed)
            lines.append((f"{label}, worst {cell(worst)}x floor", means(row.figures() for row in timed)))
    return table(["x best", "x eager", "x floor", "µs"], lines)


def variant_comparison(rows: list[Row], variants: list[Json], limit: int) -> Iterator[str]:
    def figures(row: Row) -> list[Figure]:
        each = row.variant_figures(len(variants))
        return [min(filter(None, each), default=None), *each]

    lines = [(row.name, figures(row)) for row in worst_first(rows, limit)]
    lines += [(f"== {name}", means(map(figures, group))) for name, group in grouped(rows).items() if group]
    names = [f"v{number}" for number in range(1, len(variants) + 1)]
    yield "x floor by variant:"
    yield from table(["least", "plain", *names], lines)
    knobs = (" ".join(f"{knob}={value}" for knob, value in variant.items()) for variant in variants)
    yield "; ".join(f"{name}: {setting}" for name, setting in zip(names, knobs, strict=True))


def shortfalls(rows: list[Row], goals: dict[str, float]) -> Iterator[str]:
    """The groups that miss their speed-up over the best peer, or have a workload that cannot be compared."""
    for name, goal in goals.items():
        speedups = [row.speedup() for row in grouped(rows).get(name, [])]
        reached = mean(speedups) or 0
        if reached < goal or None in speedups:
            yield f"short: {name} {reached:.2f}x of {goal:g}x, {speedups.count(None)} not compared"
