"""The fixed workloads, and sweeps that look for cliffs between them. An id is `group/name`."""

import json
import math
import random
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from pathlib import Path

from cases import ITEM_BYTES, Json, case, indices, pooled_shape, tensor

MB = 10**6


def workloads() -> Iterator[Json]:
    return map(json.loads, Path(__file__).with_name("workloads.jsonl").read_text().splitlines())


def spelled(view: Json) -> str:
    return f"{view['dtype']}-{'x'.join(map(str, view['shape']))}"


def reduction(group: str, op: str, x: Json, dims: Sequence[int], view: str = "") -> Json:
    args: Json = {"dim": dims[0]} if op in ("argmax", "max") else {"dims": list(dims)}
    args |= {"correction": 1} if op == "var" else {}
    name = f"{group}/{op}-{spelled(x)}-d{''.join(map(str, dims))}{view and '-'}{view}"
    return case(name, op, args | {"keepdim": False}, input=x)


def reduce_sweep() -> Iterator[Json]:
    for dtype, i, dim in product(("f32", "f16", "u8"), range(28), (0, 1)):
        yield reduction(dtype, "sum", tensor(dtype, [2**i, 2 ** (27 - i)]), [dim])
    odd = [("f16", 44739243, 3), ("u8", 26843547, 5), ("f32", 4329605, 31), ("f16", 522247, 257), ("u8", 11587, 11583)]
    for (dtype, rows, columns), dim in product([*odd, ("f16", 4099, 32749), ("u8", 7, 19173961)], (0, 1)):
        yield reduction("layout", "sum", tensor(dtype, [rows, columns]), [dim])
    middle = [("f32", [512, 512, 512]), ("f16", [65536, 683, 3]), ("u8", [1048576, 8, 17]), ("f16", [3, 1398101, 33])]
    for (dtype, shape), dims in product(middle, ([1], [0, 2])):
        yield reduction("layout", "sum", tensor(dtype, shape), dims)
    for dtype, dim in product(("f32", "f16", "u8"), (0, 1)):
        shape = [16384, 8192]
        views = {
            "transposed": tensor(dtype, shape, [1, 0]),
            "sliced": tensor(dtype, shape, pad=101),
            "step2": tensor(dtype, shape, step=2),
            "offset": tensor(dtype, shape, offset=1),
        }
        yield from (reduction("layout", "sum", x, [dim], view) for view, x in views.items())
    ops = {"amax": "u8", "argmax": "f16", "max": "f32", "var": "bf16", "logsumexp": "f16", "prod": "f32", "any": "bool"}
    for (op, dtype), columns, dim in product(ops.items(), (12, 1000, 2**22 + 1), (0, 1)):
        yield reduction("ops", op, tensor(dtype, [2**27 // columns, columns]), [dim])


def window(rank: int, kernel: int, stride: int, padding: int = 0, dilation: int = 1) -> tuple[str, int, Json]:
    name = f"k{kernel}s{stride}p{padding}" + f"d{dilation}" * (dilation > 1)
    axis = {"kernel": kernel, "stride": stride, "padding": [padding, padding], "dilation": dilation}
    return name, rank, {key: [value] * rank for key, value in axis.items()} | {"ceil_mode": False}


def adaptive(rank: int, size: int) -> tuple[str, int, Json]:
    return f"to{size}", rank, {"output_size": [size] * rank}


POOLS = {
    "max_pool": [
        window(1, 3, 2, 1), window(2, 2, 2), window(2, 3, 2, 1), window(2, 3, 1, 1), window(2, 3, 2), window(2, 9, 1, 4),
        window(2, 3, 1, 1, dilation=2), window(2, 2, 2, dilation=3), window(3, 2, 2), window(3, 3, 1, 1),
    ],
    "avg_pool": [
        window(1, 51, 1, 25), window(2, 2, 2), window(2, 3, 2, 1), window(2, 5, 3), window(2, 7, 1, 3), window(2, 8, 8),
        window(2, 15, 1, 7), window(3, 2, 2), window(3, 3, 2, 1),
    ],
    "adaptive_avg_pool": [adaptive(2, 1), adaptive(2, 5), adaptive(3, 4)],
    "adaptive_max_pool": [adaptive(2, 1), adaptive(2, 3)],
}  # fmt: skip
POOL_SIDES = {1: (250, 1001, 16000), 2: (9, 13, 14, 27, 55, 75, 96, 149, 300), 3: (10, 17, 32, 45)}
POOL_CHANNELS = (1, 3, 24, 58, 96, 256)


def pool_sweep() -> Iterator[Json]:
    """Each window forward in both memory orders and backward in one, on a random input of 100 to 400 MB."""
    rng = random.Random(0)
    for op, (label, rank, geometry) in ((op, pool) for op, pools in POOLS.items() for pool in pools):
        for backward, channels_last in ((False, False), (False, True), (True, rng.random() < 0.5)):
            dtype = rng.choice(("f16", "bf16", "f32"))
            sample = [rng.choice(POOL_CHANNELS[channels_last:]), *[rng.choice(POOL_SIDES[rank])] * rank]
            shape = [math.ceil(rng.uniform(100, 300) * MB / math.prod(sample) / ITEM_BYTES[dtype]), *sample]
            order = [0, *range(2, rank + 2), 1] if channels_last else []
            inputs = {"input": tensor(dtype, shape, order)}
            args = geometry | ({"count_include_pad": True, "divisor": None} if op == "avg_pool" else {})
            if "max" in op:
                args["indices"] = backward or rng.random() < 0.25
            name = f"{op.removesuffix('_pool')}-{label}-{spelled(inputs['input'])}" + "-last" * channels_last
            if backward:
                grad = tensor(dtype, pooled_shape(shape, args), order)
                yield case(f"backward/{name}", f"{op}_backward", args, **inputs, grad=grad)
            else:
                yield case(f"forward/{name}" + "-indices" * bool(args.get("indices")), op, args, **inputs)


def by_index(op: str, dtype: str, shape: list[int], dim: int, count: int, hot: int | None = None, **args: object) -> Json:
    """`count` indices along `dim`, spread over all of it or over its first `hot` positions."""
    moved = [*shape[:dim], count, *shape[dim + 1 :]]
    index = indices("i64", [count] if op.startswith("index") else moved, hot or shape[dim])
    inputs = {"input": tensor(dtype, shape), "index": index}
    group = "read" if op in ("index_select", "gather") else "write"
    if group == "write" and op != "index_fill":
        inputs["source"] = tensor(dtype, moved)
    name = f"{group}/{op}-{spelled(inputs['input'])}-d{dim}-n{count}" + (f"-hot{hot}" if hot else "")
    return case(name, op, args | {"dim": dim}, **inputs)


def index_sweep() -> Iterator[Json]:
    yield by_index("index_select", "f32", [2**22, 16], 0, 2**21)
    yield by_index("index_select", "f16", [500000, 301], 0, 250000)
    yield by_index("index_select", "u8", [2**24, 3], 0, 2**24)
    yield by_index("index_select", "f16", [64, 4096, 512], 1, 2048)
    yield by_index("index_select", "bf16", [50000, 1024], 0, 2**17, hot=8)
    yield by_index("gather", "f32", [2**26], 0, 2**24)
    yield by_index("gather", "f16", [8192, 8192], 0, 2048)
    yield by_index("gather", "f32", [2**20, 64], 1, 8)
    yield by_index("index_fill", "f32", [8192, 8192], 1, 1024, value=0)
    yield by_index("index_fill", "u8", [2**20, 333], 0, 2**19, value=0)
    yield by_index("index_copy", "f16", [2**18, 1024], 0, 2**16)
    yield by_index("index_copy", "f16", [32, 8192, 128], 1, 4096)
    yield by_index("scatter", "f16", [16384, 8192], 1, 1024)
    yield by_index("index_add", "f32", [8192, 4096], 1, 8192, alpha=1)
    yield by_index("scatter_add", "f32", [2**18, 32], 0, 2**19)
    yield by_index("scatter_add", "f32", [16384, 2048], 1, 1024)
    for hot in (None, 16, 1):
        yield by_index("index_add", "f32", [2**17, 128], 0, 2**19, hot, alpha=1)
        yield by_index("scatter_add", "f32", [2**21], 0, 2**24, hot)
    for hot in (None, 1):
        yield by_index("index_add", "bf16", [32000, 2048], 0, 2**16, hot, alpha=1)
        yield by_index("scatter_reduce", "f32", [2**16], 0, 2**24, hot, reduce="amax", include_self=True)


def copy_sweep() -> Iterator[Json]:
    def copy(how: str, x: Json, **args: str) -> Json:
        return case(f"copy/{how}-{spelled(x)}", "contiguous", args, input=x)

    for dtype in ("f32", "f16", "u8"):
        yield copy("plain", tensor(dtype, [2**27]))
        yield copy("offset", tensor(dtype, [2**27], offset=1))
        yield copy("transposed", tensor(dtype, [16384, 8192], [1, 0]))
    yield copy("channels-last", tensor("f16", [256, 58, 75, 75], [0, 2, 3, 1]))
    for source, target in (("f32", "f16"), ("bf16", "f32"), ("u8", "f32")):
        yield copy(f"to-{target}", tensor(source, [2**27]), dtype=target)


SUITES: dict[str, Callable[[], Iterator[Json]]] = {
    "default": workloads,
    "reduce-sweep": reduce_sweep,
    "pool-sweep": pool_sweep,
    "index-sweep": index_sweep,
    "copy-sweep": copy_sweep,
}
