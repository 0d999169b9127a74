"""Print the Markdown tables of docs/performance.md and draw its plot, from the folders of one or more runs."""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path

from matplotlib import pyplot

from results import MAIN_GROUPS, PEERS, Row, Run, cell, load, mean, ratio
from targets import back_ends, verdicts

NAMES = PEERS | {"wgpu": "wgpu", "cuda": "CUDA", "cpu": "CPU"}
TITLES = {"all": "Fixed workloads", "fresh": "Fresh workloads"}
SLOWEST = 12


def table(title: str, header: list[str], lines: Iterable[list[str]]) -> Iterator[str]:
    if body := list(lines):
        yield f"## {title}\n"
        yield from (f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *body])
        yield ""


def tables(run: Run) -> Iterator[str]:
    ours, groups = back_ends(run), run.groups()
    header = [f"{NAMES[who]}: {column}" for column in ("over the floor", "speed-up") for who in ours]

    def means(rows: list[Row]) -> list[str]:
        # Small calls are not limited by bandwidth.
        floors = [cell(mean(row.over_floor(who) for row in rows if row.group != "small")) for who in ours]
        return floors + [cell(mean(row.speedup(who) for row in rows)) for who in ours]

    def each(title: str, rows: list[Row]) -> Iterator[str]:
        def line(row: Row) -> list[str]:
            times = [cell(ratio(row.seconds(who), 1e-6)) for who in [*ours, row.best()]]
            return [f"`{row.name}`" + " (random access)" * row.random, *times, NAMES.get(row.best(), "none"), *means([row])]

        return table(
            title, ["Workload", *(f"{NAMES[who]}: µs" for who in ours), "Best peer: µs", "Peer", *header], map(line, rows)
        )

    def against(peer: str, rows: list[Row]) -> list[str]:
        count = sum(bool(row.seconds(peer)) for row in rows)
        return [str(count), *(cell(mean(row.speedup(who, [peer]) for row in rows)) for who in ours)] if count else []

    families = [name for name in groups if name.startswith("fresh-")]
    others = ("small", "normalize", "map", "order", "scatter")
    summarised = [name for name in (*MAIN_GROUPS, "all", *sorted(families), "fresh", *others) if name in groups]
    summary = (
        [f"**{TITLES[name]}**" if name in TITLES else f"`{name}/`", str(len(groups[name])), *means(groups[name])]
        for name in summarised
    )
    yield from table("Summary", ["Group", "Workloads", *header], summary)
    pairs = ((TITLES[name], PEERS[peer], against(peer, groups.get(name, []))) for name in TITLES for peer in PEERS)
    lines = ([title, peer, *figures] for title, peer, figures in pairs if figures)
    yield from table("Speed-up over each peer", ["Group", "Peer", "Workloads it runs", *(NAMES[who] for who in ours)], lines)
    outcomes = [{it.target: f"{'met' if it.met else '**missed**'}: {it.measured}" for it in verdicts(run, who)} for who in ours]
    targets = dict.fromkeys(target for outcome in outcomes for target in outcome)
    lines = ([target, *(outcome.get(target, "-") for outcome in outcomes)] for target in targets)
    yield from table("Targets", ["Target", *(NAMES[who] for who in ours)], lines)
    fresh = sorted(groups.get("fresh", []), key=lambda row: -max(row.over_floor(who) or 0 for who in ours))
    yield from each("Fresh workloads furthest above the floor", fresh[:SLOWEST])
    fresh.sort(key=lambda row: min(row.speedup(who) or 1 for who in ours))
    yield from each("Fresh workloads furthest behind a peer", [row for row in fresh[:SLOWEST] if row.best()])
    yield from each("Each fixed workload", groups.get("all", []) + groups.get("small", []))
    yield from each("Each normalisation and map", groups.get("normalize", []) + groups.get("map", []))
    yield from each("Each scan, top-k, sort and sum of single elements", groups.get("order", []) + groups.get("scatter", []))
    yield from (f"- {note}" for note in run.notes)


def plot(run: Run, path: Path) -> None:
    """For each contender, its workloads sorted by their time over the floor."""
    groups = {title: run.groups()[name] for name, title in TITLES.items() if name in run.groups()}
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "longstride", "font.size": 9})
    figure, (panels,) = pyplot.subplots(1, len(groups), figsize=(9, 3.4), sharey=True, squeeze=False, layout="constrained")
    for panel, (title, rows) in zip(panels, groups.items(), strict=True):
        for colour, who in enumerate([*back_ends(run), *PEERS]):
            if factors := sorted(filter(None, (row.over_floor(who) for row in rows))):
                name, width = (NAMES[who], 1) if who in PEERS else (f"longstride, {NAMES[who]}", 2.2)
                label = f"{name}: {cell(mean(factors))}"
                shares = [100 * rank / len(factors) for rank in range(1, len(factors) + 1)]
                panel.plot(shares, factors, color=f"C{colour}", linewidth=width, label=label)
        ticks = [1, 2, 4, 8, 16, 32]
        panel.set(title=title, xlabel="% of the workloads that each can run, its fastest first", yscale="log", xlim=(0, 100))
        panel.set(ylim=(0.8, 40), yticks=ticks, yticklabels=[f"{tick}x" for tick in ticks])
        panel.minorticks_off()
        panel.grid(axis="y", color="0.9")
        panel.legend(title="Geometric mean", loc="upper left", framealpha=1, alignment="left")
    panels[0].set_ylabel("Time over the bandwidth floor")
    figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="such as docs/performance.svg")
    options = parser.parse_args()
    measured = load(options.folders)
    print(*tables(measured), sep="\n")
    if options.plot:
        plot(measured, options.plot)
