"""The least traffic that a workload needs: each input read once and each output written once."""

import math

from cases import ITEM_BYTES, Json, elements, pooled_shape

SECTOR = 32
INDEX_BYTES = ITEM_BYTES["i64"]


def dense_bytes(view: Json) -> int:
    return elements(view) * ITEM_BYTES[view["dtype"]]


def read_bytes(view: Json) -> int:
    """A broadcast element counts once; a gap is saved only in whole sectors."""
    item = ITEM_BYTES[view["dtype"]]
    run, runs = item, 1
    for step, size in sorted((abs(stride) * item, size) for stride, size in zip(view["strides"], view["shape"], strict=True)):
        if step == 0 or (runs == 1 and step - run < SECTOR):
            run += step * (size - 1)
        else:
            runs *= size
    return run if runs == 1 else runs * math.ceil(run / SECTOR) * SECTOR


def index_bytes(op: str, dim: int, inputs: Json) -> int:
    """Uniform indices touch whole sectors, and some of them more than once."""
    x, index, by_slice = inputs["input"], inputs["index"], op.startswith("index")
    item, size = ITEM_BYTES[x["dtype"]], x["shape"][dim]
    moved: int = elements(index) * item * (elements(x) // size if by_slice else 1)
    run = item * (max(abs(x["strides"][dim]), 1) if by_slice else 1)
    reachable = read_bytes(x) * index["pattern"]["modulo"] / size
    touched: int = round(reachable * -math.expm1(-moved / run * max(run, SECTOR) / reachable))
    reads = op in ("index_select", "gather")
    overwrites = op in ("index_fill", "index_copy", "scatter") and run >= SECTOR
    return read_bytes(index) + moved * (op != "index_fill") + touched * (1 if reads or overwrites else 2)


def backward_bytes(op: str, x: Json, grad: Json) -> int:
    """Max pools read their indices and Lp pools their input; averages need only its shape."""
    saved = INDEX_BYTES * elements(grad) if "max" in op else read_bytes(x) if op.startswith("lp") else 0
    return read_bytes(grad) + saved + dense_bytes(x)


def reduced_item_bytes(op: str, dtype: str) -> int:
    """What a reduction writes for each output position."""
    item, is_complex = ITEM_BYTES[dtype], dtype.startswith("c")
    is_integer = not is_complex and "f" not in dtype
    real = item // 2 if is_complex else item
    if is_integer and op in ("sum", "nansum", "prod"):
        return ITEM_BYTES["i64"]
    return {
        "argmax": INDEX_BYTES, "argmin": INDEX_BYTES, "count_nonzero": INDEX_BYTES, "any": 1, "all": 1,
        "max": item + INDEX_BYTES, "min": item + INDEX_BYTES, "aminmax": 2 * item,
        "var": real, "std": real, "norm": real, "var_mean": real + item,
        "logsumexp": ITEM_BYTES["f32"] if is_integer else item,
    }.get(op, item)  # fmt: skip


def written_bytes(op: str, args: Json, x: Json) -> int:
    shape, dtype = x["shape"], args.get("dtype") or x["dtype"]
    if op == "contiguous":
        return elements(x) * ITEM_BYTES[dtype]
    if "pool" in op:
        with_indices: bool = args.get("indices", op == "fractional_max_pool")
        return math.prod(pooled_shape(shape, args)) * (ITEM_BYTES[dtype] + INDEX_BYTES * with_indices)
    dims = args.get("dims", args.get("dim"))
    reduced = range(len(shape)) if dims is None else [dims] if isinstance(dims, int) else dims
    outputs: int = elements(x) // math.prod(shape[dim] for dim in reduced)
    return outputs * (ITEM_BYTES[dtype] if args.get("dtype") else reduced_item_bytes(op, dtype))


def least_bytes(case: Json) -> int:
    op, args, inputs = case["op"], case["args"], case["inputs"]
    if "index" in inputs:
        return index_bytes(op, args["dim"], inputs)
    if "grad" in inputs:
        return backward_bytes(op, inputs["input"], inputs["grad"])
    return sum(map(read_bytes, inputs.values())) + written_bytes(op, args, inputs["input"])
