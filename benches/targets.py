"""The project's speed targets, each with what a run measured. A target that the run has no figure for is left out."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from results import PEERS, Figure, Row, Run, cell, mean, ratio
from suites import STEP_SIZES, ordering_workloads

LARGE_BYTES = 64e6
BURN = ("burn", "burn-cuda")
TOKEN_CALLS = [each["id"] for each in ordering_workloads() if each["id"].startswith("small/")]


@dataclass(frozen=True)
class Verdict:
    target: str
    measured: str
    met: bool


def on_average(what: str, figures: dict[str, Figure], bound: str, limit: float) -> Iterator[Verdict]:
    if average := mean(figures.values()):
        met = average <= limit if bound == "at most" else average >= limit
        yield Verdict(f"{what}: mean {bound} {limit:g}", f"{cell(average)} over {sum(map(bool, figures.values()))}", met)


def for_each(what: str, figures: dict[str, Figure], bound: str, limit: float) -> Iterator[Verdict]:
    sign = 1 if bound == "at most" else -1
    if known := {name: figure for name, figure in figures.items() if figure}:
        worst = max(known, key=lambda name: sign * known[name])
        misses = sum(sign * figure > sign * limit for figure in known.values())
        measured = f"{misses} of {len(known)} miss; worst {cell(known[worst])}, {worst}"
        yield Verdict(f"{what}: each {bound} {limit:g}", measured, not misses)


def by_name(rows: Iterable[Row], figure: Callable[[Row], Figure]) -> dict[str, Figure]:
    return {row.name: figure(row) for row in rows}


def size_steps(rows: dict[str, Row], who: str) -> dict[str, Figure]:
    """Time per byte at each size, over that at the size before."""
    return {
        name: ratio(row.over_floor(who), rows[smaller].over_floor(who))
        for name, row in rows.items()
        for low, high in pairwise(STEP_SIZES)
        if row.group == "steps" and name.endswith(high) and (smaller := name.removesuffix(high) + low) in rows
    }


def awkward_slowdowns(rows: dict[str, Row], who: str) -> dict[str, Figure]:
    """The time of a top-k on each kind of values, over that on the usual ones."""
    return {
        name: ratio(row.seconds(who), rows[usual].seconds(who))
        for name, row in rows.items()
        if row.group == "awkward" and (usual := f"{name.rpartition('-')[0]}-usual") in rows and usual != name
    }


def ordering_verdicts(rows: dict[str, Row], who: str) -> Iterator[Verdict]:
    def floors(*prefixes: str) -> dict[str, Figure]:
        return {name: row.over_floor(who) for name, row in rows.items() if name.startswith(prefixes)}

    def speedups(*prefixes: str, peers: Iterable[str] = PEERS) -> dict[str, Figure]:
        return {name: row.speedup(who, peers) for name, row in rows.items() if name.startswith(prefixes)}

    yield from on_average("Top-k, over the floor", floors("order/topk"), "at most", 2)
    yield from for_each("Top-k, speed-up over the best peer", speedups("order/topk"), "at least", 3)
    yield from for_each("Top-k of awkward values, over that of usual ones", awkward_slowdowns(rows, who), "at most", 3)
    yield from on_average("Scans, over the floor", floors("order/cum", "order/logcum"), "at most", 1.25)
    yield from on_average("Sorts, speed-up over the best peer", speedups("order/sort"), "at least", 1.2)
    yield from for_each("Sorts, speed-up over the best peer", speedups("order/sort"), "at least", 0.8)
    sums = speedups("scatter/", peers=["eager"])
    yield from on_average("Sums of single elements by index, speed-up over PyTorch", sums, "at least", 1)
    yield from for_each("Sums of single elements by index, speed-up over PyTorch", sums, "at least", 0.5)
    yield from on_average("Calls for one token, speed-up over the best peer", speedups(*TOKEN_CALLS), "at least", 2)
    yield from for_each("Fresh by index, speed-up over PyTorch", speedups("fresh-index/", peers=["eager"]), "at least", 0.6)


def verdicts(run: Run, who: str) -> Iterator[Verdict]:
    """For a back end with default settings."""
    groups, rows = run.groups(), {row.name: row for row in run.rows}
    main, fresh = groups.get("all", []), [row for row in groups.get("fresh", []) if row.traffic >= LARGE_BYTES]

    def floors(rows: Iterable[Row]) -> dict[str, Figure]:
        return by_name(rows, lambda row: row.over_floor(who))

    def slowdowns(mode: str) -> dict[str, Figure]:
        return by_name(main + fresh, lambda row: ratio(row.seconds(f"{who}-{mode}"), row.seconds(who)))

    timed = [row.results.get(who, {}) for row in run.rows]
    if checked := sum("checked" in result for result in timed):
        yield Verdict("Workloads timed, and confirmed by the CPU device", f"{checked} of {len(timed)}", checked == len(timed))
    yield from on_average("Fixed, over the floor", floors(main), "at most", 1.2)
    over_burn = by_name(main, lambda row: ratio(row.seconds(row.best(BURN)), rows.get(f"i32/{row.name}", row).seconds(who)))
    yield from for_each("Fixed, speed-up over burn", over_burn, "at least", 0.9)
    # A sort must move its elements several times, so only its peers can judge it.
    streaming = [row for row in fresh if row.group != "fresh-sort"]
    yield from on_average("Fresh, over the floor", floors(streaming), "at most", 1.5)
    yield from for_each(
        "Fresh but not random access, over the floor", floors(row for row in streaming if not row.random), "at most", 4
    )
    over_peers = by_name(fresh, lambda row: row.speedup(who, ("eager", "xla")))
    yield from for_each("Fresh, speed-up over PyTorch and XLA", over_peers, "at least", 0.8)
    small = by_name((row for row in groups.get("small", []) if row.name not in TOKEN_CALLS), lambda row: row.speedup(who))
    yield from on_average("Small, speed-up over the best peer", small, "at least", 2)
    copies = floors(row for row in fresh if row.group == "fresh-copy")
    yield from on_average("Copies and casts, over the floor", copies, "at most", 1.3)
    yield from for_each("Copies and casts, over the floor", copies, "at most", 1.3)
    yield from for_each("Time per element past 2^31 and 2^32, over that before", size_steps(rows, who), "at most", 1.1)
    lines = groups.get("normalize", [])
    yield from on_average("Normalisations, over the floor", floors(lines), "at most", 1.25)
    over_best = by_name(lines, lambda row: row.speedup(who))
    yield from for_each("Normalisations, speed-up over the best peer", over_best, "at least", 0.85)
    yield from for_each("Maps, over the floor", floors(groups.get("map", [])), "at most", 1.1)
    yield from ordering_verdicts(rows, who)
    yield from on_average("Wide over narrow", slowdowns("wide"), "at most", 1.15)
    yield from for_each("Wide over narrow", slowdowns("wide"), "at most", 1.15)
    yield from on_average("Portable over default", slowdowns("portable"), "at most", 1.3)


def back_ends(run: Run) -> list[str]:
    return [who for who in run.ours if "-" not in who]
