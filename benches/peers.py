"""Time workloads on a library that a user would pick instead, as `examples/replay` times ours.

Each line of the input is a list of workloads. Each result has `seconds`, or an `error` if the peer refuses or fails.
"""

import argparse
import functools
import importlib
import json
import math
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch

import peer_cudnn
import peer_torch
from cases import Json
from results import PEERS

Call = Callable[[], object]
# A call that takes this long is timed once.
SLOW_SECONDS = 0.1


def storage(spec: Json, device: str) -> torch.Tensor:
    """Random data with the distribution (not the values) of a tensor's pattern."""
    dtype, pattern = peer_torch.DTYPES[spec["dtype"]], spec["pattern"]
    length = pattern["len"]
    if "modulo" in pattern:
        fractions = torch.rand(length, dtype=torch.float64, device=device)
        if "ramp" in pattern:
            fractions.add_(torch.arange(length, device=device).remainder_(pattern["ramp"])).div_(pattern["ramp"])
        values = fractions.pow_(pattern.get("skew", 1)).mul_(pattern["modulo"]).clamp_(max=pattern["modulo"] - 1).floor_()
        for at, value in pattern.get("poke", ()):
            values[at] = value
        return values.to(dtype)
    if pattern.get("bell"):
        total = torch.zeros(length, device=device)
        for _ in range(4):
            total.add_(torch.rand_like(total))
        return total.sub_(2).mul_(4).to(dtype)
    if pattern.get("crowded"):
        return torch.rand(length, device=device).div_(64).add_(1).to(dtype)
    raw = torch.randint(-128, 128, (length * (1 + dtype.is_complex),), dtype=torch.int8, device=device)
    if not (dtype.is_complex or dtype.is_floating_point):
        return (raw & {torch.bool: 1, torch.uint8: 127, torch.uint32: 127}.get(dtype, -1)).to(dtype)
    parts = raw.to(dtype.to_real())
    parts = parts.add_(128).div_(256) if pattern.get("unit") else parts.div_(16)
    return torch.view_as_complex(parts.view(-1, 2)) if dtype.is_complex else parts


def seconds(call: Call, wait: Callable[[object], object], round_seconds: float) -> float:
    def round_of(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            result = call()
        wait(result)
        return (time.perf_counter() - start) / count

    wait(call())
    if (once := round_of(1)) > SLOW_SECONDS:
        return once
    count = math.ceil(round_seconds / round_of(math.ceil(round_seconds / once)))
    return statistics.median(round_of(count) for _ in range(5))


def synchronize(_result: object = None) -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def copy_bandwidth() -> float:
    source, target = torch.randint(256, (2, 2**31), dtype=torch.uint8, device="cuda")
    moved: int = 2 * source.nbytes
    return moved / seconds(lambda: target.copy_(source), synchronize, 0.02)


def is_broken() -> bool:
    """After an illegal access, every CUDA call of the process fails."""
    try:
        synchronize()
    except RuntimeError:
        return True
    return False


def time_peer(peer: str, round_seconds: float, device: str) -> None:
    card = torch.cuda.get_device_name() if device == "cuda" else device
    prepare: Callable[[Json], Any]
    if peer == "xla":  # JAX is slow to import, and takes most of the device's memory unless told not to.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        peer_xla = importlib.import_module("peer_xla")
        prepare, wait, version = peer_xla.compiled, peer_xla.wait, peer_xla.VERSION
    else:
        call = {"eager": peer_torch.eager, "compile": peer_torch.compiled, "cudnn": peer_cudnn.call}[peer]
        prepare, wait = lambda case: functools.partial(call, case), synchronize
        version = f"cuDNN {torch.backends.cudnn.version()}" if peer == "cudnn" else f"PyTorch {torch.__version__}"

    def measure(case: Json, prepared: Future[Any]) -> Json:
        try:
            call = prepared.result()({role: storage(spec, device) for role, spec in case["inputs"].items()})
            return {"seconds": seconds(call, wait, round_seconds)}
        except Exception as error:  # A peer that refuses a workload is a result.
            return {"error": f"{type(error).__name__}: {error}"[:120]} | ({"fatal": True} if is_broken() else {})

    for batch in map(json.loads, sys.stdin):
        with ThreadPoolExecutor() as compilers:
            prepared = [compilers.submit(prepare, case) for case in batch]
        for case in batch:
            print(json.dumps({"id": case["id"], "device": f"{version} on {card}"} | measure(case, prepared.pop(0))), flush=True)
        torch.cuda.empty_cache()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=[*PEERS, "bandwidth"], help="`bandwidth` only prints a large copy's bytes per second")
    parser.add_argument("--round", type=float, default=0.02, metavar="SECONDS")
    parser.add_argument("--device", default="cuda", help="`cpu` serves to try these scripts")
    options = parser.parse_args()
    if options.peer == "bandwidth":
        print(copy_bandwidth())
    else:
        time_peer(options.peer, options.round, options.device)


if __name__ == "__main__":
    main()
