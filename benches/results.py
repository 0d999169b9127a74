"""The folder that a run leaves: `run.json`, `workloads.jsonl`, and a file of results for each contender."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean

from cases import Json, read_lines

Figure = float | None
PEERS = {"eager": "PyTorch", "cudnn": "cuDNN", "xla": "XLA", "compile": "torch.compile"}
# The groups of the fixed workloads that measure bandwidth.
MAIN_GROUPS = ("huge", "pool", "reduce", "index")


@dataclass(frozen=True)
class Row:
    """One workload, and the result of each contender: a peer, or longstride on a back end and in a mode."""

    name: str
    traffic: int
    floor: float
    random: bool = False
    results: dict[str, Json] = field(default_factory=dict)

    @property
    def group(self) -> str:
        return self.name.split("/")[0]

    @property
    def label(self) -> str:
        return self.name + " (random)" * self.random

    def seconds(self, who: str) -> Figure:
        return self.results.get(who, {}).get("seconds")

    def over_floor(self, who: str) -> Figure:
        return ratio(self.seconds(who), self.floor)

    def best(self, peers: Iterable[str] = PEERS) -> str:
        """The fastest of these peers, or "" if none has a time."""
        return min(filter(self.seconds, peers), key=lambda peer: self.seconds(peer) or 0, default="")

    def speedup(self, who: str, peers: Iterable[str] = PEERS) -> Figure:
        return ratio(self.seconds(self.best(peers)), self.seconds(who))


@dataclass
class Run:
    rows: list[Row]
    ours: list[str]
    # The commands, devices, versions and bandwidths.
    notes: list[str]

    def groups(self) -> dict[str, list[Row]]:
        """The rows of each group, under `all` those of the main groups, and under `fresh` the fresh ones."""
        groups: dict[str, list[Row]] = defaultdict(list)
        for row in self.rows:
            groups[row.group].append(row)
        groups["all"] = [row for row in self.rows if row.group in MAIN_GROUPS]
        groups["fresh"] = [row for row in self.rows if row.group.startswith("fresh")]
        return {name: rows for name, rows in groups.items() if rows}


def ratio(a: Figure, b: Figure) -> Figure:
    return a / b if a and b else None


def mean(figures: Iterable[Figure]) -> Figure:
    known = [figure for figure in figures if figure]
    return geometric_mean(known) if known else None


def cell(figure: Figure) -> str:
    return "-" if figure is None else f"{figure:.{2 if figure < 10 else 1 if figure < 100 else 0}f}"


def save(results: Iterable[Json], folder: Path, name: str) -> None:
    """Writes each result as it arrives, so that an interrupted run keeps what it measured."""
    with (folder / f"{name}.jsonl").open("w") as file:
        for result in results:
            print(json.dumps(result), file=file, flush=True)


def load(folders: Iterable[Path]) -> Run:
    """Several runs as one, even unfinished ones. Of two results for the same thing, the later counts."""
    rows: dict[str, Row] = {}
    ours, notes = [], []
    for folder in folders:
        run = json.loads((folder / "run.json").read_text())
        for workload in read_lines(folder / "workloads.jsonl"):
            earlier = rows.get(workload["name"])
            rows[workload["name"]] = Row(**workload, results=earlier.results if earlier else {})
        for who in run["ours"] + run["peers"]:
            for result in read_lines(folder / f"{who}.jsonl"):
                rows[result["id"]].results[who] = result
                notes += [result["device"]] if "device" in result else []
        ours += run["ours"]
        notes += run["notes"]
    return Run(list(rows.values()), list(dict.fromkeys(ours)), list(dict.fromkeys(notes)))
