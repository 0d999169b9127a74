"""Seeded random workloads, drawn as users' would be: common types, windows and layouts often, and odd ones sometimes.

An id is `fresh-FAMILY/OPERATION-ARGUMENTS-TYPE-SHAPE-LAYOUT`, and the layout is left out where it is row-major.
"""

import math
import random
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import TypeVar

from cases import ITEM_BYTES, MAPS, SCANS, SORTS, Json, awkward_values, case, pooled_shape, replaced, sliced, stored_bytes, tensor
from floor import least_bytes

T = TypeVar("T")

# In this file, a dictionary of numbers says how often each choice is made.
FLOATS = {"f32": 40, "f16": 25, "bf16": 22, "f64": 4}
REALS = FLOATS | {"u8": 5, "i8": 2, "i32": 3, "u32": 1, "i64": 3}
INEXACT = FLOATS | {"c32": 1, "c64": 2}
ANY_TYPE = REALS | INEXACT | {"bool": 1}
MASKS = {"bool": 6, "u8": 1, "i64": 1, "f32": 2, "f16": 1}

POOLS = {
    "max_pool": 8, "avg_pool": 6, "lp_pool": 1, "adaptive_avg_pool": 3, "adaptive_max_pool": 2, "fractional_max_pool": 1,
    "max_unpool": 1, "max_pool_backward": 4, "avg_pool_backward": 3, "lp_pool_backward": 1, "adaptive_avg_pool_backward": 2,
    "adaptive_max_pool_backward": 1, "fractional_max_pool_backward": 1,
}  # fmt: skip
REDUCTIONS = {
    "sum": 6, "mean": 4, "nansum": 1, "nanmean": 1, "prod": 1, "amax": 2, "amin": 1, "aminmax": 1, "max": 2, "min": 1,
    "argmax": 3, "argmin": 1, "var": 1, "std": 1, "var_mean": 2, "norm": 2, "logsumexp": 2, "any": 1, "all": 1,
    "count_nonzero": 1,
}  # fmt: skip
INDEXING = {
    "index_select": 4, "gather": 4, "index_fill": 1, "index_copy": 2, "index_add": 3, "index_reduce": 1,
    "scatter": 2, "scatter_add": 2, "scatter_reduce": 2,
}  # fmt: skip
OPERATIONS = POOLS | REDUCTIONS | INDEXING | {"contiguous": 10}
NORMALIZING = {
    "softmax": 5, "log_softmax": 2, "layer_norm": 4, "rms_norm": 4, "group_norm": 2, "batch_norm": 2, "cross_entropy": 3,
    "softmax_backward": 2, "log_softmax_backward": 1, "layer_norm_backward": 2, "rms_norm_backward": 2,
    "group_norm_backward": 1, "batch_norm_backward": 1, "cross_entropy_backward": 2, "add": 1, "gelu": 1, "swiglu": 1,
}  # fmt: skip
# Stands for `index_add` or `scatter_add` of single elements, mostly of 16 bits, which the other draws seldom give.
LONG_TABLE = "sum into a long table"
ORDERING = {
    "cumsum": 6, "cumprod": 1, "logcumsumexp": 1, "cummax": 1, "cummin": 1, "topk": 8, "sort": 3, "argsort": 2,
    "segment_reduce": 5, LONG_TABLE: 4,
}  # fmt: skip

VIEWS = {"whole": 78, "offset": 4, "cropped": 9, "stepped": 4, "flipped": 2, "broadcast": 3}
# Kernel, stride, padding and dilation.
WINDOWS = {
    (2, 2, 0, 1): 22, (3, 2, 1, 1): 20, (3, 2, 0, 1): 8, (3, 1, 1, 1): 14, (2, 1, 0, 1): 3, (3, 3, 0, 1): 4, (4, 4, 0, 1): 6,
    (4, 2, 1, 1): 2, (5, 1, 2, 1): 5, (5, 2, 2, 1): 2, (5, 3, 0, 1): 3, (7, 1, 3, 1): 3, (8, 8, 0, 1): 2, (9, 1, 4, 1): 2,
    (11, 1, 0, 1): 1, (15, 1, 7, 1): 1, (3, 1, 1, 2): 1, (2, 2, 0, 3): 1,
}  # fmt: skip
SIDES = {
    1: (128, 250, 512, 1000, 3000, 4096, 16000, 44100),
    2: (7, 13, 14, 17, 20, 27, 28, 32, 35, 40, 55, 56, 64, 80, 112, 128, 147, 224, 256, 512, 1024),
    3: (8, 14, 16, 28, 32, 48, 56, 64, 96, 128),
}
CHANNELS = (1, 3, 16, 24, 32, 58, 64, 64, 96, 128, 128, 192, 256, 256, 384, 512, 768, 1024, 2048)
WIDTHS = (2, 3, 4, 8, 10, 12, 16, 21, 32, 64, 80, 100, 128, 197, 256, 512, 768, 1000, 1024, 2048, 4096, 8192, 32000, 50257)
LINE_LENGTHS = (*WIDTHS, 128256, 1 << 18, 1 << 20)
TOP_COUNTS = (1, 2, 4, 5, 8, 10, 20, 40, 50, 64, 100, 256, 1000, 2048, 10000)
# A view may leave out most of its storage, and a lookup most of its table, but all of it has to be uploaded.
STORAGE_OVER_TRAFFIC = 4


def joined(values: Iterable[object], separator: str = "x") -> str:
    return separator.join(map(str, values))


def per_axis(values: Sequence[int]) -> str:
    return joined(values if len(set(values)) > 1 else values[:1])


class Draw(random.Random):
    """One workload of about `size` bytes. The same seed makes the same choices at another size, as far as they fit."""

    def __init__(self, seed: int, size: float) -> None:
        super().__init__(seed)
        self.size = size

    def pick(self, weights: Mapping[T, int]) -> T:
        return self.choices(list(weights), list(weights.values()))[0]

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def between(self, low: float, high: float) -> float:
        return math.exp(self.uniform(math.log(low), math.log(high)))

    def length(self, usual: Sequence[int]) -> int:
        """One of the usual lengths, or any in their range."""
        return self.choice(usual) if self.chance(0.75) else round(self.between(usual[0], usual[-1]))

    def filled(self, dtype: str, sizes: list[int], dim: int = 0) -> list[int]:
        """`sizes` with a dimension added that brings them to the wanted bytes."""
        return [*sizes[:dim], math.ceil(self.size / ITEM_BYTES[dtype] / math.prod(sizes)), *sizes[dim:]]

    def shape(self, dtype: str, ranks: Mapping[int, int]) -> list[int]:
        rank = self.pick(ranks)
        widths = [width for width in WIDTHS if width ** max(rank - 2, 1) <= WIDTHS[-1]]
        return self.filled(dtype, [self.length(widths) for _ in range(rank - 1)], self.randrange(rank) * self.chance(0.25))

    def permutation(self, rank: int, probability: float) -> list[int]:
        order = list(range(rank))
        if rank > 1 and self.chance(probability):
            order.insert(self.randrange(rank - 1), order.pop(self.randrange(1, rank) if self.chance(0.3) else -1))
            return order if order != sorted(order) else order[::-1]
        return order

    def view(self, dtype: str, shape: list[int], order: list[int], *, written: bool = False) -> tuple[Json, str]:
        """A tensor, sometimes as a view of a larger one, and its part of the id."""
        kind, dim = self.pick(VIEWS | {"broadcast": 0} if written else VIEWS), self.randrange(len(shape))
        size, margin = shape[dim], self.choice((1, 2, 3, 8, shape[dim]))
        stored, start, step = {
            "cropped": (size + 2 * margin, margin, 1),
            "stepped": (2 * size, 0, 2),
            "flipped": (size, size - 1, -1),
            "broadcast": (1, 0, 0),
        }.get(kind, (size, 0, 1))
        x = sliced(tensor(dtype, replaced(shape, dim, stored), order), dim, start, size, step)
        if kind == "offset":
            x["offset"] = self.choice((1, 2, 3, 5))
            x["pattern"]["len"] += x["offset"]
        name = [dtype, joined(shape)] + [f"order{joined(order, '')}"] * (order != sorted(order))
        return x, joined(name + [f"{kind}{x['offset'] if kind == 'offset' else dim}"] * (kind != "whole"), "-")

    def window(self, op: str, sides: list[int]) -> tuple[Json, str]:
        rank = len(sides)
        fitting = {w: n for w, n in WINDOWS.items() if w[0] ** rank <= 15**2 and (w[3] == 1 or "max" in op)}
        axes = [self.pick(fitting)] * rank
        if rank == 1 and self.chance(0.25):
            kernel = self.choice((10, 25, 51, 100))
            axes = [(kernel, self.choice((1, kernel // 2, kernel)), 0, 1)]
        elif rank > 1 and self.chance(0.3 if rank == 3 else 0.05):
            axes[0] = (1, 1, 0, 1)
        axes = [axis if (axis[0] - 1) * axis[3] < side else (1, 1, 0, 1) for axis, side in zip(axes, sides, strict=True)]
        kernel_sizes, stride, padding, dilation = map(list, zip(*axes, strict=True))
        padding = [0] * rank if op.startswith("lp") else padding
        same = not any(padding) and not op.startswith("lp") and self.chance(0.08)
        pairs = [[before, kernel // 2 if same else before] for before, kernel in zip(padding, kernel_sizes, strict=True)]
        args: Json = {"kernel": kernel_sizes, "stride": stride, "padding": pairs, "dilation": dilation}
        args["ceil_mode"] = not same and self.chance(0.12)
        name = f"k{per_axis(kernel_sizes)}s{per_axis(stride)}p{per_axis(padding)}" + f"d{dilation[-1]}" * (dilation[-1] > 1)
        if op.startswith("avg"):
            args |= {"count_include_pad": self.chance(0.7), "divisor": 1 if self.chance(0.05) else None}
            name += "-sum" if args["divisor"] else "-padless" * (not args["count_include_pad"])
        elif op.startswith("lp"):
            args["p"] = self.pick({2: 4, 1: 1, 3: 1})
            name += f"-l{args['p']}"
        return args, name + "-padafter" * same + "-ceil" * args["ceil_mode"]

    def geometry(self, op: str, sides: list[int]) -> tuple[Json, str]:
        if op.startswith("adaptive"):
            size = self.pick({1: 40, 2: 6, 3: 6, 4: 6, 6: 10, 7: 16, 14: 6, 32: 5, 100: 5})
            args = {"output_size": [min(size, side) for side in sides]}
        elif op.startswith("fractional"):
            kernel, ratio = self.choice((2, 3)), self.choice((0.5, 0.6, 0.7))
            args = {"kernel": [kernel] * len(sides), "output_size": [int(side * ratio) for side in sides]}
            return args, f"k{kernel}-to{per_axis(args['output_size'])}"
        elif op == "max_unpool":
            args = {"output_size": [2 * side for side in sides]}
        else:
            return self.window(op, sides)
        return args, f"to{per_axis(args['output_size'])}"

    def pool(self, op: str) -> Json:
        backward = op.endswith("backward")
        dtype = self.pick(REALS if "max" in op and not backward else FLOATS)
        rank = self.pick({1: 0 if "fractional" in op else 15, 2: 65, 3: 20})
        sides = [self.length(SIDES[rank])] * rank
        sides[0] = self.length(SIDES[rank]) if self.chance(0.3) else sides[0]
        shape = self.filled(dtype, [self.length(CHANNELS), *sides])
        channels_last = op != "max_unpool" and shape[1] > 1 and self.chance(0.4)
        order = [0, *range(2, rank + 2), 1] if channels_last else list(range(rank + 2))
        x, spelled = self.view(dtype, shape, order)
        inputs, (args, name) = {"input": x}, self.geometry(op, sides)
        if op == "max_unpool":
            inputs["indices"] = tensor("i64", shape, modulo=math.prod(args["output_size"]), ramp=math.prod(sides))
        elif "fractional" in op:
            inputs["samples"] = tensor("f32", [*shape[:2], rank], unit=True)
        elif "max" in op:
            args["indices"] = backward or self.chance(0.3)
            name += "-indices" * (args["indices"] and not backward)
        if backward:
            inputs["grad"] = tensor(dtype, pooled_shape(shape, args), order)
        name = f"{op.removesuffix('_backward').removesuffix('_pool')}-{name}-{spelled}"
        return case(f"fresh-{'backward' if backward else 'pool'}/{name}", op, args, **inputs)

    def reduction(self, op: str) -> Json:
        selects = "max" in op or "min" in op
        types = {"sum": ANY_TYPE, "logsumexp": FLOATS} | dict.fromkeys(("any", "all", "count_nonzero"), MASKS)
        dtype = self.pick(REALS if selects else types.get(op, INEXACT))
        shape = self.shape(dtype, {1: 6, 2: 38, 3: 28, 4: 20, 5: 6, 6: 1, 8: 1})
        rank, one_dim = len(shape), op in ("max", "min", "argmax", "argmin", "prod", "aminmax")
        some = sorted(self.sample(range(rank), self.randint(1, rank)))
        choices = {(rank - 1,): 40, (0,): 15, (self.randrange(rank),): 20, tuple(some[:1] if one_dim else some): 20}
        dims = None if op not in ("max", "min") and self.chance(0.12) else list(self.pick(choices))
        args: Json = {"dim": dims and dims[0]} if op in ("max", "min", "argmax", "argmin") else {"dims": dims}
        args |= {"keepdim": self.chance(0.3)} | ({"correction": self.randrange(2)} if op in ("var", "std", "var_mean") else {})
        name = op
        if op == "norm":
            args["p"] = self.pick({2: 7, 1: 2, "inf": 1, 3: 1})
            name += str(args["p"])
        if op in ("sum", "mean") and dtype in ("f16", "bf16") and self.chance(0.25):
            args["dtype"] = "f32"
            name += "-to-f32"
        x, spelled = self.view(dtype, shape, self.permutation(rank, 0.2))
        if op == "prod":  # Larger factors would overflow, at a point that depends on their order.
            x["pattern"]["unit"] = True
        return case(f"fresh-reduce/{name}-{'d' + joined(dims, '') if dims else 'all'}-{spelled}", op, args, input=x)

    def indexing(self, op: str, types: Mapping[str, int] | None = None, ranks: Mapping[int, int] | None = None) -> Json:
        reads, accumulates = op in ("index_select", "gather"), op.endswith(("add", "reduce"))
        dtype = self.pick(types or (FLOATS | {"i32": 4, "i64": 4} if accumulates else ANY_TYPE))
        shape = self.shape(dtype, ranks or {1: 14, 2: 56, 3: 22, 4: 8})
        rank, by_slice = len(shape), op.startswith("index")
        dim = self.pick({0: 3, rank - 1: 1} if by_slice else {0: 2, rank - 1: 3}) if self.chance(0.8) else self.randrange(rank)
        count = math.ceil(shape[dim] * (self.between(0.5, 32) if accumulates else self.between(0.1, 2 if reads else 1)))
        moved = replaced(shape, dim, count)
        # One index for a whole slice of elements is how graph libraries call `gather` and `scatter`.
        shared = not by_slice and dim < rank - 1 and self.chance(0.5)
        spread = self.pick({"uniform": 55, "skewed": 25, "sorted": 20 * (by_slice or shared or dim == rank - 1)})
        pattern = {"uniform": {}, "skewed": {"skew": self.choice((3, 8))}, "sorted": {"ramp": count}}[spread]
        index_type = self.pick({"i64": 70, "i32": 27, "u32": 3}) if shape[dim] <= 2**31 else "i64"
        listed = [count] if by_slice else replaced([1] * rank, dim, count) if shared else moved
        index = tensor(index_type, listed, (), modulo=shape[dim], **pattern)
        for other in range(rank if shared else 0):
            index = sliced(index, other, 0, moved[other], int(other == dim))
        x, spelled = self.view(dtype, shape, self.permutation(rank, 0.08), written=not reads)
        inputs = {"input": x, "index": index} | ({} if reads or op == "index_fill" else {"source": tensor(dtype, moved)})
        extras: dict[str, Json] = {"index_fill": {"value": 1}, "index_add": {"alpha": 1}}
        args, name = {"dim": dim} | extras.get(op, {}), op
        if op.endswith("reduce"):
            combine = self.pick({"amax": 4, "mean": 4, "amin": 1, "prod": 1, "sum": 0 if by_slice else 2})
            args |= {"reduce": combine, "include_self": self.chance(0.5)}
            inputs["source"]["pattern"]["unit"] = combine == "prod" and dtype in FLOATS
            name += f"-{combine}" + "-noself" * (not args["include_self"])
        name += f"-d{dim}-{spelled}-by-{count}-{spread}{pattern.get('skew', '')}-{index_type}" + "-expanded" * shared
        return case(f"fresh-index/{name}", op, args, **inputs)

    def copy(self, op: str) -> Json:
        dtype = self.pick(ANY_TYPE)
        shape = self.shape(dtype, {1: 8, 2: 32, 3: 25, 4: 28, 5: 5, 7: 2})
        targets = ({"c32": 1, "c64": 1} if dtype[0] == "c" else FLOATS) | {dtype: 0}
        args = {"dtype": self.pick(targets)} if self.chance(0.4) else {}
        x, spelled = self.view(dtype, shape, self.permutation(len(shape), 0.3 if args else 0.85))
        return case(f"fresh-copy/{'to-' + args['dtype'] if args else 'copy'}-{spelled}", op, args, input=x)

    def normalization(self, op: str) -> Json:
        dtype, forward = self.pick(FLOATS), op.removesuffix("_backward")
        if forward in ("group_norm", "batch_norm"):
            shape = self.filled(dtype, [self.length(CHANNELS), *[self.length(SIDES[2])] * 2])
            order = [0, 2, 3, 1] if self.chance(0.4) else [0, 1, 2, 3]
        else:
            shape = self.shape(dtype, {2: 60, 3: 25, 4: 15})
            order = self.permutation(len(shape), 0.08)
        x, spelled = self.view(dtype, shape, order)
        inputs, grad = {"input": x}, tensor(dtype, shape, order)
        args: Json = {}
        if "softmax" in op:
            args["dim"] = len(shape) - 1 if self.chance(0.75) else self.randrange(len(shape))
            spelled = f"d{args['dim']}-{spelled}"
        elif "entropy" in op:
            args |= {"reduction": "mean", "ignore_index": -100, "label_smoothing": self.pick({0.0: 4, 0.1: 1})}
            inputs["target"], grad = tensor("i64", shape[:1] + shape[2:], modulo=shape[1]), tensor(dtype, [])
            spelled = "smooth-" * bool(args["label_smoothing"]) + spelled
        elif "norm" in op:
            by_row = forward in ("layer_norm", "rms_norm")
            args |= {"eps": 1e-5} | ({"normalized": 1} if by_row else {"groups": math.gcd(shape[1], 32)})
            inputs |= dict.fromkeys(("weight", "bias")[: 1 if "rms" in op else 2], tensor(dtype, [shape[-1 if by_row else 1]]))
        elif MAPS[op] > 1:
            inputs["input1"] = tensor(dtype, shape, order)
        return case(f"fresh-normalize/{op}-{spelled}", op, args, **inputs, **({"grad": grad} if op != forward else {}))

    def lines(self, dtype: str) -> tuple[Json, int, str]:
        """A tensor, the dimension of its lines, and their part of the id."""
        if self.chance(0.45):
            shape, dim = self.filled(dtype, [self.length(LINE_LENGTHS)]), 1
        else:
            shape = self.shape(dtype, {1: 25, 2: 30, 3: 35, 4: 10})
            dim = len(shape) - 1 if self.chance(0.4) else self.randrange(len(shape))
        x, spelled = self.view(dtype, shape, self.permutation(len(shape), 0.08))
        return x, dim, f"d{dim}-{spelled}"

    def scan(self, op: str) -> Json:
        dtype = self.pick({"cumsum": ANY_TYPE | {"bool": 8, "i32": 8}, "cummax": REALS, "cummin": REALS}.get(op, FLOATS))
        x, dim, spelled = self.lines(dtype)
        x["pattern"] |= {"unit": True} if op == "cumprod" else {"bell": dtype in FLOATS}
        args: Json = {"dim": dim, "exclusive": op not in ("cummax", "cummin") and self.chance(0.1), "reverse": self.chance(0.1)}
        name = [op, *(flag for flag in ("exclusive", "reverse") if args[flag])]
        if op == "cumsum" and dtype in ("bool", "i32") and self.chance(0.4):
            args["dtype"] = "i32"
            name.append("to-i32")
        return case(f"fresh-scan/{joined([*name, spelled], '-')}", op, args, input=x)

    def sort(self, op: str) -> Json:
        dtype = self.pick(REALS)
        x, dim, spelled = self.lines(dtype)
        length = x["shape"][dim]
        usual = {"bell": True} if dtype in FLOATS else {"modulo": 1 << min(8 * ITEM_BYTES[dtype] - 1, self.choice((10, 20, 40)))}
        awkward = awkward_values(dtype, length) if x["strides"][dim] == 1 and x["offset"] == 0 else {}
        kind = self.choice(list(awkward)) if awkward and self.chance(0.3) else ""
        x["pattern"] |= awkward.get(kind, usual)
        args: Json = {"dim": dim}
        if op == "topk":
            counts = [k for k in TOP_COUNTS if 2 * k <= length] or [1]
            args |= {"k": self.length(counts), "largest": self.chance(0.8)}
            name = f"topk/k{args['k']}" + "-smallest" * (not args["largest"])
        else:
            args["descending"] = self.chance(0.5)
            name = f"sort/{op}" + "-descending" * args["descending"]
        return case(f"fresh-{name}-{spelled}{kind and '-'}{kind}", op, args, input=x)

    def segments(self, op: str) -> Json:
        dtype = self.pick(FLOATS | {"i32": 4, "i64": 2})
        shape = self.shape(dtype, {1: 25, 2: 60, 3: 15})
        dim = shape.index(max(shape))
        x, spelled = self.view(dtype, shape, self.permutation(len(shape), 0.08))
        count, skew = math.ceil(shape[dim] / self.between(2, 2000)), self.pick({1: 5, 3: 2, 8: 2, 64: 1})
        offset_type = self.pick({"i64": 70, "i32": 27, "u32": 3}) if shape[dim] < 2**31 else "i64"
        offsets = tensor(offset_type, [count + 1], modulo=shape[dim] + 1, ramp=count + 1, skew=skew)
        offsets["pattern"]["poke"] = [[0, 0], [count, shape[dim]]]
        args = {"dim": dim, "reduce": self.pick({"sum": 5, "mean": 3, "amax": 3, "amin": 1})}
        name = f"{args['reduce']}-d{dim}-{spelled}-into-{count}-{f'skewed{skew}' if skew > 1 else 'even'}-{offset_type}"
        return case(f"fresh-segments/{name}", op, args, input=x, offsets=offsets)

    def workload(self, op: str) -> Json:
        if op == LONG_TABLE:
            return self.indexing(self.choice(("index_add", "scatter_add")), {"f16": 2, "bf16": 2, "f32": 1}, {1: 1})
        if op in ORDERING:
            return (self.scan if op in SCANS else self.sort if op in SORTS else self.segments)(op)
        if op in NORMALIZING:
            return self.normalization(op)
        family = (
            self.pool if op in POOLS else self.reduction if op in REDUCTIONS else self.indexing if op in INDEXING else self.copy
        )
        return family(op)


def sized(op: str, seed: int, traffic: float) -> Json:
    """A workload with about this traffic, if its shape can be scaled to that."""
    trial = Draw(seed, traffic).workload(op)
    return Draw(seed, traffic * traffic / least_bytes(trial)).workload(op)


def fresh_workloads(seed: int, count: int, low: float, high: float, operations: Mapping[str, int] = OPERATIONS) -> list[Json]:
    """Workloads that move `low` to `high` bytes, the smaller more often. Any 100 in a row have all `operations`."""
    rng = random.Random(seed)
    deck = [op for op, weight in operations.items() for _ in range(weight)]
    rng.shuffle(deck)
    drawn: dict[str, Json] = {}
    for op, _ in zip(cycle(deck), range(count)):
        for _ in range(1000):
            traffic = math.exp(rng.triangular(math.log(low), math.log(high), math.log(low)))
            workload = sized(op, rng.getrandbits(64), traffic)
            stored, moved = stored_bytes(workload), least_bytes(workload)
            if low <= moved <= high and stored <= STORAGE_OVER_TRAFFIC * moved and workload["id"] not in drawn:
                drawn[workload["id"]] = workload
                break
        else:
            raise ValueError(f"found no {op} that moves {low:g} to {high:g} bytes; widen the range")
    return list(drawn.values())
