"""A workload as a PyTorch call, eager or through torch.compile."""

from collections.abc import Callable
from typing import Any

import torch
import torch._functorch.config
import torch.nn.functional as F

from cases import MAPS, SCANS, SORTS, Json, normalizes

aten = torch.ops.aten
# A backward pass is run many times, so it must not free what was saved.
torch._functorch.config.donated_buffer = False
DTYPES = {
    "bool": torch.bool, "u8": torch.uint8, "i8": torch.int8, "i32": torch.int32, "u32": torch.uint32, "i64": torch.int64,
    "f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "f64": torch.float64,
    "c32": torch.complex32, "c64": torch.complex64,
}  # fmt: skip
Tensors = dict[str, torch.Tensor]
Prepared = tuple[Callable[..., Any], tuple[torch.Tensor, ...]]


def views(case: Json, storages: Tensors) -> Tensors:
    """PyTorch itself refuses negative strides."""
    return {role: storages[role].as_strided(x["shape"], x["strides"], x["offset"]) for role, x in case["inputs"].items()}


def planar(args: Json, tensors: Tensors) -> tuple[Json, Tensors]:
    """A 1-D pool as a 2-D one, which is how PyTorch runs it."""
    if tensors["input"].dim() > 3:
        return args, tensors
    neutral = {"kernel": 1, "stride": 1, "dilation": 1, "output_size": 1, "padding": [0, 0]}
    widened = {name: [value, *args[name]] for name, value in neutral.items() if name in args}
    return args | widened, {role: x.unsqueeze(2) for role, x in tensors.items()}


def window(op: str, args: Json) -> list[Any]:
    """What follows the input in a call of a pool."""
    if "stride" not in args:
        return [args[name] for name in ("kernel", "output_size") if name in args]
    if any(before != after for before, after in args["padding"]):
        raise NotImplementedError("no asymmetric padding")
    sliding = [args["kernel"], args["stride"], [before for before, _ in args["padding"]]]
    if op == "max_pool":
        return [*sliding, args["dilation"], args["ceil_mode"]]
    if max(args["dilation"]) > 1 or (op == "lp_pool" and any(sliding[2])):
        raise NotImplementedError("no such window")
    if op == "lp_pool":
        return [args["p"], *sliding[:2], args["ceil_mode"]]
    return [*sliding, args["ceil_mode"], args["count_include_pad"], args.get("divisor")]


def pool(op: str, args: Json, tensors: Tensors) -> Prepared:
    x, grad, name = tensors["input"], tensors.get("grad"), f"{op}{tensors['input'].dim() - 2}d"
    geometry, function = window(op, args), getattr(F, name)
    if op == "max_unpool":  # The functional form wants the window too, only to check the size.
        unused = [[1] * 3, [0] * 3] if x.dim() == 5 else []
        return lambda x, i: getattr(aten, name)(x, i, *geometry, *unused), (x, tensors["indices"])
    options: Json = {"return_indices": args.get("indices", True)} if "max" in op else {}
    options |= {"_random_samples": tensors["samples"].to(x.dtype)} if "samples" in tensors else {}

    def forward(x: torch.Tensor) -> Any:  # noqa: ANN401
        return function(x.abs() if args.get("p", 0) % 2 else x, *geometry, **options)

    if grad is None:
        return forward, (x,)
    if op == "lp_pool":  # It is composed of other operations, and so is its gradient.
        y = forward(x.requires_grad_())
        return lambda g: torch.autograd.grad(y, x, g, retain_graph=True), (grad,)
    kernel = {"max_pool": f"{name}_with_indices", "adaptive_avg_pool": f"_{name}"}.get(op, name)
    backward, settings = getattr(aten, f"{kernel}_backward"), [] if "adaptive" in op else geometry
    return lambda g, x, *i: backward(g, x, *settings, *i), (grad, x, *(forward(x)[1:] if "max" in op else ()))


def by_index(op: str, args: Json, tensors: Tensors) -> Prepared:
    x, index, *source = tensors.values()
    if index.dtype == torch.uint32 or op in ("index_fill", "index_copy"):  # It takes no other indices for these.
        index = index[tuple(slice(None if stride else 1) for stride in index.stride())].long().expand(index.shape)
    method = getattr(torch.Tensor, op + "_" * (op not in ("index_select", "gather")))
    last = [args[name] for name in ("value", "reduce") if name in args]
    options = {name: args[name] for name in ("alpha", "include_self") if name in args}
    return lambda x, *rest: method(x, args["dim"], *rest, *last, **options), (x, index, *source)


def reduction(op: str, args: Json, x: torch.Tensor) -> Prepared:
    dim = args.get("dims", args.get("dim"))
    if op in ("prod", "aminmax") and dim:
        (dim,) = dim
    options = {"dim": list(range(x.dim()))} if dim is None and op == "logsumexp" else {} if dim is None else {"dim": dim}
    options |= {"correction": args["correction"]} if "correction" in args else {}
    options |= {"ord": float(args["p"])} if "p" in args else {}
    options |= {"dtype": DTYPES[args["dtype"]]} if args.get("dtype") else {}
    function = torch.linalg.vector_norm if op == "norm" else getattr(torch, op)
    return lambda x: function(x, **options), (x,)


def scan(op: str, args: Json, x: torch.Tensor) -> Prepared:
    if args.get("exclusive") or args.get("reverse"):
        raise NotImplementedError("no exclusive or reversed scan")
    options = {"dtype": DTYPES[args["dtype"]]} if args.get("dtype") else {}
    function = getattr(torch, op)
    return lambda x: function(x, args["dim"], **options), (x,)


def sort(op: str, args: Json, x: torch.Tensor) -> Prepared:
    if op == "topk":
        return lambda x: x.topk(args["k"], args["dim"], args["largest"]), (x,)
    function = getattr(torch, op)
    return lambda x: function(x, dim=args["dim"], descending=args["descending"], stable=True), (x,)


def segments(args: Json, x: torch.Tensor, offsets: torch.Tensor) -> Prepared:
    """It wants offsets for each position of the earlier dimensions. Checking them would wait for the device."""
    offsets = offsets.long() if offsets.dtype == torch.uint32 else offsets
    offsets = offsets.expand(*x.shape[: args["dim"]], -1).contiguous()
    reduce = args["reduce"].removeprefix("a")
    return lambda x, offsets: torch.segment_reduce(x, reduce, offsets=offsets, axis=args["dim"], unsafe=True), (x, offsets)


def line_function(op: str, args: Json) -> Callable[..., Any]:
    """A map or a normalisation, as a function of the workload's inputs in their order."""
    functions: dict[str, Callable[..., Any]] = {
        "add": torch.add,
        "gelu": F.gelu,
        "swiglu": lambda a, b: F.silu(a) * b,
        "softmax": lambda x: x.softmax(args["dim"]),
        "log_softmax": lambda x: x.log_softmax(args["dim"]),
        "softmax_backward": lambda y, grad: aten._softmax_backward_data(grad, y, args["dim"], y.dtype),
        "log_softmax_backward": lambda y, grad: aten._log_softmax_backward_data(grad, y, args["dim"], y.dtype),
        "cross_entropy": lambda x, target: F.cross_entropy(x, target, label_smoothing=args["label_smoothing"]),
        "layer_norm": lambda x, weight, bias: F.layer_norm(x, x.shape[-1:], weight, bias, args["eps"]),
        "rms_norm": lambda x, weight: F.rms_norm(x, x.shape[-1:], weight, args["eps"]),
        "group_norm": lambda x, weight, bias: F.group_norm(x, args["groups"], weight, bias, args["eps"]),
        "batch_norm": lambda x, weight, bias: F.batch_norm(x, None, None, weight, bias, True, 0.0, args["eps"]),
    }
    return functions[op]


def by_autograd(case: Json) -> bool:
    return "grad" in case["inputs"] and normalizes(case["op"]) and "softmax" not in case["op"]


def differentiated(case: Json, storages: Tensors, transform: Callable[[Any], Any]) -> Callable[[], object]:
    """The backward pass of the forward function that `transform` gives, which has run once."""
    *inputs, grad = views(case, storages).values()
    inputs = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
    y = transform(line_function(case["op"].removesuffix("_backward"), case["args"]))(*inputs)
    wanted = [x for x in inputs if x.requires_grad]
    return lambda: torch.autograd.grad(y, wanted, grad, retain_graph=True)


def prepare(case: Json, storages: Tensors) -> Prepared:
    op, args, tensors = case["op"], case["args"], views(case, storages)
    if "pool" in op:
        return pool(op.removesuffix("_backward"), *planar(args, tensors))
    if op in MAPS or normalizes(op):
        return line_function(op, args), tuple(tensors.values())
    if "index" in tensors:
        return by_index(op, args, tensors)
    if op in SCANS or op in SORTS:
        return (scan if op in SCANS else sort)(op, args, tensors["input"])
    if op == "segment_reduce":
        return segments(args, tensors["input"], tensors["offsets"])
    if op == "contiguous":
        dtype = DTYPES[args.get("dtype") or case["inputs"]["input"]["dtype"]]
        return lambda x: x.to(dtype, memory_format=torch.contiguous_format, copy=True), (tensors["input"],)
    return reduction(op, args, tensors["input"])


def eager(case: Json, storages: Tensors) -> Callable[[], object]:
    if by_autograd(case):
        return differentiated(case, storages, lambda function: function)
    function, operands = prepare(case, storages)
    return lambda: function(*operands)


def compiled(case: Json, storages: Tensors) -> Callable[[], object]:
    torch.compiler.reset()
    if by_autograd(case):
        return differentiated(case, storages, lambda function: torch.compile(function, dynamic=False))
    function, operands = prepare(case, storages)
    function = torch.compile(function, dynamic=False)
    return lambda: function(*operands)
