"""A workload as a function compiled by XLA, through JAX."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import torch

from cases import Json

jax.config.update("jax_enable_x64", True)
wait = jax.block_until_ready
REDUCTIONS: dict[str, Callable[..., Any]] = {
    "sum": jnp.sum, "nansum": jnp.nansum, "mean": jnp.mean, "nanmean": jnp.nanmean, "prod": jnp.prod, "amax": jnp.max,
    "argmax": jnp.argmax, "argmin": jnp.argmin, "any": jnp.any, "count_nonzero": jnp.count_nonzero,
    "std": jnp.std, "var": jnp.var, "logsumexp": jax.nn.logsumexp,
    "aminmax": lambda x, axis: (x.min(axis), x.max(axis)),
    "var_mean": lambda x, axis: (x.var(axis), x.mean(axis)),
    "norm": lambda x, axis: jnp.sqrt(jnp.square(x.astype("float32")).sum(axis)).astype(x.dtype),
}  # fmt: skip


def pool(op: str, args: Json, order: list[int]) -> Callable[..., Any]:
    if "output_size" in args:
        if max(args["output_size"]) > 1:
            raise NotImplementedError("no adaptive pooling")
        axes = tuple(order.index(dim) for dim in range(2, len(order)))
        return lambda x: (jnp.max if "max" in op else jnp.mean)(x, axes, keepdims=True)

    def physical(name: str, batch: object) -> list[Any]:
        values = [batch, batch, *args[name]]
        return [values[dim] for dim in order]

    def over(x: jax.Array, start: float, combine: Callable[..., Any]) -> jax.Array:
        padding = [tuple(pair) for pair in physical("padding", (0, 0))]
        window, stride, dilation = (physical(name, 1) for name in ("kernel", "stride", "dilation"))
        return jax.lax.reduce_window(x, start, combine, window, stride, padding, window_dilation=dilation)

    if "max" in op:
        return lambda x: over(x, -jnp.inf, jax.lax.max)
    return lambda x: (over(x.astype("float32"), 0.0, jax.lax.add) / math.prod(args["kernel"])).astype(x.dtype)


def by_index(op: str, args: Json, x: jax.Array, *rest: jax.Array) -> Callable[[], object]:
    dim = args["dim"]
    if op in ("index_select", "gather"):
        take = jnp.take if op == "index_select" else jnp.take_along_axis
        read = jax.jit(lambda x, index: take(x, index, dim, mode="clip"))
        return lambda: read(x, *rest)
    if dim != 0 or (op.startswith("scatter") and x.ndim > 1):
        raise NotImplementedError("not timed")
    method = {"index_fill": "set", "index_add": "add", "amax": "max"}[args.get("reduce", op)]
    value = args.get("value")
    write = jax.jit(lambda x, index, source=value: getattr(x.at[index], method)(source), donate_argnums=0)
    current = [x.copy()]

    def in_place() -> jax.Array:
        current[0] = write(current[0], *rest)
        return current[0]

    return in_place


def call(case: Json, tensors: dict[str, torch.Tensor]) -> Callable[[], object]:
    op, args, x = case["op"], case["args"], tensors["input"]
    if x.is_complex() or (args.get("indices") and "grad" not in tensors):
        raise NotImplementedError("no equal operation")
    if "index" in tensors:
        return by_index(op, args, *map(jnp.from_dlpack, tensors.values()))
    order = sorted(range(x.dim()), key=lambda dim: -x.stride(dim))  # JAX arrays are dense: name the axes as stored.
    arrays = [jnp.from_dlpack(tensor.permute(order)) for tensor in tensors.values()]
    function: Callable[..., Any]
    if "pool" in op:
        forward = pool(op, args, order)
        function = (lambda x, grad: jax.vjp(forward, x)[1](grad)) if "grad" in tensors else forward
    elif op in REDUCTIONS:
        dims = args.get("dims", args.get("dim"))
        axis = dims if dims is None else order.index(dims) if isinstance(dims, int) else tuple(map(order.index, dims))
        function = functools.partial(REDUCTIONS[op], axis=axis)
    else:
        raise NotImplementedError("not timed")
    compiled = jax.jit(function)
    return lambda: compiled(*arrays)
