"""Time longstride and its peers, one after the other, and print the comparison. See docs/benchmarks.md."""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Iterable
from itertools import product
from pathlib import Path

import process
import report
from cases import Json, fixed_workloads
from floor import is_random_access, least_bytes
from fresh import fresh_workloads

HERE = Path(__file__).resolve().parent
PEERS = ["eager", "cudnn", "xla", "compile"]
PEERS_COMMAND = [sys.executable, str(HERE / "peers.py")]
TERA = 1e12


def peer_list(text: str) -> list[str]:
    names = [] if text == "none" else text.split(",")
    if not set(names) <= set(PEERS):
        raise argparse.ArgumentTypeError(f"choose among {','.join(PEERS)}, or none")
    return names


def variant_list(text: str) -> list[Json]:
    """A JSON list of settings, or every combination in a grid such as `a=1,2,4 b=64,256`."""
    if text.lstrip().startswith("["):
        return [dict(variant) for variant in json.loads(text)]
    grid = {knob: json.loads(f"[{values}]") for knob, values in (axis.split("=") for axis in text.split())}
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def goal(text: str) -> tuple[str, float]:
    group, ratio = text.split("=")
    return group, positive(ratio)


def positive(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError("must be above 0")
    return float(text)


def regex(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--suite", nargs="+", choices=["default", "fresh"], default=["default"])
    add("--seed", type=int, default=0, help="of the fresh workloads (default: %(default)s)")
    add("--count", type=int, default=200, metavar="N", help="of the fresh workloads (default: %(default)s)")
    add("--bytes", type=positive, nargs=2, default=[64e6, 2e9], metavar=("LOW", "HIGH"), help="their traffic (default: 64e6 2e9)")
    add("--batch-bytes", type=float, default=12e9, metavar="N", help="inputs that are prepared at once (default: 12e9)")
    add("--only", type=regex, default="", metavar="REGEX", help="the workloads whose id has a match")
    add("--peers", type=peer_list, default=PEERS, metavar="LIST", help=f"some of {','.join(PEERS)} (default: all), or none")
    add("--bandwidth", type=positive, metavar="TB/s", help="for the floor, instead of timing a copy with PyTorch")
    add("--at-least", type=goal, nargs="+", default=[], metavar="GROUP=RATIO", help="required speed-up over the best peer")
    add("--variants", type=variant_list, default=[], metavar="GRID", help="'a=1,2,4 b=64,256', or a JSON list of settings")
    add("--worst", type=int, default=25, metavar="N", help="rows shown per group (default: %(default)s)")
    add("--out", type=Path, metavar="DIR", help="keep the raw JSON lines here")
    add("--timeout", type=positive, default=120, metavar="SECONDS", help="for each workload (default: %(default)s)")
    add("--round", default="0.02", metavar="SECONDS", help="shorter rounds of our calls are quicker and noisier")
    add("--warm-up", default="0.3", metavar="SECONDS", help="enough for an idle GPU to raise its clock")
    add("--runner", metavar="PATH", help="a built examples/replay, instead of building it")
    add("--backend", default="wgpu", help="the runner's device (default: %(default)s)")
    add("--chunk-bytes", metavar="N", help="the largest chunk of storage")
    add("--wide", action="store_true", help="use u32-pair offsets everywhere")
    add("--portable", action="store_true", help="use WebGPU's default limits and no optional feature")
    return parser.parse_args()


def build_runner() -> list[str]:
    target = ["--release", "--example", "replay", "--manifest-path", str(HERE.parent / "Cargo.toml")]
    subprocess.run(["cargo", "build", *target], check=True)
    return ["cargo", "run", "--quiet", *target, "--"]


def runner_command(options: argparse.Namespace) -> list[str]:
    command = [options.runner] if options.runner else build_runner()
    command += ["--backend", options.backend, "--time", "--round", options.round, "--warm-up", options.warm_up]
    command += ["--chunk-bytes", options.chunk_bytes] if options.chunk_bytes else []
    return command + ["--wide"] * options.wide + ["--portable"] * options.portable


def measure_bandwidth() -> float:
    copy = subprocess.run([*PEERS_COMMAND, "--bandwidth"], stdout=subprocess.PIPE, check=False)
    if copy.returncode:
        sys.exit("timing a copy needs PyTorch and an NVIDIA GPU; without them, pass --peers none --bandwidth TB/s")
    return float(copy.stdout)


def collect(results: Iterable[Json], folder: Path | None, name: str) -> list[Json]:
    """Saves each result as it arrives, so that an interrupted run keeps what it measured."""
    if folder is None:
        return list(results)
    folder.mkdir(parents=True, exist_ok=True)
    collected = []
    with (folder / f"{name}.jsonl").open("w") as file:
        for result in results:
            print(json.dumps(result), file=file, flush=True)
            collected.append(result)
    return collected


def measure(cases: list[Json], runner: list[str], bandwidth: float, options: argparse.Namespace) -> list[report.Row]:
    sizes = {case["id"]: least_bytes(case) for case in cases}
    floors = collect(({"id": name, "bytes": n, "floor": n / bandwidth} for name, n in sizes.items()), options.out, "floors")
    tuned = [case | {"variants": options.variants} for case in cases] if options.variants else cases
    ours = collect(process.results(runner, tuned, options.timeout, options.batch_bytes), options.out, "ours")
    peers: list[Json] = [{} for _ in cases]
    if options.peers:
        peers = collect(process.results([*PEERS_COMMAND, *options.peers], cases, options.timeout, 0), options.out, "peers")
    rows = zip(cases, floors, ours, peers, strict=True)
    return [report.Row(case["id"] + " (random)" * is_random_access(case), floor["floor"], *each) for case, floor, *each in rows]


def main() -> int:
    options = parse_options()
    cases = fixed_workloads() if "default" in options.suite else []
    cases += fresh_workloads(options.seed, options.count, *sorted(options.bytes)) if "fresh" in options.suite else []
    cases = [case for case in cases if options.only.search(case["id"])]
    if not cases:
        sys.exit(f"--only {options.only.pattern} matches no workload")
    runner = runner_command(options)
    bandwidth = options.bandwidth * TERA if options.bandwidth else measure_bandwidth()
    rows = measure(cases, runner, bandwidth, options)

    print(*report.comparison(rows, options.worst), sep="\n")
    if options.variants:
        print(*report.variant_comparison(rows, options.variants, options.worst), sep="\n")
    short = list(report.shortfalls(rows, dict(options.at_least)))
    cards = dict.fromkeys(result["device"] for row in rows for result in (row.ours, row.peers) if "device" in result)
    card = (
        f"{'; '.join(cards) or 'no device'}; floor at {bandwidth / TERA:.3g} TB/s, {'given' if options.bandwidth else 'measured'}"
    )
    print(*report.failures(rows, max(options.worst, 1)), *short, card, sep="\n")
    return 1 if short or not all(row.seconds for row in rows) else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        sys.exit(str(error))
