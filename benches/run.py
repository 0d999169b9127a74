"""Time longstride and its peers, one after the other, and print the comparison. See docs/benchmarks.md."""

import argparse
import json
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import check
import process
import report
import results
import suites
from cases import Json, read_lines, with_repeating_values
from floor import is_random_access, least_bytes
from fresh import NORMALIZING, OPERATIONS, ORDERING, fresh_workloads
from results import PEERS
from targets import BURN

HERE = Path(__file__).resolve().parent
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
    add(
        "--suite",
        nargs="+",
        choices=["default", "fresh", "steps", "normalize", "fresh-normalize", "lengths", "order", "fresh-order", "awkward"],
        default=["default"],
    )
    add("--seed", type=int, default=0, help="of the fresh workloads (default: %(default)s)")
    add("--count", type=int, default=200, metavar="N", help="of the fresh workloads (default: %(default)s)")
    add("--bytes", type=positive, nargs=2, default=[64e6, 2e9], metavar=("LOW", "HIGH"), help="their traffic (default: 64e6 2e9)")
    add("--batch-bytes", type=float, default=12e9, metavar="N", help="inputs that are prepared at once (default: 12e9)")
    add("--only", type=regex, default="", metavar="REGEX", help="the workloads whose id has a match")
    add("--peers", type=peer_list, default=list(PEERS), metavar="LIST", help=f"some of {','.join(PEERS)} (default: all), or none")
    add("--bandwidth", type=positive, metavar="TB/s", help="for the floor, instead of timing a copy with PyTorch")
    add("--burn", type=Path, metavar="FILE", help="burn's times for the fixed workloads, recorded on the same kind of card")
    add("--unchecked", action="store_true", help="do not compare samples of the results with the CPU device")
    add("--at-least", type=goal, nargs="+", default=[], metavar="GROUP=RATIO", help="required speed-up over the best peer")
    add("--variants", type=variant_list, default=[], metavar="GRID", help="'a=1,2,4 b=64,256', or a JSON list of settings")
    add("--worst", type=int, default=25, metavar="N", help="rows shown per group (default: %(default)s)")
    add("--out", type=Path, metavar="DIR", help="keep the results here, for report.py and publish.py")
    add("--timeout", type=positive, default=120, metavar="SECONDS", help="for each workload (default: %(default)s)")
    add("--round", default="0.02", metavar="SECONDS", help="shorter rounds of calls are quicker and noisier")
    add("--warm-up", default="0.3", metavar="SECONDS", help="enough for an idle GPU to raise its clock")
    add("--runner", metavar="PATH", help="a built examples/replay, instead of building it")
    add("--backend", nargs="*", default=["wgpu"], help="some of wgpu, cuda and cpu (default: wgpu)")
    add("--chunk-bytes", metavar="N", help="the largest chunk of storage")
    add("--wide", action="store_true", help="also time each back end with u32-pair offsets everywhere")
    add("--portable", action="store_true", help="also time wgpu with WebGPU's default limits and no optional feature")
    return parser.parse_args()


def build_runner() -> list[str]:
    target = ["--release", "--example", "replay", "--manifest-path", str(HERE.parent / "Cargo.toml")]
    subprocess.run(["cargo", "build", *target], check=True)
    return ["cargo", "run", "--quiet", *target, "--"]


def workloads(options: argparse.Namespace) -> list[Json]:
    def fresh(operations: dict[str, int]) -> list[Json]:
        return fresh_workloads(options.seed, options.count, min(options.bytes), max(options.bytes), operations)

    cases = suites.fixed_workloads() if "default" in options.suite else []
    cases += list(suites.with_i32_indices(cases)) if options.burn else []
    cases += fresh(OPERATIONS) if "fresh" in options.suite else []
    cases += suites.normalizing_workloads() if "normalize" in options.suite else []
    cases += fresh(NORMALIZING) if "fresh-normalize" in options.suite else []
    cases += suites.ordering_workloads() if "order" in options.suite else []
    cases += fresh(ORDERING) if "fresh-order" in options.suite else []
    cases += suites.awkward_topk() if "awkward" in options.suite else []
    cases += suites.lengths() if "lengths" in options.suite else []
    cases += suites.steps() if "steps" in options.suite else []
    return [with_repeating_values(case) for case in cases if options.only.search(case["id"])]


def our_flags(options: argparse.Namespace) -> dict[str, list[str]]:
    """The runner's flags for each back end and mode."""
    timing = ["--time", "--round", options.round, "--warm-up", options.warm_up]
    timing += ["--chunk-bytes", options.chunk_bytes] if options.chunk_bytes else []
    flags = {backend: ["--backend", backend, *timing] for backend in options.backend}
    modes = [(backend, "wide") for backend in flags if options.wide] + [("wgpu", "portable")] * options.portable
    return flags | {f"{backend}-{mode}": ["--backend", backend, *timing, f"--{mode}"] for backend, mode in modes}


def measure_bandwidth() -> float:
    copy = subprocess.run([*PEERS_COMMAND, "bandwidth"], stdout=subprocess.PIPE, check=False)
    if copy.returncode:
        sys.exit("timing a copy needs PyTorch and an NVIDIA GPU; without them, pass --peers none --bandwidth TB/s")
    return float(copy.stdout)


def time_ours(cases: list[Json], folder: Path, options: argparse.Namespace) -> None:
    def run(flags: list[str], cases: list[Json]) -> Iterator[Json]:
        return process.results(runner + flags, cases, options.timeout, options.batch_bytes)

    runner, expected = [options.runner] if options.runner else build_runner(), []
    if not options.unchecked:
        cases, parts = map(list, zip(*map(check.with_sample, cases), strict=True))
        expected = list(run(["--backend", "cpu"], parts))
    for who, flags in our_flags(options).items():
        timed = run(flags, [case | {"variants": options.variants} for case in cases] if options.variants else cases)
        results.save(map(check.checked, timed, expected, cases) if expected else timed, folder, who)


def time_peer(peer: str, cases: list[Json], options: argparse.Namespace) -> Iterator[Json]:
    # torch.compile takes seconds for each workload, and only XLA gains from batches.
    skipped = ("i32/", "steps/", "awkward/", *(("fresh", "lengths") if peer == "compile" else ()))
    wanted = [case for case in cases if not case["id"].startswith(skipped)]
    command = [*PEERS_COMMAND, peer, "--round", options.round]
    return process.results(command, wanted, options.timeout, options.batch_bytes if peer == "xla" else 0)


def measure(cases: list[Json], folder: Path, options: argparse.Namespace) -> None:
    burn = {line["id"]: line["seconds"] for line in read_lines(options.burn)} if options.burn else {}
    bandwidth = options.bandwidth * TERA if options.bandwidth else measure_bandwidth()
    notes = [f"floor at {bandwidth / TERA:.3g} TB/s, {'given' if options.bandwidth else 'measured'}"]
    notes += [f"v{number}: {json.dumps(variant)}" for number, variant in enumerate(options.variants, start=1)]
    run = {"ours": list(our_flags(options)), "peers": [*options.peers, *BURN], "notes": [*notes, shlex.join(sys.argv)]}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "run.json").write_text(json.dumps(run))
    traffic = ((case["id"], least_bytes(case), is_random_access(case)) for case in cases)
    rows = ({"name": name, "traffic": n, "floor": n / bandwidth, "random": random} for name, n, random in traffic)
    results.save(rows, folder, "workloads")
    # Only burn's times are known yet. The others get empty files, so that an unfinished run can be read.
    for who in run["ours"] + run["peers"]:
        known = (case["id"] for case in cases if who in burn.get(case["id"], {}))
        results.save(({"id": name, "seconds": burn[name][who]} for name in known), folder, who)
    if run["ours"]:
        time_ours(cases, folder, options)
    for peer in options.peers:
        results.save(time_peer(peer, cases, options), folder, peer)


def main() -> int:
    options = parse_options()
    if not (cases := workloads(options)):
        sys.exit(f"--only {options.only.pattern} matches no workload")
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.out or Path(temporary)
        measure(cases, folder, options)
        run = results.load([folder])
    short = list(report.shortfalls(run, dict(options.at_least)))
    print(*report.report(run, options.worst), *short, sep="\n")
    return 1 if short or not all(row.seconds(who) for row in run.rows for who in run.ours) else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        sys.exit(str(error))
