"""Fit the planner's prices to this GPU, and print them as JSON for `Device::set_profile`. See docs/benchmarks.md."""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import process
from cases import Json, read_lines, with_repeating_values
from fresh import fresh_workloads
from run import build_runner, positive

Array = NDArray[np.float64]
Prices = dict[str, float]

# The three terms of `Profile::picoseconds`.
MEMORY = ("bytes", "random_accesses")
CORES = ("instructions", "accesses", "cache_lines", "partial_stores", "atomics", "shared_words")
WAITING = ("barriers", "dispatches")
EVENTS = MEMORY + CORES + WAITING

# One strategy of each family in every set, so that each is timed wherever it applies.
RIVALS = (
    ["Fold", "GradScatter", "ScatterSorted", "ScatterFill"],
    ["Separable", "ScatterAtomic"],
    ["Stencil", "Transpose", "GradGather", "ScatterShared"],
)
# A price that is this many times too high makes a strategy choose another shape of kernel.
SKEWED = ("instructions", "cache_lines", "partial_stores", "shared_words")
SKEW = 6
SEED = 1

# Only differences between the plans of one workload decide a choice, so this much of their common error is forgiven.
FORGIVEN = 0.7
# A price that the timings say little about stays near where it started. This is the weight of that, in timings.
INERTIA = 0.5
# Errors past this ratio count less than by their square, since the counts leave out some effects altogether.
OUTLIER = np.log(1.2)
STEPS = 200


@dataclass
class Timings:
    """The different plans of one workload."""

    counts: Array
    picoseconds: Array


def measure(runner: list[str], defaults: Prices, options: argparse.Namespace) -> Iterator[Json]:
    low, high = sorted(options.bytes)
    # Short calls show what a dispatch costs.
    cases = fresh_workloads(SEED, options.count, low, high) + fresh_workloads(SEED, options.count // 10, low / 16, high / 16)
    forced: list[Json] = [{"force": rivals} for rivals in RIVALS]
    skewed = [{"force": RIVALS[-1], "profile": defaults | {event: SKEW * defaults[event]}} for event in SKEWED]
    # A reduction has only one strategy, and only pools have many shapes of kernel.
    variants = {"reduce": [], "copy": forced, "index": forced, "pool": forced + skewed, "backward": forced + skewed}
    command = [*runner, "--backend", options.backend, "--time", "--explain", "--round", "0.002"]
    for family, settings in variants.items():
        own = [case for case in cases if case["id"].startswith(f"fresh-{family}/")]
        varied = [with_repeating_values(case) | {"variants": settings} for case in own]
        yield from process.results(command, varied, timeout=120, batch_bytes=64 * high)


def counts_of(plan: str) -> tuple[float, ...]:
    """From the last line of what `explain` prints."""
    found = {event: float(count) for count, event in re.findall(r"(\d+) ([a-z_]+)", plan.rpartition(" for ")[2])}
    return tuple(found.get(event, 0.0) for event in EVENTS)


def timings_of(result: Json) -> Timings:
    seconds: dict[tuple[float, ...], list[float]] = {}
    for plan, time in zip([result["plan"], *result["variant_plans"]], [result["seconds"], *result["variants"]], strict=True):
        if isinstance(time, str):
            sys.exit(f"{result['id']}: {time}")
        seconds.setdefault(counts_of(plan), []).append(time)
    return Timings(np.array(list(seconds)), 1e12 * np.array([np.median(times) for times in seconds.values()]))


def predict(prices: Array, counts: Array) -> Array:
    memory, cores, waiting = (part.sum(axis=1) for part in np.split(counts * prices, [len(MEMORY), len(MEMORY + CORES)], axis=1))
    return np.asarray(np.hypot(memory, cores) + waiting)


def errors(log_prices: Array, workloads: list[Timings]) -> Array:
    each = (np.log(predict(np.exp(log_prices), it.counts) / it.picoseconds) for it in workloads)
    return np.concatenate([error - FORGIVEN * error.mean() for error in each])


def fit(start: Array, workloads: list[Timings]) -> Array:
    """Reweighted Gauss-Newton steps on the logarithms of the prices."""
    log_prices, unit, nudge = np.log(start), np.eye(len(start)), 1e-4
    for _ in range(STEPS):
        error = errors(log_prices, workloads)
        slopes = np.array([errors(log_prices + nudge * row, workloads) - error for row in unit]).T / nudge
        weights = 1 / np.sqrt(1 + (error / OUTLIER) ** 2)
        inertia = np.sqrt(INERTIA) * OUTLIER
        equations = np.vstack([slopes * weights[:, None], inertia * unit])
        wanted = -np.concatenate([error * weights, inertia * (log_prices - np.log(start))])
        log_prices += np.clip(np.linalg.lstsq(equations, wanted)[0], -0.2, 0.2)
    return np.asarray(np.exp(log_prices))


def regret(prices: Array, workloads: list[Timings]) -> float:
    """The geometric mean of the time of the plan that these prices choose, over that of the fastest plan."""
    ratios = [it.picoseconds[predict(prices, it.counts).argmin()] / it.picoseconds.min() for it in workloads]
    return float(np.exp(np.log(ratios).mean()))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("timings", type=Path, help="a file for the timings; if it exists, those in it are fitted")
    add("--backend", default="wgpu", help="wgpu (the default) or cuda")
    add("--count", type=int, default=200, metavar="N", help="workloads (default: %(default)s)")
    add("--bytes", type=positive, nargs=2, default=[1e8, 3e8], metavar=("LOW", "HIGH"), help="their traffic (default: 1e8 3e8)")
    add("--runner", metavar="PATH", help="a built examples/replay, instead of building it")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    runner = [options.runner] if options.runner else build_runner()
    defaults = json.loads(subprocess.check_output([*runner, "--default-profile"]))
    if not options.timings.exists():
        # An interrupted run must not be taken for a whole one.
        partial = options.timings.with_name(f"{options.timings.name}.partial")
        with partial.open("w", buffering=1) as file:
            for result in measure(runner, defaults, options):
                print(json.dumps(result), file=file)
        partial.rename(options.timings)
    results = read_lines(options.timings)
    for result in results:
        if "error" in result:
            sys.exit(f"{result['id']}: {result['error']}")

    workloads = [timings_of(result) for result in results]
    default = np.array([defaults[event] for event in EVENTS])
    # Another GPU starts from the default prices, all scaled alike.
    scale = np.median([it.picoseconds[0] / predict(default, it.counts)[0] for it in workloads])
    fitted = fit(default * scale, workloads)
    print(json.dumps({event: float(f"{price:.3g}") for event, price in zip(EVENTS, fitted, strict=True)}))

    rivals = [it for it in workloads if len(it.counts) > 1] or workloads
    plans = sum(len(it.counts) for it in workloads)
    print(f"{results[0]['device']}: {plans} plans of {len(workloads)} workloads.", file=sys.stderr)
    for name, prices in (("default", default), ("fitted", fitted)):
        print(f"The {name} prices choose plans that take {regret(prices, rivals):.3f} times the fastest's time.", file=sys.stderr)


if __name__ == "__main__":
    main()
