"""Each op as a PyTorch user would spell it. Nothing here works around a difference from subgrad."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .._request import Unsupported
from ._spelling import Attrs, Library, Op, along, axes_in, from_start, limit, plain, same_names

TORCH = Library(
    dtype=lambda x: str(x.dtype).removeprefix("torch."),
    cast=lambda x, dtype: x.to(getattr(torch, dtype)),
    full=lambda shape, value, dtype: torch.full(shape, value, dtype=getattr(torch, dtype)),
    reshape=torch.reshape,
    permute=torch.permute,
    broadcast_to=torch.broadcast_to,
    flip=torch.flip,
    concat=torch.cat,
    where=torch.where,
)


def dtype_in(attrs: Attrs) -> Any:
    return getattr(torch, attrs["dtype"]) if "dtype" in attrs else None


def reduction(f: Callable[..., Tensor], **names: str) -> Op:
    def op(a: Attrs, x: Tensor) -> Tensor:
        extra = {theirs: dtype_in(a) if ours == "dtype" else a[ours] for theirs, ours in names.items()}
        return f(x, dim=axes_in(a, x), keepdim=a["keepdims"], **extra)

    return op


def extreme(shared: Callable[..., Tensor], first: Callable[..., Any]) -> Op:
    def op(a: Attrs, x: Tensor) -> Tensor:
        if a.get("ties") in ("first", "last"):
            return TORCH.merged(a, x, lambda rows: first(rows if a["ties"] == "first" else rows.flip(-1), -1).values)
        return reduction(shared)(a, x)

    return op


def take(a: Attrs, x: Tensor, index: Tensor) -> Tensor:
    return along(x, a["axis"], index) if "axis" in a else x.flatten()[index]


def pad(a: Attrs, x: Tensor) -> Tensor:
    if x.dtype == torch.int64 and abs(a["value"]) > 2**53:
        raise Unsupported("PyTorch takes the value of a padding as a float")
    widths = [width for pair in zip(a["before"][::-1], a["after"][::-1], strict=True) for width in pair]
    return F.pad(x, widths, value=a["value"])


def attention(a: Attrs, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
    causal = a["causal"]
    if a["causal_from_end"]:
        seen = torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool).tril(k.shape[-2] - q.shape[-2])
        mask = seen if mask is None else mask & seen if mask.dtype == torch.bool else mask.masked_fill(~seen, -math.inf)
    if causal and mask is not None:
        seen = torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool).tril()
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


def transposed_convolution(f: Callable[..., Tensor]) -> Op:
    names = ("stride", "padding", "output_padding", "dilation", "groups")
    return lambda a, x, w, b: f(x, w, b, **{name: a[name] for name in names if name in a})


def over_last_axes(stem: str, sizes: str) -> Op:
    """PyTorch has a function for each number of axes, which takes one or two more in front."""

    def op(a: Attrs, x: Tensor) -> Tensor:
        axes = len(a[sizes])
        options = {name: value for name, value in a.items() if name not in (sizes, "ties")}
        y: Tensor = getattr(F, f"{stem}{axes}d")(
            x.reshape(x.shape[:-axes].numel(), 1, *x.shape[-axes:]), a[sizes], **options
        )
        return y.reshape(*x.shape[:-axes], *y.shape[-axes:])

    return op


def pad_with(a: Attrs, x: Tensor) -> Tensor:
    widths = [width for pair in zip(a["before"][::-1], a["after"][::-1], strict=True) for width in pair]
    return F.pad(x, widths, mode="constant" if a["mode"] == "zeros" else a["mode"])


def interpolate(a: Attrs, x: Tensor) -> Tensor:
    if "axes" in a:
        raise Unsupported("PyTorch resizes the axes after the channels")
    mode = a["mode"].replace("_", "-")
    aligns = a["align_corners"] if mode in ("linear", "cubic") else None
    if aligns is not None:
        if x.dim() != 4 and (mode == "cubic" or a["antialias"]):
            raise Unsupported("PyTorch has this mode only for two axes")
        mode = {4: "bi", 5: "tri"}.get(x.dim(), "") + mode
    size = a.get("size")
    if isinstance(size, list) and len(size) == 1:
        size = size[0]
    y: Tensor = F.interpolate(x, size, a.get("scale_factor"), mode, aligns, antialias=a["antialias"])
    return y


def grid_sample(a: Attrs, x: Tensor, grid: Tensor) -> Tensor:
    mode = a["mode"] if a["mode"] == "nearest" else "bi" + a["mode"]
    return F.grid_sample(x, grid, mode, a["padding_mode"], a["align_corners"])


def group_norm(a: Attrs, x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    if x.numel() == a["groups"]:
        raise Unsupported("PyTorch refuses a single value in each group")
    return F.group_norm(x, a["groups"], weight, bias, a.get("eps", 1e-5))


def instance_norm(a: Attrs, x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    if x.shape[2:].numel() == 1:
        raise Unsupported("PyTorch refuses a single value in each channel")
    return F.instance_norm(x, weight=weight, bias=bias, eps=a.get("eps", 1e-5))


def ctc_loss(a: Attrs, x: Tensor, targets: Tensor, frames: Tensor, labels: Tensor) -> Tensor:
    if x.requires_grad:
        raise Unsupported("PyTorch's gradient is right only after it has passed through a log_softmax")
    return F.ctc_loss(x, targets, frames, labels, **a)


def kl_div(a: Attrs, x: Tensor, target: Tensor) -> Tensor:
    reduction = "batchmean" if a["batch_mean"] else a["reduction"]
    return F.kl_div(*torch.broadcast_tensors(x, target), reduction=reduction, log_target=a["log_target"])


def paired(f: Callable[..., Tensor], *weights: str) -> Op:
    return lambda a, x, y, *w: f(*torch.broadcast_tensors(x, y), **dict(zip(weights, w, strict=True)), **a)


def batch_norm(a: Attrs, x: Tensor, mean: Tensor | None, var: Tensor | None, *affine: Tensor | None) -> Tensor:
    statistics = [None if given is None else given.clone() for given in (mean, var)]  # training writes to them
    return F.batch_norm(x, *statistics, *affine, training=a["training"], eps=a.get("eps", 1e-5))


def cross_entropy(a: Attrs, x: Tensor, target: Tensor) -> Tensor:
    options = {name: a[name] for name in ("ignore_index", "label_smoothing", "reduction") if name in a}
    return F.cross_entropy(x, target, **options)


def arange(a: Attrs) -> Tensor:
    if a.get("dtype") == "int64" and 0 < abs(a["step"]) < 1:
        raise Unsupported("PyTorch truncates this step to 0, and the division by it kills the process")
    return torch.arange(a["start"], a["stop"], a["step"], dtype=dtype_in(a))


def refuse_repeats(ordered: Tensor, axis: int) -> None:
    if (ordered.diff(dim=axis) == 0).any():
        raise Unsupported("PyTorch leaves open which of several values for one place stays")


def scatter(a: Attrs, x: Tensor, index: Tensor, source: Tensor) -> Tensor:
    refuse_repeats(index.sort(a["axis"]).values, a["axis"])
    return x.scatter(a["axis"], index.long(), source)


def refuse_integer_mean(name: str, x: Tensor) -> None:
    if name == "mean" and not x.is_floating_point():
        raise Unsupported("PyTorch rounds this mean of integers down")


def scatter_reduce(a: Attrs, x: Tensor, index: Tensor, source: Tensor) -> Tensor:
    refuse_integer_mean(a["reduction"], x)
    name = {"min": "amin", "max": "amax"}.get(a["reduction"], a["reduction"])
    return x.scatter_reduce(a["axis"], index.long(), source, name, include_self=a["include_self"])


def tuples(a: Attrs, x: Tensor, indices: tuple[Tensor, ...]) -> tuple[Any, ...]:
    return (slice(None),) * from_start(a["axis"], x.dim()) + tuple(index.long() for index in indices)


def index_put(a: Attrs, x: Tensor, values: Tensor, *indices: Tensor) -> Tensor:
    places = torch.arange(x.numel()).reshape(x.shape)[tuples(a, x, indices)]
    if not a["accumulate"]:
        refuse_repeats(places.flatten().sort().values, 0)
    return x.flatten().index_put((places,), values, a["accumulate"]).reshape(x.shape)


def segments(name: str) -> Op:
    def op(a: Attrs, x: Tensor, ids: Tensor) -> Tensor:
        refuse_integer_mean(name, x)
        x = x.long() if name == "sum" and not x.is_floating_point() else x
        identity = 0 if name in ("sum", "mean") else limit(TORCH.dtype(x), upper=name == "amin")
        index = ids.long().reshape([len(ids)] + [1] * (x.dim() - 1)).expand_as(x)
        return x.new_full([a["count"], *x.shape[1:]], identity).scatter_reduce(0, index, x, name, include_self=False)

    return op


def segment_scan(name: str) -> Op:
    def op(a: Attrs, x: Tensor, ids: Tensor) -> Tensor:
        if ids.numel() == 0:
            return x.clone()
        if ids.numel() > 2000:
            raise Unsupported("PyTorch has no such scan, and a loop over the segments is slow")
        if ids.dim() > 1:
            return torch.stack([op(a, *line) for line in zip(x, ids, strict=True)])
        runs = x.split(ids.unique_consecutive(return_counts=True)[1].tolist())
        return torch.cat([OPS[name](a | {"axis": 0}, run) for run in runs])

    return op


def running_index(f: Callable[..., Any]) -> Op:
    def op(a: Attrs, x: Tensor) -> Tensor:
        if a["last"] == a["reverse"]:
            raise Unsupported("PyTorch gives the index of the latest of a tie")
        axis = a["axis"]
        return x.shape[axis] - 1 - f(x.flip(axis), axis).indices.flip(axis) if a["reverse"] else f(x, axis).indices

    return op


def masked(f: Callable[..., Tensor]) -> Op:
    def op(a: Attrs, x: Tensor, mask: Tensor | None = None) -> Tensor:
        x, mask = torch.broadcast_tensors(x, ~x.isnan() if mask is None else mask)
        if not axes_in(a, x):
            return f(x[..., None], -1, mask=mask[..., None])
        return f(x, tuple(axes_in(a, x)), keepdim=a["keepdims"], mask=mask)

    return op


def along_line(f: Callable[[Attrs, Tensor], Tensor]) -> Op:
    """For a reduction of the last axis that stands for one along `axis`, or along all axes without it."""
    return lambda a, x: TORCH.merged(a | {"axes": [a["axis"]]} if "axis" in a else a, x, lambda rows: f(a, rows))


def unique(a: Attrs, x: Tensor) -> tuple[Tensor, ...]:
    if not a["sorted"] or x.isnan().any():
        raise Unsupported("PyTorch always sorts, and keeps each NaN")
    _, inverse, counts = x.detach().unique(return_inverse=True, return_counts=True, dim=a.get("axis"))
    places = torch.arange(inverse.numel())
    first = torch.zeros_like(counts).scatter_reduce(0, inverse.flatten(), places, "amin", include_self=False)
    return take(a, x, first), inverse, counts, first


def repeat_interleave(a: Attrs, x: Tensor, counts: Tensor | None) -> Tensor:
    return x.repeat_interleave(a["count"] if counts is None else counts.long(), a.get("axis"))


def slice_scatter(a: Attrs, x: Tensor, source: Tensor) -> Tensor:
    y = x.clone()
    along(y, a["axis"], slice(a.get("start"), a.get("stop"), a["step"])).copy_(source)
    return y


def system(f: Callable[[Attrs, Tensor, Tensor], Tensor]) -> Op:
    """Only a right-hand side of one axis is a vector."""

    def op(a: Attrs, matrix: Tensor, b: Tensor) -> Tensor:
        columns = b[:, None] if b.dim() == 1 else b
        batch = torch.broadcast_shapes(matrix.shape[:-2], columns.shape[:-2])
        x = f(a, matrix, columns.expand(*batch, *columns.shape[-2:]))
        return x[..., 0] if b.dim() == 1 else x

    return op


def cholesky_solve(a: Attrs, factor: Tensor, b: Tensor) -> Tensor:
    return torch.cholesky_solve(b, factor.triu() if a["upper"] else factor.tril(), a["upper"])


def solve_triangular(a: Attrs, matrix: Tensor, b: Tensor) -> Tensor:
    x: Tensor = torch.linalg.solve_triangular(matrix, b, upper=a["upper"], unitriangular=a["unitriangular"])
    return x


def leading_signs(vectors: Tensor) -> Tensor:
    """PyTorch leaves the sign of each column open."""
    return vectors.detach().gather(-2, vectors.abs().argmax(-2, keepdim=True)).sign()


def qr(a: Attrs, x: Tensor) -> tuple[Tensor, ...]:
    q, r = torch.linalg.qr(x)
    signs = torch.where(r.diagonal(0, -2, -1) < 0, -1, 1)
    return q * signs[..., None, :], r * signs[..., None]


def symmetric_part(x: Tensor) -> Tensor:
    return ((x + x.mT) / 2).to(x.dtype)


def eigh(a: Attrs, x: Tensor) -> tuple[Tensor, ...]:
    values, vectors = torch.linalg.eigh(symmetric_part(x))
    return values, vectors * leading_signs(vectors)


def svd(a: Attrs, x: Tensor) -> tuple[Tensor, ...]:
    u, s, vh = torch.linalg.svd(x, full_matrices=False)
    return u * leading_signs(u), s, vh * leading_signs(u).mT


def fourier(f: Callable[..., Tensor]) -> Op:
    def op(a: Attrs, real: Tensor, imag: Tensor | None = None) -> Tensor | tuple[Tensor, ...]:
        y = f(real if imag is None else torch.complex(real, imag), a.get("lengths"), axes_in(a, real), a["norm"])
        return (y.real, y.imag) if y.is_complex() else y

    return op


def stft(a: Attrs, x: Tensor, window: Tensor | None) -> tuple[Tensor, ...]:
    window = x.new_ones(a["n_fft"]) if window is None else window
    options = {"center": a["center"], "normalized": a["normalized"], "return_complex": True}
    y = torch.stft(x, a["n_fft"], a.get("hop"), len(window), window, **options)
    return y.real, y.imag


SAME_NAME = """add sub mul div neg pow square sqrt rsqrt reciprocal logaddexp abs sign floor ceil round floor_divide
    remainder fmod exp expm1 log log1p sin cos asin acos atan tanh erf relu sigmoid not_equal less less_equal greater
    greater_equal logical_and logical_or logical_not isnan isinf isfinite detach clone matmul"""

OPS: dict[str, Op] = {
    **same_names(torch, SAME_NAME),
    **TORCH.views(),
    "equal": plain(torch.eq),
    "silu": plain(F.silu),
    "softplus": plain(F.softplus),
    **same_names(torch, "log2 log10 tan atan2 hypot sinh cosh asinh acosh atanh erfc erfinv lgamma digamma lerp"),
    **same_names(torch, "bitwise_and bitwise_or bitwise_xor bitwise_not bitwise_left_shift bitwise_right_shift"),
    **same_names(F, "selu mish softsign tanhshrink relu6 hardsigmoid hardswish prelu"),
    "polygamma": lambda a, x: torch.polygamma(a["order"], x),
    "elu": lambda a, x: F.elu(x, a["alpha"]),
    "celu": lambda a, x: F.celu(x, a["alpha"]),
    "log_sigmoid": plain(F.logsigmoid),
    "glu": lambda a, x: F.glu(x, a["axis"]),
    "softmin": lambda a, x: F.softmin(x, a["axis"]),
    "hardtanh": lambda a, x: F.hardtanh(x, a["min"], a["max"]),
    "softshrink": lambda a, x: F.softshrink(x, a["lambda"]),
    "hardshrink": lambda a, x: F.hardshrink(x, a["lambda"]),
    "threshold": lambda a, x: F.threshold(x, a["limit"], a["value"]),
    "linear": plain(F.linear),
    "contiguous": plain(Tensor.contiguous),
    "channels_last": lambda a, x: x.contiguous(memory_format=torch.channels_last),
    "wide_matmul": wide_matmul,
    **same_names(torch.linalg, "inv det matrix_exp"),
    "einsum": lambda a, *operands: torch.einsum(a["equation"], *operands),
    "diagonal": lambda a, x: x.diagonal(a["offset"], a["axis0"], a["axis1"]),
    "diag_embed": lambda a, x: x.diag_embed(a["offset"]),
    "diag": lambda a, x: x.diag(a["offset"]),
    "matrix_trace": lambda a, x: x.diagonal(a["offset"], -2, -1).sum(-1),
    "outer": lambda a, x, y: x[..., None] * y[..., None, :],
    "cross": lambda a, *pair: torch.linalg.cross(*torch.broadcast_tensors(*pair), dim=a["axis"]),
    "cdist": lambda a, x, y: torch.cdist(x, y, a["p"]),
    "cholesky": lambda a, x: torch.linalg.cholesky(symmetric_part(x), upper=a["upper"]),
    "cholesky_solve": lambda a, b, factor: system(cholesky_solve)(a, factor, b),
    "solve_triangular": system(solve_triangular),
    "solve": system(lambda a, matrix, b: torch.linalg.solve(matrix, b)),
    "slogdet": lambda a, x: tuple(torch.linalg.slogdet(x)),
    "qr": qr,
    "eigh": eigh,
    "svd": svd,
    "pinv": lambda a, x: torch.linalg.pinv(x, rtol=a.get("rtol")),
    "lstsq": system(lambda a, matrix, b: torch.linalg.lstsq(matrix, b, a.get("rtol"), driver="gelsd").solution),
    "fft": fourier(torch.fft.fftn),
    "ifft": fourier(torch.fft.ifftn),
    "rfft": fourier(torch.fft.rfftn),
    "irfft": fourier(torch.fft.irfftn),
    "stft": stft,
    "clamp": lambda a, x: x.clamp(a.get("min"), a.get("max")),
    "nan_to_num": lambda a, x: x.nan_to_num(**a),
    "minimum": TORCH.placed(torch.minimum),
    "maximum": TORCH.placed(torch.maximum),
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
    "prod": lambda a, x: TORCH.merged(a, x, lambda rows: rows.prod(-1, dtype=dtype_in(a))),
    "reduce_min": extreme(torch.amin, torch.min),
    "reduce_max": extreme(torch.amax, torch.max),
    "argmin": lambda a, x: x.argmin(a.get("axis"), a["keepdims"]),
    "argmax": lambda a, x: x.argmax(a.get("axis"), a["keepdims"]),
    "cumsum": TORCH.scan("cumsum", lambda a, x: x.cumsum(a["axis"], dtype=dtype_in(a))),
    "cumprod": TORCH.scan("cumprod", lambda a, x: x.cumprod(a["axis"], dtype=dtype_in(a))),
    "cummin": TORCH.scan("cummin", lambda a, x: x.cummin(a["axis"]).values),
    "cummax": TORCH.scan("cummax", lambda a, x: x.cummax(a["axis"]).values),
    "logcumsumexp": TORCH.scan("logcumsumexp", lambda a, x: x.logcumsumexp(a["axis"])),
    "transpose": lambda a, x: x.transpose(a["axis0"], a["axis1"]),
    "squeeze": lambda a, x: x.squeeze(a["axes"]) if "axes" in a else x.squeeze(),
    "unsqueeze": lambda a, x: x.unsqueeze(a["axis"]),
    "shape": lambda _, x: torch.tensor(x.shape, dtype=torch.int64),
    "stack": lambda a, *parts: torch.stack(parts, a["axis"]),
    "split": lambda a, x: x.split(a["sizes"], a["axis"]),
    "tile": lambda a, x: x.tile(a["repeats"]),
    "pad": pad,
    "tril": lambda a, x: x.tril(a["diagonal"]),
    "triu": lambda a, x: x.triu(a["diagonal"]),
    "take": take,
    "take_along_axis": lambda a, x, index: x.gather(a["axis"], index.long()),
    "scatter_add": lambda a, x, index, source: x.scatter_add(a["axis"], index.long(), source),
    "take_at": lambda a, x, *indices: x[tuples(a, x, indices)],
    "scatter": scatter,
    "scatter_reduce": scatter_reduce,
    "index_add": lambda a, x, index, source: x.index_add(a["axis"], index.long(), source),
    "index_put": index_put,
    "slice_scatter": slice_scatter,
    "nonzero": plain(torch.nonzero),
    "masked_select": plain(torch.masked_select),
    "compress": lambda a, x, mask: along(x, a["axis"], mask),
    "unique": unique,
    "bincount": lambda a, x, weights: x.bincount(weights, a["min_length"]),
    "segment_sum": segments("sum"),
    "segment_mean": segments("mean"),
    "segment_min": segments("amin"),
    "segment_max": segments("amax"),
    "segment_cumsum": segment_scan("cumsum"),
    "segment_cummin": segment_scan("cummin"),
    "segment_cummax": segment_scan("cummax"),
    "cumargmin": running_index(torch.cummin),
    "cumargmax": running_index(torch.cummax),
    "masked_sum": masked(torch.masked.sum),
    "masked_mean": masked(torch.masked.mean),
    "masked_min": masked(torch.masked.amin),
    "masked_max": masked(torch.masked.amax),
    "nansum": TORCH.over_no_axes(reduction(torch.nansum)),
    "nanmean": TORCH.over_no_axes(reduction(torch.nanmean)),
    "nanmin": masked(torch.masked.amin),
    "nanmax": masked(torch.masked.amax),
    "median": along_line(lambda _, x: x.median(-1).values),
    "nanmedian": along_line(lambda _, x: x.nanmedian(-1).values),
    "quantile": along_line(lambda a, x: x.quantile(a["q"], -1, interpolation=a["interpolation"])),
    "nanquantile": along_line(lambda a, x: x.nanquantile(a["q"], -1, interpolation=a["interpolation"])),
    "flatten": lambda a, x: x.flatten(a["first"], a["last"]),
    "roll": lambda a, x: x.roll(a["shift"], a.get("axis", ())),
    "repeat_interleave": repeat_interleave,
    "meshgrid": lambda a, *vectors: torch.meshgrid(*vectors, indexing="xy" if a["xy"] else "ij"),
    "sort": lambda a, x: tuple(x.sort(dim=a["axis"], descending=a["descending"], stable=True)),
    "topk": lambda a, x: tuple(x.topk(a["k"], a["axis"], a["largest"])),
    "searchsorted": lambda a, steps, x: torch.searchsorted(steps, x, right=a["right"]),
    "one_hot": lambda a, index: F.one_hot(index.long(), a["classes"]),
    "attention": attention,
    "conv1d": convolution(F.conv1d),
    "conv2d": convolution(F.conv2d),
    "conv3d": convolution(F.conv3d),
    "conv_transpose1d": transposed_convolution(F.conv_transpose1d),
    "conv_transpose2d": transposed_convolution(F.conv_transpose2d),
    "conv_transpose3d": transposed_convolution(F.conv_transpose3d),
    "max_pool": over_last_axes("max_pool", "kernel"),
    "avg_pool": over_last_axes("avg_pool", "kernel"),
    "adaptive_max_pool": over_last_axes("adaptive_max_pool", "size"),
    "adaptive_avg_pool": over_last_axes("adaptive_avg_pool", "size"),
    "pad_with": pad_with,
    "interpolate": interpolate,
    "grid_sample": grid_sample,
    "pixel_shuffle": lambda a, x: F.pixel_shuffle(x, a["factor"]),
    "pixel_unshuffle": lambda a, x: F.pixel_unshuffle(x, a["factor"]),
    "group_norm": group_norm,
    "instance_norm": instance_norm,
    "max_pool2d": pool(F.max_pool2d),
    "avg_pool2d": pool(F.avg_pool2d),
    "layer_norm": lambda a, x, w, b: F.layer_norm(x, x.shape[-1:], w, b, a.get("eps", 1e-5)),
    "rms_norm": lambda a, x, w: F.rms_norm(x, x.shape[-1:], w, a.get("eps", 1e-5)),
    "batch_norm": batch_norm,
    "cross_entropy": cross_entropy,
    "mse_loss": lambda a, x, y: F.mse_loss(x, y, **a),
    "binary_cross_entropy_with_logits": lambda a, *pair: F.binary_cross_entropy_with_logits(
        *torch.broadcast_tensors(*pair), **a
    ),
    "l1_loss": paired(F.l1_loss),
    "huber_loss": paired(F.huber_loss),
    "smooth_l1_loss": paired(F.smooth_l1_loss),
    "cosine_similarity": lambda a, x, y: F.cosine_similarity(x, y, a["axis"], a.get("eps", 1e-8)),
    "cosine_embedding_loss": lambda a, x, y, target: F.cosine_embedding_loss(x, y, target, **a),
    "nll_loss": lambda a, x, target, w: F.nll_loss(x, target, w, **a),
    "weighted_cross_entropy": lambda a, x, target, w: F.cross_entropy(x, target, w, **a),
    "kl_div": kl_div,
    "binary_cross_entropy": paired(F.binary_cross_entropy, "weight"),
    "weighted_binary_cross_entropy_with_logits": paired(F.binary_cross_entropy_with_logits, "weight", "pos_weight"),
    "ctc_loss": ctc_loss,
    "zeros": lambda a: torch.zeros(a["shape"], dtype=dtype_in(a)),
    "ones": lambda a: torch.ones(a["shape"], dtype=dtype_in(a)),
    "full": lambda a: torch.full(a["shape"], a["value"], dtype=dtype_in(a) or torch.float32),
    "zeros_like": lambda a, x: torch.zeros_like(x, dtype=dtype_in(a)),
    "ones_like": lambda a, x: torch.ones_like(x, dtype=dtype_in(a)),
    "full_like": lambda a, x: torch.full_like(x, a["value"], dtype=dtype_in(a)),
    "arange": arange,
    "linspace": lambda a: torch.linspace(a["start"], a["stop"], a["num"], dtype=dtype_in(a)),
    "eye": lambda a: torch.eye(a["n"], a.get("m", a["n"]), dtype=dtype_in(a)),
}
