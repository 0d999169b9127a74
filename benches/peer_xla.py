"""A workload as a function compiled by XLA, through JAX.

JAX arrays are dense and row-major. So the function names its axes in the order in which the input is stored, and a view
is sliced from its storage inside the function, where XLA can fuse that.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import torch

from cases import MAPS, SCANS, SORTS, Json, normalizes, output_shape, reach, reduced_dims
from peer_torch import by_autograd

jax.config.update("jax_enable_x64", True)
VERSION = f"JAX {jax.__version__}"
wait = jax.block_until_ready
Function = Callable[..., Any]
DTYPES = {
    "bool": "bool", "u8": "uint8", "i8": "int8", "i32": "int32", "u32": "uint32", "i64": "int64",
    "f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64", "c64": "complex64",
}  # fmt: skip
REDUCTIONS: dict[str, Function] = {
    "amax": jnp.max, "amin": jnp.min, "logsumexp": jax.nn.logsumexp,
    "aminmax": lambda x, axis: (x.min(axis), x.max(axis)),
    "max": lambda x, axis: (x.max(axis), x.argmax(axis)),
    "min": lambda x, axis: (x.min(axis), x.argmin(axis)),
    "var_mean": lambda x, axis, **options: (x.var(axis, **options), x.mean(axis)),
    "norm": lambda x, axis, ord: jnp.linalg.vector_norm(widened(x), axis=axis, ord=ord).astype(x.real.dtype),
}  # fmt: skip


def widened(x: jax.Array) -> jax.Array:
    return x.astype(jnp.promote_types(x.dtype, "float32"))


def stored_order(view: Json) -> list[int]:
    """The dimensions from the outermost in. One that takes no room stays behind the one before it."""
    distances = [math.inf]
    for size, stride in zip(view["shape"], view["strides"], strict=True):
        distances.append(abs(stride) if size > 1 and stride else distances[-1])
    return sorted(range(len(view["shape"])), key=lambda dim: -distances[dim + 1])


def parent_shape(view: Json) -> list[int]:
    """A dense array that holds the view in its corner. It has a last dimension more, for steps in the innermost."""
    order = stored_order(view)
    steps = {dim: abs(view["strides"][dim]) for dim in order if view["shape"][dim] > 1 and view["strides"][dim]}
    spans = [max((step * view["shape"][dim] for dim, step in steps.items()), default=1), *steps.values(), 1]
    if any(outer % inner for outer, inner in pairwise(spans)):
        raise NotImplementedError("not a slice of a dense array")
    *sizes, last = (outer // inner for outer, inner in pairwise(spans))
    return [dict(zip(steps, sizes, strict=True)).get(dim, 1) for dim in order] + [last] * (last > 1)


def unpacked(parent: jax.Array, view: Json, order: list[int]) -> jax.Array:
    """The view, with its dimensions in `order` if it has as many."""
    own = stored_order(view)
    x = parent[(*(slice(view["shape"][dim]) for dim in own), *[0] * (parent.ndim - len(own)))]
    x = jnp.flip(x, [axis for axis, dim in enumerate(own) if view["strides"][dim] < 0])
    x = jnp.broadcast_to(x, [view["shape"][dim] for dim in own])
    return x.transpose([own.index(dim) for dim in order]) if len(order) == len(own) else x


def pool(case: Json, order: list[int]) -> Function:
    op, args, shape = case["op"], case["args"], case["inputs"]["input"]["shape"]
    if "fractional" in op or op == "max_unpool" or (args.get("indices") and "grad" not in case["inputs"]):
        raise NotImplementedError("no equal operation")
    if "adaptive" in op:
        if max(args["output_size"]) == 1:
            axes = tuple(order.index(dim) for dim in range(2, len(order)))
            return lambda x: (jnp.max if "max" in op else jnp.mean)(x, axes, keepdims=True)
        kernel, rest = zip(*map(divmod, shape[2:], args["output_size"]), strict=True)
        if any(rest):
            raise NotImplementedError("no windows of unequal size")
        args = {"kernel": kernel, "stride": kernel, "dilation": [1] * len(kernel), "padding": [(0, 0)] * len(kernel)}
    pooled = output_shape(case | {"inputs": {"input": case["inputs"]["input"]}})
    sizes = zip(shape[2:], pooled[2:], *(args[name] for name in ("kernel", "stride", "dilation", "padding")), strict=True)
    # `ceil_mode` is more padding at the end.
    padding = [(low, max(high, (m - 1) * s + d * (k - 1) + 1 - n - low)) for n, m, k, s, d, (low, high) in sizes]
    ragged = padding != [tuple(pair) for pair in args["padding"]]

    def stored(values: list[Any], batch: object) -> list[Any]:
        return [[batch, batch, *values][dim] for dim in order]

    def over(x: jax.Array, start: object, combine: Function) -> jax.Array:
        window, stride, dilation = (stored(args[name], 1) for name in ("kernel", "stride", "dilation"))
        return jax.lax.reduce_window(x, start, combine, window, stride, stored(padding, (0, 0)), window_dilation=dilation)

    def lowest(x: jax.Array) -> object:
        return x.dtype.type(jnp.iinfo(x.dtype).min if jnp.issubdtype(x.dtype, jnp.integer) else -jnp.inf)

    def average(x: jax.Array) -> jax.Array:
        taps = args.get("divisor") or math.prod(args["kernel"])
        if not args.get("divisor") and (ragged or not args.get("count_include_pad", True)):
            if args["count_include_pad"] and any(map(any, args["padding"])):
                raise NotImplementedError("no divisor that counts part of the padding")
            taps = over(widened(jnp.ones(stored(shape[2:], 1), x.dtype)), 0.0, jax.lax.add)
        return (over(widened(x), 0.0, jax.lax.add) / taps).astype(x.dtype)

    if "max" in op:
        return lambda x: over(x, lowest(x), jax.lax.max)
    if "p" in args:
        return lambda x: (over(abs(widened(x)) ** args["p"], 0.0, jax.lax.add) ** (1 / args["p"])).astype(x.dtype)
    return average


def by_index(case: Json, order: list[int]) -> Function:
    op, args, view = case["op"], case["args"], case["inputs"]["index"]
    axis, combine = order.index(args["dim"]), args.get("reduce", "sum" if op.endswith("add") else "set")
    listed = op.startswith("index") or not any(stride for dim, stride in enumerate(view["strides"]) if dim != args["dim"])

    def apply(x: jax.Array, index: jax.Array, source: jax.Array | None = None) -> jax.Array:
        if listed and index.ndim > 1:
            index = index[tuple(slice(None) if other == axis else 0 for other in range(x.ndim))]
        if op in ("index_select", "gather"):
            return (jnp.take if listed else jnp.take_along_axis)(x, index, axis, mode="clip")
        grid = [slice(None)] * x.ndim if listed else jnp.indices(index.shape, index.dtype, sparse=True)
        places = (*grid[:axis], index, *grid[axis + 1 :])
        if not args.get("include_self", True):
            x = x.at[places].set({"prod": 1, "sum": 0, "mean": 0}.get(combine, source))
        method = {"sum": "add", "mean": "add", "prod": "multiply", "amax": "max", "amin": "min"}.get(combine, combine)
        x = getattr(x.at[places], method)(args["value"] if source is None else source * args.get("alpha", True))
        if combine != "mean":
            return x
        counted = [size if other == axis or not listed else 1 for other, size in enumerate(x.shape)]
        counts = jnp.full(counted, args["include_self"], "int32").at[places].add(1).clip(1)
        return (x // counts if jnp.issubdtype(x.dtype, jnp.integer) else x / counts).astype(x.dtype)

    return apply


def norm(op: str, args: Json, order: list[int]) -> Function:
    at = order.index(len(order) - 1 if "normalized" in args else 1)

    def apply(x: jax.Array, weight: jax.Array, bias: jax.Array | None = None) -> jax.Array:
        shape, axes = x.shape, [at] if "normalized" in args else [axis for axis in range(x.ndim) if axis != at]
        if op == "group_norm":
            x = x.reshape(*shape[:at], args["groups"], -1, *shape[at + 1 :])
            batch = order.index(0) + (order.index(0) > at)
            axes = [axis for axis in range(x.ndim) if axis not in (batch, at)]
        x = x if op == "rms_norm" else x - x.mean(axes, keepdims=True)
        x = (x * jax.lax.rsqrt(jnp.square(x).mean(axes, keepdims=True) + args["eps"])).reshape(shape)
        beside = [-1 if axis == at else 1 for axis in range(x.ndim)]
        return x * weight.reshape(beside) + (0 if bias is None else bias.reshape(beside))

    return apply


def line_function(op: str, args: Json, order: list[int]) -> Function:
    """A map or a normalisation, which computes in f32 as PyTorch does."""
    axis = order.index(args.get("dim", 1) % len(order))

    def loss(x: jax.Array, target: jax.Array) -> jax.Array:
        x, smoothing = x.transpose([order.index(dim) for dim in range(len(order))]), args["label_smoothing"]
        chosen = jnp.take_along_axis(x, jnp.expand_dims(target, 1), 1, mode="clip")[:, 0]
        return (jax.nn.logsumexp(x, 1) - (chosen + smoothing * (x.mean(1) - chosen) if smoothing else chosen)).mean()

    functions: dict[str, Function] = {
        "add": jnp.add,
        "gelu": lambda x: jax.nn.gelu(x, approximate=False),
        "swiglu": lambda a, b: jax.nn.silu(a) * b,
        "softmax": lambda x: jax.nn.softmax(x, axis),
        "log_softmax": lambda x: jax.nn.log_softmax(x, axis),
        "softmax_backward": lambda y, grad: y * (grad - (grad * y).sum(axis, keepdims=True)),
        "log_softmax_backward": lambda y, grad: grad - jnp.exp(y) * grad.sum(axis, keepdims=True),
        "cross_entropy": loss,
    }
    function = functions.get(op) or norm(op, args, order)
    return lambda *xs: function(*(x if x.dtype == "int64" else widened(x) for x in xs)).astype(xs[0].dtype)


def scan(op: str, args: Json, axis: int) -> Function:
    """It computes in f32 or i64, as PyTorch does."""
    if op in ("cummax", "cummin") or args.get("exclusive"):
        raise NotImplementedError("no equal operation")
    function = {"cumsum": jax.lax.cumsum, "cumprod": jax.lax.cumprod, "logcumsumexp": jax.lax.cumlogsumexp}[op]

    def apply(x: jax.Array) -> jax.Array:
        if jnp.issubdtype(x.dtype, jnp.inexact):
            return function(widened(x), axis, args.get("reverse", False)).astype(x.dtype)
        return function(x.astype(DTYPES[args.get("dtype") or "i64"]), axis, args.get("reverse", False))

    return apply


def sort(op: str, args: Json, axis: int) -> Function:
    """It has one direction of each, and is timed in that."""
    if op == "topk":
        return lambda x: [jnp.moveaxis(y, -1, axis) for y in jax.lax.top_k(jnp.moveaxis(x, axis, -1), args["k"])]
    wanted = slice(None) if op == "sort" else 1
    return lambda x: jax.lax.sort((x, jax.lax.broadcasted_iota("int32", x.shape, axis)), axis, is_stable=True)[wanted]


def segments(combine: str, axis: int) -> Function:
    """It takes the segment of each slice instead of offsets."""
    function = {"amax": jax.ops.segment_max, "amin": jax.ops.segment_min}.get(combine, jax.ops.segment_sum)

    def apply(x: jax.Array, offsets: jax.Array) -> jax.Array:
        slices, sizes = jnp.moveaxis(x, axis, 0), jnp.diff(offsets).astype("int64")
        owners = jnp.repeat(jnp.arange(len(sizes)), sizes, total_repeat_length=len(slices))
        y = function(slices, owners, len(sizes), indices_are_sorted=True)
        y = y / sizes.clip(1).reshape(-1, *[1] * (x.ndim - 1)) if combine == "mean" else y
        return jnp.moveaxis(y, 0, axis).astype(x.dtype)

    return apply


def gradients(forward: Function, count: int) -> Function:
    """The gradients of the first `count` inputs. That of the output follows all of them."""
    return lambda *xs: jax.vjp(lambda *first: forward(*first, *xs[count:-1]), *xs[:count])[1](xs[-1])


def operation(case: Json, order: list[int]) -> Function:
    op, args, inputs = case["op"], case["args"], case["inputs"]
    if "pool" in op:
        forward = pool(case, order)
        return (lambda x, grad: jax.vjp(forward, x)[1](grad)[0]) if "grad" in inputs else forward
    if by_autograd(case):
        forward = line_function(op.removesuffix("_backward"), args, order)
        return gradients(forward, 1 if "entropy" in op else len(inputs) - 1)
    if op in MAPS or normalizes(op):
        return line_function(op, args, order)
    if "index" in inputs:
        return by_index(case, order)
    if op in SCANS or op in SORTS:
        return (scan if op in SCANS else sort)(op, args, order.index(args["dim"] % len(order)))
    if op == "segment_reduce":
        return segments(args["reduce"], order.index(args["dim"]))
    if op == "contiguous":
        logical = [order.index(dim) for dim in range(len(order))]
        return lambda x: jnp.array(x.transpose(logical), DTYPES[args.get("dtype") or inputs["input"]["dtype"]])
    axes = tuple(order.index(dim) for dim in reduced_dims(args, len(order)))
    options = {"ddof": args["correction"]} if "correction" in args else {"ord": float(args["p"])} if "p" in args else {}
    options |= {"dtype": DTYPES[args["dtype"]]} if args.get("dtype") else {}
    function = REDUCTIONS.get(op) or getattr(jnp, op)
    if "dim" in args and args["dim"] is None:  # The position counts in row-major order.
        return lambda x: function(x.transpose([order.index(dim) for dim in range(len(order))]))
    return lambda x: function(x, axis=axes[0] if "dim" in args else axes, **options)


def compiled(case: Json) -> Callable[[dict[str, torch.Tensor]], Callable[[], object]]:
    """Compiles without data, so that threads can do so side by side."""
    views, order = case["inputs"].values(), stored_order(case["inputs"]["input"])
    function, shapes = operation(case, order), list(map(parent_shape, views))
    in_place = "index" in case["inputs"] and case["op"] not in ("index_select", "gather")
    if in_place and shapes[0] != [case["inputs"]["input"]["shape"][dim] for dim in order]:
        raise NotImplementedError("no writing through a view")

    def whole(*parents: jax.Array) -> object:
        return function(*(unpacked(parent, view, order) for parent, view in zip(parents, views, strict=True)))

    specs = [jax.ShapeDtypeStruct(shape, DTYPES[view["dtype"]]) for shape, view in zip(shapes, views, strict=True)]
    program = jax.jit(whole, donate_argnums=[0] * in_place).lower(*specs).compile()

    def bind(storages: dict[str, torch.Tensor]) -> Callable[[], object]:
        arrays = []
        for storage, view, shape in zip(storages.values(), views, shapes, strict=True):
            parent, start = storage.new_empty(math.prod(shape)), reach(view)[0]
            parent[: len(storage) - start] = storage[start : start + len(parent)]
            arrays.append(jnp.from_dlpack(parent.view(shape)))
        arrays[0] = arrays[0].copy() if in_place else arrays[0]

        def update() -> object:
            arrays[0] = program(*arrays)
            return arrays[0]

        return update if in_place else lambda: program(*arrays)

    return bind
