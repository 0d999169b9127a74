"""Time workloads on the CUDA libraries a user would pick instead, as `examples/replay.rs` times ours.

    python3 peers.py eager cudnn xla compile < workloads.jsonl

Each result line holds `seconds` by peer and, under `failed`, why a peer has no time.
"""

import argparse
import importlib
import json
import math
import os
import statistics
import sys
import time
from collections.abc import Callable

import torch

import peer_cudnn
import peer_torch
from cases import Json

Call = Callable[[], object]


def make(spec: Json) -> torch.Tensor:
    """Random data with the distribution (not the values) of the case's pattern."""
    dtype, pattern = peer_torch.DTYPES[spec["dtype"]], spec["pattern"]
    length = pattern["len"]
    if "modulo" in pattern:
        storage = torch.randint(pattern["modulo"], (length,), dtype=dtype, device="cuda")
    else:
        raw = torch.randint(-128, 128, (length * (1 + dtype.is_complex),), dtype=torch.int8, device="cuda")
        if dtype.is_complex:
            storage = torch.view_as_complex(raw.to(dtype.to_real()).div_(16).view(-1, 2))
        elif dtype.is_floating_point:
            storage = raw.to(dtype).div_(16)
        else:
            storage = (raw & {torch.bool: 1, torch.uint8: 127}.get(dtype, -1)).to(dtype)
    return storage.as_strided(spec["shape"], spec["strides"], spec["offset"])


def seconds(call: Call, wait: Callable[[object], object]) -> float:
    def round_of(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            result = call()
        wait(result)
        return (time.perf_counter() - start) / count

    round_of(2)
    count = math.ceil(0.02 / round_of(2))
    count = max(2, math.ceil(0.02 / round_of(count)))
    return statistics.median(round_of(count) for _ in range(5))


def synchronize(_result: object = None) -> None:
    torch.cuda.synchronize()


def copy_bandwidth() -> float:
    source, target = torch.randint(256, (2, 2**31), dtype=torch.uint8, device="cuda")
    moved: int = 2 * source.nbytes
    return moved / seconds(lambda: target.copy_(source), synchronize)


def time_peers(chosen: list[str]) -> None:
    peers = {"eager": peer_torch.eager, "compile": peer_torch.compiled, "cudnn": peer_cudnn.call}
    waits = {}
    if "xla" in chosen:  # JAX is slow to import, and takes most of the device's memory unless told not to.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        peer_xla = importlib.import_module("peer_xla")
        peers["xla"], waits["xla"] = peer_xla.call, peer_xla.wait
    for line in sys.stdin:
        (case,) = json.loads(line)
        tensors = {name: make(spec) for name, spec in case["inputs"].items()}
        result = {"id": case["id"], "seconds": {}, "failed": {}}
        for name in chosen:
            try:
                result["seconds"][name] = seconds(peers[name](case, tensors), waits.get(name, synchronize))
            except Exception as error:  # A peer that refuses a workload is a result.
                result["failed"][name] = f"{type(error).__name__}: {error}"[:120]
        print(json.dumps(result | {"device": torch.cuda.get_device_name()}), flush=True)
        del tensors
        torch.cuda.empty_cache()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", nargs="*")
    parser.add_argument("--bandwidth", action="store_true", help="only print a large copy's bytes per second")
    options = parser.parse_args()
    if options.bandwidth:
        print(copy_bandwidth())
    else:
        time_peers(options.peers)


if __name__ == "__main__":
    main()
