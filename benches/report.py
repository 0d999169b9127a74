"""Print our times beside the floor and the peers', from the folders of one or more runs.

Summaries come last, where a cut-off log still shows them.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from results import PEERS, Figure, Row, Run, cell, load, mean, ratio
from targets import back_ends, verdicts


def figures(row: Row, who: str) -> dict[str, Figure]:
    variants = enumerate(row.results[who].get("variants", []), start=1)
    return {
        "x best": row.speedup(who),
        "x eager": row.speedup(who, ["eager"]),
        "x floor": row.over_floor(who),
        **{f"v{number}": None if isinstance(seconds, str) else seconds / row.floor for number, seconds in variants},
        "µs": ratio(row.seconds(who), 1e-6),
    }


def table(lines: list[tuple[str, dict[str, Figure]]]) -> Iterator[str]:
    """Labelled lines of figures, without the columns that hold none."""
    columns = [[title, *(cell(figures[title]) for _, figures in lines)] for title in (lines[0][1] if lines else ())]
    shown = [[text.rjust(max(map(len, column))) for text in column] for column in columns if set(column[1:]) - {"-"}]
    for *cells, label in zip(*shown, ["", *(label for label, _ in lines)], strict=True):
        yield f"{' '.join(cells)}  {label}".rstrip()


def ranking(run: Run, who: str, limit: int) -> Iterator[str]:
    """Each group's workloads that are furthest above the floor, then all that are furthest behind a peer, then means."""
    timed = sorted((row for row in run.rows if row.seconds(who)), key=lambda row: -(row.over_floor(who) or 0))
    above = [row for name in run.groups() for row in [row for row in timed if row.group == name][:limit]]
    behind = sorted((row for row in timed if (row.speedup(who) or 1) < 1), key=lambda row: row.speedup(who) or 0)
    lines = [(row.label, figures(row, who)) for row in above]
    lines += [(f"behind {PEERS[row.best()]}: {row.label}", figures(row, who)) for row in behind[:limit]]
    for name, group in run.groups().items():
        if each := [figures(row, who) for row in group if row.seconds(who)]:
            label = f"== {name}: {len(each)} of {len(group)} timed"
            if compared := sum(line["x best"] is not None for line in each):
                label += f", {compared} with a peer"
            worst = max(line["x floor"] or 0 for line in each)
            lines.append((f"{label}, worst {cell(worst)}x floor", {key: mean(line[key] for line in each) for key in each[0]}))
    return table(lines)


def failures(run: Run, limit: int) -> Iterator[str]:
    """Each distinct fault of ours, and each crash of a peer, with the first workload that met it."""
    faults: dict[str, list[str]] = defaultdict(list)
    for row in run.rows:
        for who, result in row.results.items():
            if "error" in result and (who in run.ours or result.keys() & {"crashed", "fatal"}):
                faults[f"FAILED on {who}: {result['error']}"].append(row.name)
            for number, outcome in enumerate(result.get("variants", []), start=1):
                if isinstance(outcome, str):
                    faults[f"VARIANT FAILED: {outcome}"].append(f"{row.name} v{number}")
    for fault, (first, *others) in list(faults.items())[:limit]:
        yield f"{fault[:160]} [{first}{f' and {len(others)} more' if others else ''}]"
    if len(faults) > limit:
        yield f"and {len(faults) - limit} more faults"


def shortfalls(run: Run, goals: dict[str, float]) -> Iterator[str]:
    """The groups that miss their speed-up over the best peer, or have a workload that cannot be compared."""
    for who in back_ends(run):
        for name, goal in goals.items():
            speedups = [row.speedup(who) for row in run.groups().get(name, [])]
            reached = mean(speedups) or 0
            if reached < goal or None in speedups:
                yield f"short on {who}: {name} {reached:.2f}x of {goal:g}x, {speedups.count(None)} not compared"


def report(run: Run, limit: int) -> Iterator[str]:
    for who in run.ours:
        yield f"--- {who}"
        yield from ranking(run, who, limit)
    for who in back_ends(run):
        yield f"--- targets on {who}"
        yield from (f"{'met   ' if each.met else 'MISSED'} {each.target}: {each.measured}" for each in verdicts(run, who))
    yield from failures(run, max(limit, 5))
    yield from run.notes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--worst", type=int, default=25, metavar="N", help="rows shown per group (default: %(default)s)")
    options = parser.parse_args()
    print(*report(load(options.folders), options.worst), sep="\n")
