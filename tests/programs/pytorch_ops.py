"""Each op as a PyTorch user would spell it. Nothing here works around a difference: see pytorch_differences.py."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

Attrs = dict[str, Any]
Op = Callable[..., Tensor | tuple[Tensor, ...]]  # takes the attributes, then the inputs


@dataclass(frozen=True)
class Call:
    op: str
    attrs: Attrs
    inputs: list[Tensor | None]
    spelling: Op


def dtype_in(attrs: Attrs) -> torch.dtype | None:
    return getattr(torch, attrs["dtype"]) if "dtype" in attrs else None


def axes_in(attrs: Attrs, x: Tensor) -> list[int]:
    return [axis % x.dim() for axis in attrs.get("axes", range(x.dim()))]


def merged(attrs: Attrs, x: Tensor, reduce: Callable[[Tensor], Tensor]) -> Tensor:
    """A reduction over several axes, from one over the last."""
    axes = sorted(axes_in(attrs, x))
    kept = [axis for axis in range(x.dim()) if axis not in axes]
    count = math.prod(x.shape[axis] for axis in axes)
    y = reduce(x.permute(kept + axes).reshape([x.shape[axis] for axis in kept] + [count]))
    return y.reshape([1 if axis in axes else size for axis, size in enumerate(x.shape)]) if attrs["keepdims"] else y


def reduction(f: Callable[..., Tensor], **names: str) -> Op:
    def op(a: Attrs, x: Tensor) -> Tensor:
        extra = {theirs: dtype_in(a) if ours == "dtype" else a[ours] for theirs, ours in names.items()}
        return f(x, dim=axes_in(a, x), keepdim=a["keepdims"], **extra)

    return op


def extreme(shared: Callable[..., Tensor], first: Callable[..., Any]) -> Op:
    def op(a: Attrs, x: Tensor) -> Tensor:
        if a["ties"] in ("first", "last"):
            return merged(a, x, lambda rows: first(rows if a["ties"] == "first" else rows.flip(-1), -1).values)
        return reduction(shared)(a, x)

    return op


def extreme_of_pair(f: Callable[[Tensor, Tensor], Tensor]) -> Op:
    def op(a: Attrs, x: Tensor, y: Tensor) -> Tensor:
        if "axis" in a:
            y = y.reshape(list(y.shape) + [1] * (x.dim() - 1 - a["axis"] % x.dim()))
        return f(x, y)

    return op


def limit(dtype: torch.dtype, upper: bool) -> float:
    if dtype == torch.bool:
        return upper
    if dtype.is_floating_point:
        return math.inf if upper else -math.inf
    return torch.iinfo(dtype).max if upper else torch.iinfo(dtype).min


def scan(f: Callable[[Attrs, Tensor], Tensor], identity: Callable[[torch.dtype], float]) -> Op:
    """`f` scans the last axis; PyTorch has neither `exclusive` nor `reverse`."""

    def op(a: Attrs, x: Tensor) -> Tensor:
        x = x.movedim(a["axis"], -1)
        x = x.flip(-1) if a["reverse"] else x
        if a["exclusive"] and x.shape[-1] > 0:
            rest = f(a, x[..., :-1])
            y = torch.cat([rest.new_full([*x.shape[:-1], 1], identity(rest.dtype)), rest], -1)
        else:
            y = f(a, x)
        return (y.flip(-1) if a["reverse"] else y).movedim(-1, a["axis"])

    return op


def sliced(a: Attrs, x: Tensor) -> Tensor:
    return x[(slice(None),) * (a["axis"] % x.dim()) + (slice(a.get("start"), a.get("stop"), a["step"]),)]


def take(a: Attrs, x: Tensor, index: Tensor) -> Tensor:
    return x[(slice(None),) * (a["axis"] % x.dim()) + (index,)] if "axis" in a else x.flatten()[index]


def pad(a: Attrs, x: Tensor) -> Tensor:
    widths = [width for pair in zip(a["before"][::-1], a["after"][::-1]) for width in pair]
    return F.pad(x, widths, value=a["value"])


def attention(a: Attrs, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
    causal = a["causal"]
    if a["causal_from_end"]:
        seen = torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool).tril(k.shape[-2] - q.shape[-2])
        mask = seen if mask is None else mask & seen if mask.dtype == torch.bool else mask.masked_fill(~seen, -math.inf)
    if causal and mask is not None:
        seen = torch.ones(mask.shape, dtype=torch.bool).tril()
        mask, causal = mask & seen if mask.dtype == torch.bool else mask.masked_fill(~seen, -math.inf), False
    options = {"is_causal": causal, "scale": a.get("scale"), "enable_gqa": a["grouped"]}
    return F.scaled_dot_product_attention(q, k, v, mask, **options)


def wide_matmul(a: Attrs, x: Tensor, y: Tensor) -> Tensor:
    dtype = torch.promote_types(x.dtype, y.dtype)
    wide = torch.promote_types(dtype, torch.float32 if dtype.is_floating_point else torch.int32)
    return x.to(wide) @ y.to(wide)


def convolution(f: Callable[..., Tensor]) -> Op:
    return lambda a, x, w, b: f(x, w, b, a.get("stride", 1), a.get("padding", 0), a.get("dilation", 1), a["groups"])


def pool(f: Callable[..., Tensor]) -> Op:
    return lambda a, x: f(x, a["kernel"], a.get("stride", a["kernel"]), a.get("padding", 0))


def batch_norm(a: Attrs, x: Tensor, mean: Tensor | None, var: Tensor | None, *affine: Tensor | None) -> Tensor:
    # PyTorch has no gradient for the statistics.
    statistics = [None if given is None else given.detach() for given in (mean, var)]
    return F.batch_norm(x, *statistics, *affine, training=a["training"], eps=1e-5)


def cross_entropy(a: Attrs, x: Tensor, target: Tensor) -> Tensor:
    options = {name: a[name] for name in ("ignore_index", "label_smoothing", "reduction") if name in a}
    return F.cross_entropy(x, target, **options)


def arange(a: Attrs) -> Tensor:
    if a.get("dtype") == "int64" and 0 < abs(a["step"]) < 1:
        raise ZeroDivisionError("PyTorch truncates this step to 0, and the division by it kills the process")
    return torch.arange(a["start"], a["stop"], a["step"], dtype=dtype_in(a))


def plain(f: Callable[..., Tensor]) -> Op:
    return lambda _, *inputs: f(*inputs)


SAME_NAME = """add sub mul div neg pow square sqrt rsqrt reciprocal logaddexp abs sign floor ceil round floor_divide
    remainder fmod exp expm1 log log1p sin cos asin acos atan tanh erf relu sigmoid not_equal less less_equal greater
    greater_equal logical_and logical_or logical_not isnan isinf isfinite where detach clone matmul""".split()

OPS: dict[str, Op] = {name: plain(getattr(torch, name)) for name in SAME_NAME} | {
    "equal": plain(torch.eq),
    "silu": plain(F.silu),
    "softplus": plain(F.softplus),
    "linear": plain(F.linear),
    "contiguous": plain(Tensor.contiguous),
    "channels_last": lambda a, x: x.contiguous(memory_format=torch.channels_last),
    "wide_matmul": wide_matmul,
    "clamp": lambda a, x: x.clamp(a.get("min"), a.get("max")),
    "nan_to_num": lambda a, x: x.nan_to_num(**a),
    "minimum": extreme_of_pair(torch.minimum),
    "maximum": extreme_of_pair(torch.maximum),
    "leaky_relu": lambda a, x: F.leaky_relu(x, a["slope"]),
    "gelu": lambda a, x: F.gelu(x, approximate="tanh" if a["approximate"] else "none"),
    "softmax": lambda a, x: x.softmax(a["axis"]),
    "log_softmax": lambda a, x: x.log_softmax(a["axis"]),
    "sum": reduction(torch.sum, dtype="dtype"),
    "mean": reduction(torch.mean, dtype="dtype"),
    "logsumexp": reduction(torch.logsumexp),
    "var": reduction(torch.var, correction="correction"),
    "stddev": reduction(torch.std, correction="correction"),
    "norm": reduction(torch.linalg.vector_norm, ord="p"),
    "any": reduction(torch.any),
    "all": reduction(torch.all),
    "prod": lambda a, x: merged(a, x, lambda rows: rows.prod(-1, dtype=dtype_in(a))),
    "reduce_min": extreme(torch.amin, torch.min),
    "reduce_max": extreme(torch.amax, torch.max),
    "argmin": lambda a, x: x.argmin(a.get("axis"), a["keepdims"]),
    "argmax": lambda a, x: x.argmax(a.get("axis"), a["keepdims"]),
    "cumsum": scan(lambda a, x: x.cumsum(-1, dtype=dtype_in(a)), lambda _: 0),
    "cumprod": scan(lambda a, x: x.cumprod(-1, dtype=dtype_in(a)), lambda _: 1),
    "cummin": scan(lambda _, x: x.cummin(-1).values, lambda dtype: limit(dtype, True)),
    "cummax": scan(lambda _, x: x.cummax(-1).values, lambda dtype: limit(dtype, False)),
    "logcumsumexp": scan(lambda _, x: x.logcumsumexp(-1), lambda _: -math.inf),
    "reshape": lambda a, x: x.reshape(a["shape"]),
    "permute": lambda a, x: x.permute(a["axes"]),
    "transpose": lambda a, x: x.transpose(a["axis0"], a["axis1"]),
    "squeeze": lambda a, x: x.squeeze(a["axes"]) if "axes" in a else x.squeeze(),
    "unsqueeze": lambda a, x: x.unsqueeze(a["axis"]),
    "broadcast_to": lambda a, x: x.broadcast_to(a["shape"]),
    "slice": sliced,
    "flip": lambda a, x: x.flip(axes_in(a, x)),
    "shape": lambda _, x: torch.tensor(x.shape, dtype=torch.int64),
    "cast": lambda a, x: x.to(dtype_in(a)),
    "concat": lambda a, *parts: torch.cat(parts, a["axis"]),
    "stack": lambda a, *parts: torch.stack(parts, a["axis"]),
    "split": lambda a, x: x.split(a["sizes"], a["axis"]),
    "tile": lambda a, x: x.tile(a["repeats"]),
    "pad": pad,
    "tril": lambda a, x: x.tril(a["diagonal"]),
    "triu": lambda a, x: x.triu(a["diagonal"]),
    "take": take,
    "take_along_axis": lambda a, x, index: x.gather(a["axis"], index.long()),
    "scatter_add": lambda a, x, index, source: x.scatter_add(a["axis"], index.long(), source),
    "sort": lambda a, x: tuple(x.sort(dim=a["axis"], descending=a["descending"], stable=True)),
    "topk": lambda a, x: tuple(x.topk(a["k"], a["axis"], a["largest"])),
    "searchsorted": lambda a, steps, x: torch.searchsorted(steps, x, right=a["right"]),
    "one_hot": lambda a, index: F.one_hot(index.long(), a["classes"]),
    "attention": attention,
    "conv1d": convolution(F.conv1d),
    "conv2d": convolution(F.conv2d),
    "max_pool2d": pool(F.max_pool2d),
    "avg_pool2d": pool(F.avg_pool2d),
    "layer_norm": lambda _, x, w, b: F.layer_norm(x, x.shape[-1:], w, b, 1e-5),
    "rms_norm": lambda _, x, w: F.rms_norm(x, x.shape[-1:], w, 1e-5),
    "batch_norm": batch_norm,
    "cross_entropy": cross_entropy,
    "mse_loss": lambda a, x, y: F.mse_loss(x, y, **a),
    "binary_cross_entropy_with_logits": lambda a, *pair: F.binary_cross_entropy_with_logits(
        *torch.broadcast_tensors(*pair), **a
    ),
    "zeros": lambda a: torch.zeros(a["shape"], dtype=dtype_in(a)),
    "ones": lambda a: torch.ones(a["shape"], dtype=dtype_in(a)),
    "full": lambda a: torch.full(a["shape"], float(a["value"]), dtype=dtype_in(a)),
    "zeros_like": lambda a, x: torch.zeros_like(x, dtype=dtype_in(a)),
    "ones_like": lambda a, x: torch.ones_like(x, dtype=dtype_in(a)),
    "full_like": lambda a, x: torch.full_like(x, a["value"], dtype=dtype_in(a)),
    "arange": arange,
    "linspace": lambda a: torch.linspace(a["start"], a["stop"], a["num"], dtype=dtype_in(a)),
    "eye": lambda a: torch.eye(a["n"], a["m"], dtype=dtype_in(a)),
}


def has_gradient(call: Call, place: int) -> bool:
    """Whether PyTorch has this gradient at all: it lacks most tie rules."""
    ties = call.attrs.get("ties")
    if call.op in ("reduce_min", "reduce_max"):
        return ties != "all"
    if call.op in ("cummin", "cummax"):
        return ties == ("first" if call.attrs["reverse"] else "last")
    if call.op == "batch_norm":
        return place not in (1, 2)
    return ties in (None, "first" if call.op == "max_pool2d" else "split")
