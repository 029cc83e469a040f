"""The ways in which subgrad may differ from PyTorch. Each is named by the first cell of its line in docs/pytorch.md.

Where it can, a difference is a rewrite of the call, after which PyTorch must agree. The others name their elements.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import mpmath
import torch
import torch.nn.functional as F
from subgrad import _request
from subgrad.engines._spelling import Attrs, Op, axes_in, limit, names
from subgrad.engines.pytorch_ops import TORCH, dtype_in, tuples
from torch import Tensor


@dataclass(frozen=True)
class Call:
    op: str
    attrs: Attrs
    inputs: list[Tensor | None]
    spelling: Op


@dataclass
class Gap:
    """The elements at which a result (y0, y1) or the gradient of an input (x0, x1, ...) differs."""

    call: Call
    name: str
    ours: Tensor
    theirs: Tensor
    where: Tensor
    result: Tensor
    upstreams: dict[str, Tensor]

    @property
    def upstream(self) -> Tensor | None:
        return self.upstreams.get("y0")

    @property
    def is_gradient(self) -> bool:
        return self.name[0] == "x"

    @property
    def x(self) -> Tensor:
        return self.call.inputs[0]

    @property
    def either_special(self) -> Tensor:
        return ~(self.ours.isfinite() & self.theirs.isfinite())


def ops(text: str) -> tuple[str, ...]:
    return tuple(names(text))


CONVOLUTIONS = ops("conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d")
NORMS = ops("layer_norm rms_norm batch_norm group_norm instance_norm")
LAYERS = CONVOLUTIONS + NORMS + ops("avg_pool2d avg_pool adaptive_avg_pool grid_sample attention cross_entropy")
MAX_POOLS = ops("max_pool2d max_pool adaptive_max_pool")
REDUCED_EXTREMES = ops("reduce_min reduce_max masked_min masked_max nanmin nanmax")
EXTREMES = REDUCED_EXTREMES + ops("minimum maximum segment_min segment_max")
RUNNING_EXTREMES = ops("cummin cummax segment_cummin segment_cummax")
MEDIANS = ops("median nanmedian quantile nanquantile")
TOTALS = ops("sum prod cumsum cumprod masked_sum nansum segment_sum segment_cumsum matrix_trace")
RECTIFIERS = ops("hardtanh relu6 threshold softshrink hardshrink hardsigmoid hardswish elu celu selu")
FOURIER = ops("fft ifft rfft irfft stft")
SOLVERS = ops("cholesky cholesky_solve solve_triangular solve inv det slogdet matrix_exp qr eigh svd pinv lstsq")
GAMMAS = ops("lgamma digamma polygamma")
WEIGHTED = ops("nll_loss weighted_cross_entropy binary_cross_entropy weighted_binary_cross_entropy_with_logits")


def is_operand(call: Call, place: int) -> bool:
    """Whether the input takes part in promotion, as indices and conditions do not."""
    x = call.inputs[place]
    return x is not None and _request.is_operand(call.op, place, TORCH.dtype(x))


def operands(call: Call) -> list[Tensor]:
    return [x for place, x in enumerate(call.inputs) if is_operand(call, place)]


def with_operands(call: Call, dtype: torch.dtype) -> Call:
    return replace(call, inputs=[x.to(dtype) if is_operand(call, i) else x for i, x in enumerate(call.inputs)])


def promoted(call: Call) -> torch.dtype:
    dtype = torch.bool
    for x in operands(call):
        dtype = torch.promote_types(dtype, x.dtype)
    return dtype


def is_extreme(call: Call) -> bool:
    return call.op in EXTREMES or call.attrs.get("reduction") in ("min", "max")


def has_gradient(call: Call, place: int) -> bool:
    """Whether PyTorch has this gradient at all: it lacks most tie rules, and those of weights."""
    ties = call.attrs.get("ties")
    if call.op in ("reduce_min", "reduce_max"):
        return ties != "all"
    if call.op in MEDIANS:
        x = call.inputs[0]
        return x.double().nan_to_num(math.inf).unique().numel() == x.numel()
    if call.op == "bincount":
        return False
    if call.op in WEIGHTED:
        return place < 2
    if call.op in RUNNING_EXTREMES:
        return ties == ("first" if call.attrs["reverse"] else "last")
    if call.op == "batch_norm":
        return place not in (1, 2)
    if call.op == "scatter_reduce" and call.attrs["reduction"] not in ("min", "max"):
        return True
    return ties in (None, "first" if call.op in MAX_POOLS else "split")


# The dtype that subgrad gives where PyTorch gives another, or None.


def of_any_rank(call: Call) -> torch.dtype | None:
    return promoted(call) if any(x.dim() == 0 for x in operands(call)) else None


def of_narrow_sum(call: Call) -> torch.dtype | None:
    narrow = call.op in TOTALS and promoted(call).itemsize <= 4
    return torch.int32 if narrow and not promoted(call).is_floating_point and "dtype" not in call.attrs else None


def of_inputs(*among: str) -> Callable[[Call], torch.dtype | None]:
    return lambda call: promoted(call) if call.op in among else None


def of_fractions(*among: str) -> Callable[[Call], torch.dtype | None]:
    return lambda call: torch.float32 if call.op in among and not promoted(call).is_floating_point else None


def of_weights(call: Call) -> torch.dtype | None:
    if call.op != "bincount" or call.inputs[1] is None:
        return None
    dtype = call.inputs[1].dtype
    return dtype if dtype.is_floating_point or dtype == torch.int64 else torch.int32


def of_truth(call: Call) -> torch.dtype | None:
    return torch.bool if call.op in ("any", "all") else None


def of_unchecked(call: Call) -> torch.dtype | None:
    """Some kernels look at no dtype if they have no elements."""
    if call.op not in ("softmax", "softmin", "log_softmax", "logcumsumexp", "matmul", "linear", "mse_loss", *LAYERS):
        return None
    if all(x.numel() > 0 for x in operands(call)):
        return None
    return promoted(call) if promoted(call).is_floating_point or call.op in ("matmul", "linear") else torch.float32


DTYPES: list[tuple[str, Callable[[Call], torch.dtype | None]]] = [
    ("A tensor of rank 0 in promotion", of_any_rank),
    ("`sum`, `prod` and their scans, of bool and integers", of_narrow_sum),
    ("`square` of `bool`", lambda call: torch.bool if call.op == "square" and promoted(call) == torch.bool else None),
    (
        "Two dtypes in `rms_norm`, `huber_loss` or `binary_cross_entropy_with_logits`",
        of_inputs("rms_norm", "huber_loss", "binary_cross_entropy_with_logits"),
    ),
    ("`einsum` of narrow integers", of_inputs("einsum")),
    ("`bincount` with weights", of_weights),
    ("`hardtanh`, `relu6` and `threshold` of integers", of_fractions("hardtanh", "relu6", "threshold")),
    ("`l1_loss`, and an `interpolate` that blends, of integers", of_fractions("l1_loss", "interpolate")),
    ("`any`, `all` of `uint8`", of_truth),
    ("Dtypes that PyTorch lacks a kernel for", of_unchecked),
]

# Calls that only PyTorch refuses, by some words of its error. Nothing is left to compare.

LACKS: list[tuple[str, str]] = [
    ("`quantile` and `unique` of an empty tensor, along an axis that is not empty", "input tensor must be non-empty"),
    ("`quantile` and `unique` of an empty tensor, along an axis that is not empty", "There are 0 sized dimensions"),
    ("A window of `avg_pool3d` that fits only with its padding or `ceil_mode`", "smaller than kernel size"),
    ("A `scale_factor` that leaves no element", "Input and output sizes should be greater than 0"),
]

# Calls that only subgrad refuses, by the kind of its error.


def cannot_hold(call: Call) -> bool:
    dtype = dtype_in(call.attrs) or torch.float32
    numbers = [number for name, number in call.attrs.items() if name in ("value", "start", "stop", "step")]
    return not dtype.is_floating_point and any(torch.tensor(number).to(dtype).item() != number for number in numbers)


def has_integers(call: Call) -> bool:
    return any(not x.is_floating_point() for x in operands(call))


def reads_only_padding(call: Call) -> bool:
    return bool(call.spelling(call.attrs, torch.zeros(call.inputs[0].shape)).isinf().any())


REFUSALS: list[tuple[str, tuple[str, ...], str, Callable[[Call], bool]]] = [
    ("An integer tensor to a negative power", ("pow",), "value", lambda call: bool((call.inputs[1] < 0).any())),
    ("Integers in convolutions, norms and other layers", LAYERS, "dtype", has_integers),
    ("A dilated window of a max pool that reads only padding", ("max_pool",), "shape", reads_only_padding),
    ("`einsum` of `bool`", ("einsum",), "dtype", lambda call: promoted(call) == torch.bool),
    ("Integers in FFTs", FOURIER, "dtype", has_integers),
    (
        "An index into an empty axis",
        ("index_add",),
        "value",
        lambda call: call.inputs[0].shape[call.attrs["axis"]] == 0,
    ),
    (
        "An adaptive pool of an empty axis",
        ("adaptive_avg_pool",),
        "shape",
        lambda call: 0 in call.inputs[0].shape[-len(call.attrs["size"]) :],
    ),
    (
        "`full` and `arange` with a number that the integer dtype cannot hold",
        ("full", "arange", "linspace"),
        "value",
        cannot_hold,
    ),
    (
        "`squeeze` of a named axis whose size is not 1",
        ("squeeze",),
        "shape",
        lambda call: any(call.inputs[0].shape[axis] != 1 for axis in call.attrs["axes"]),
    ),
    (
        "Grouped `attention` of empty tensors with no axis of heads",
        ("attention",),
        "shape",
        lambda call: call.attrs["grouped"] and any(x.dim() < 3 for x in call.inputs[:3]),
    ),
]

# Rewrites. Each gives None where it does not apply.


@dataclass
class Attempt:
    """A call on which the two differ, with subgrad's result and PyTorch's error, if it has one."""

    call: Call
    result: Tensor
    error: str


def respelled(t: Attempt, ops: tuple[str, ...], spelling: Op) -> Call | None:
    return replace(t.call, spelling=spelling) if t.call.op in ops else None


def no_axes(t: Attempt) -> Call | None:
    call = t.call
    if call.attrs.get("axes") != [] or "keepdims" not in call.attrs or call.op.startswith("masked_"):
        return None
    return replace(call, spelling=lambda a, x: call.spelling(a | {"axes": [-1], "keepdims": False}, x[..., None]))


def negative_step(t: Attempt) -> Call | None:
    def op(a: Attrs, x: Tensor, source: Tensor | None = None) -> Tensor:
        places = torch.tensor(range(x.shape[a["axis"]])[a.get("start") : a.get("stop") : a["step"]], dtype=torch.int64)
        part = x.index_select(a["axis"], places)
        return part if source is None else x.index_copy(a["axis"], places, source.expand_as(part))

    return respelled(t, ("slice", "slice_scatter"), op) if t.error else None


def negative_index(t: Attempt) -> Call | None:
    call = t.call
    if call.op not in ops("take_along_axis scatter scatter_add scatter_reduce index_add one_hot"):
        return None
    inputs = list(call.inputs)
    place, size = (0, call.attrs["classes"]) if call.op == "one_hot" else (1, inputs[0].shape[call.attrs["axis"]])
    inputs[place] = inputs[place].where(inputs[place] >= 0, inputs[place] + size)
    return replace(call, inputs=inputs)


def last_stays(t: Attempt) -> Call | None:
    def op(a: Attrs, x: Tensor, *rest: Tensor) -> Tensor:
        places = torch.arange(x.numel()).reshape(x.shape)
        if t.call.op == "scatter":
            places, values = places.gather(a["axis"], rest[0].long()), rest[1]
        else:
            places, values = places[tuples(a, x, rest[1:])], rest[0]
        both = torch.cat([x.flatten(), values.expand(places.shape).flatten()])
        own, given = torch.arange(len(both)).split([x.numel(), places.numel()])
        return both[own.scatter_reduce(0, places.flatten(), given, "amax")].reshape(x.shape)

    return respelled(t, ("scatter", "index_put"), op) if "several values" in t.error else None


def without_self(t: Attempt) -> Call | None:
    def op(a: Attrs, x: Tensor, index: Tensor, source: Tensor) -> Tensor:
        identity = limit(TORCH.dtype(x), upper=a["reduction"] == "min")
        return t.call.spelling(a, x.scatter(a["axis"], index.long(), identity), index, source)

    applies = is_extreme(t.call) and t.result.is_floating_point() and not t.call.attrs.get("include_self")
    return respelled(t, ("scatter_reduce",), op) if applies else None


def true_ctc_gradient(t: Attempt) -> Call | None:
    def op(a: Attrs, x: Tensor, targets: Tensor, frames: Tensor, labels: Tensor) -> Tensor:
        losses = F.ctc_loss(x, targets, frames, labels, a["blank"], "none", a["zero_infinity"])
        counts = (torch.arange(len(x))[:, None] < frames) & F.ctc_loss(
            x, targets, frames, labels, a["blank"], "none"
        ).isfinite()
        added = x.exp().sum(-1).where(counts, 0).sum(0)
        losses = losses - (added - added.detach())
        return {"none": losses, "sum": losses.sum(), "mean": (losses / labels.clamp(min=1)).mean()}[a["reduction"]]

    return respelled(t, ("ctc_loss",), op) if "log_softmax" in t.error else None


def empty_extreme(t: Attempt) -> Call | None:
    def identity(rows: Tensor) -> Tensor:
        if t.call.op == "norm":
            return rows.sum(-1) + (math.inf if t.call.attrs["p"] < 0 else 0)
        value = limit(TORCH.dtype(t.result), t.call.op.endswith("min"))
        return rows.sum(-1).to(rows.dtype) + torch.tensor(value, dtype=rows.dtype)

    if not t.error or not any(x.numel() == 0 for x in operands(t.call)):
        return None
    return respelled(
        t,
        (*REDUCED_EXTREMES, "norm"),
        lambda a, *inputs: TORCH.merged(a, torch.broadcast_tensors(*inputs)[0], identity),
    )


def empty_layer(t: Attempt) -> Call | None:
    """What a sum of no terms gives: zeros, and the bias of a convolution."""

    def op(_: Attrs, *inputs: Tensor | None) -> Tensor:
        nothing = sum(x.flatten()[:0].sum() for x in inputs if x is not None)
        y = torch.zeros(t.result.shape, dtype=torch.float64) + nothing
        if t.call.op in CONVOLUTIONS and inputs[2] is not None:
            return y + inputs[2].reshape([-1] + [1] * int(t.call.op[-2]))
        return y

    def scores_of_zero(a: Attrs, q: Tensor, k: Tensor, *rest: Tensor | None) -> Tensor:
        return t.call.spelling(a, F.pad(q, (0, 1)), F.pad(k, (0, 1)), *rest)

    if t.call.op == "attention" and t.call.inputs[0].shape[-1] == 0 and t.result.any():
        return replace(t.call, spelling=scores_of_zero)
    empty = any(x.numel() == 0 for x in operands(t.call))
    return respelled(t, (*LAYERS, *MAX_POOLS, "interpolate"), op) if empty else None


def backward_range(t: Attempt) -> Call | None:
    return respelled(t, ("arange",), lambda _: torch.zeros(0)) if "inconsistent with step sign" in t.error else None


def floored_points(t: Attempt) -> Call | None:
    def op(a: Attrs) -> Tensor:
        return torch.linspace(a["start"], a["stop"], a["num"], dtype=torch.float64).floor()

    return None if t.result.is_floating_point() else respelled(t, ("linspace",), op)


def nan_is_largest(t: Attempt) -> Call | None:
    def op(a: Attrs, *pair: Tensor) -> Tensor:
        return t.call.spelling(a, *(x.double().nan_to_num(math.inf, 1e300, -1e300) for x in pair))

    return respelled(t, ("searchsorted",), op) if any(x.isnan().any() for x in operands(t.call)) else None


def nan_beyond_infinity(t: Attempt) -> Call | None:
    """1e305 stands in for the NaNs, and 1e300 for the infinities, where autograd does not see it."""
    sign = 1 if "max" in t.call.op + t.call.attrs.get("reduction", "") else -1

    def op(a: Attrs, *inputs: Tensor) -> Tensor:
        numbers = [x.double().clone() if is_operand(t.call, place) else x for place, x in enumerate(inputs)]
        for x in numbers:
            x.data.nan_to_num_(sign * 1e305, 1e300, -1e300)
        y = t.call.spelling(a, *numbers).clone()
        y.data.copy_(y.where(y.abs() < 1e300, y * math.inf).where(y.abs() != 1e305, math.nan))
        return y

    return replace(t.call, spelling=op) if is_extreme(t.call) and t.result.isnan().any() else None


def stable_topk(t: Attempt) -> Call | None:
    def op(a: Attrs, x: Tensor) -> tuple[Tensor, ...]:
        whole = x.sort(dim=a["axis"], descending=a["largest"], stable=True)
        return tuple(part.narrow(a["axis"], 0, a["k"]) for part in whole)

    return respelled(t, ("topk",), op)


def flat_quotient(t: Attempt) -> Call | None:
    def op(_: Attrs, x: Tensor, y: Tensor) -> Tensor:
        return torch.floor_divide(x.detach(), y.detach()).where(torch.tensor(True), x + y)

    return respelled(t, ("floor_divide",), op) if "derivative" in t.error else None


def zero_divisor(t: Attempt) -> Call | None:
    def op(a: Attrs, x: Tensor, y: Tensor) -> Tensor:
        return t.call.spelling(a, x, y.where(y != 0, 1)).where(y != 0, 0)

    return respelled(t, ("floor_divide", "remainder", "fmod"), op) if "ZeroDivision" in t.error else None


def saturating_cast(t: Attempt) -> Call | None:
    def op(a: Attrs, x: Tensor) -> Tensor:
        bounds = torch.iinfo(torch.int64 if a["dtype"] == "int64" else torch.int32)
        whole = x.nan_to_num(0, 0, 0).long().where(x != math.inf, bounds.max).where(x != -math.inf, bounds.min)
        return whole.to(dtype_in(a))

    return respelled(t, ("cast",), op) if "int" in t.call.attrs.get("dtype", "") else None


def by_rank(t: Attempt) -> Call | None:
    """An op that only picks elements does the same with their ranks, which floats hold exactly."""

    def op(a: Attrs, x: Tensor) -> Tensor:
        values, ranks = x.unique(return_inverse=True)
        return values[t.call.spelling(a, ranks.double()).long()]

    return respelled(t, (*MAX_POOLS, "interpolate"), op) if t.error and not t.result.is_floating_point() else None


def cosine_of_similarity(t: Attempt) -> Call | None:
    def op(a: Attrs, x: Tensor, y: Tensor, target: Tensor) -> Tensor:
        cosine = F.cosine_similarity(x, y, -1)
        losses = torch.where(target == 1, 1 - cosine, (cosine - a["margin"]).relu())
        return {"none": losses, "sum": losses.sum(), "mean": losses.mean()}[a["reduction"]]

    return respelled(t, ("cosine_embedding_loss",), op)


def flat_origin(t: Attempt) -> Call | None:
    def op(_: Attrs, x: Tensor, y: Tensor) -> Tensor:
        away = (x != 0) | (y != 0)
        return torch.hypot(x.where(away, 1), y.where(away, 1)).where(away, 0)

    return respelled(t, ("hypot",), op)


def in_float32(t: Attempt) -> Call | None:
    integers = t.call.inputs and not promoted(t.call).is_floating_point
    return (
        with_operands(t.call, torch.float32)
        if t.error and integers and t.result.dtype == torch.float32 and "dtype" not in t.call.attrs
        else None
    )


def widened(t: Attempt) -> Call:
    call = t.call
    floating = t.result.is_floating_point() or promoted(call).is_floating_point
    if call.op in REDUCED_EXTREMES and t.result.dtype == torch.bool:  # the extreme of nothing is a limit of int64
        call = replace(call, spelling=lambda a, *inputs: t.call.spelling(a, *inputs) > 0)
    wide = with_operands(call, torch.float64 if floating else torch.int64)
    if "dtype" in call.attrs or not call.inputs:
        return replace(wide, attrs=call.attrs | {"dtype": "float64" if t.result.is_floating_point() else "int64"})
    return wide


REWRITES: list[tuple[str, Callable[[Attempt], Call | None]]] = [
    ("An empty list of axes", no_axes),
    ("A negative step, `flip`", negative_step),
    ("A negative index in `gather`, `scatter_add`, `one_hot` or `Embedding`", negative_index),
    ("Several values for one place in `scatter` or `index_put`", last_stays),
    ("`scatter_reduce` without `include_self`", without_self),
    ("The gradient of `ctc_loss`", true_ctc_gradient),
    ("`amax`, `amin` and `norm` of no elements", empty_extreme),
    ("Layers with no channels, classes or pixels", empty_layer),
    ("`arange` that steps away from its end", backward_range),
    ("`linspace` of integers", floored_points),
    ("`searchsorted` with a NaN", nan_is_largest),
    ("The gradient of a NaN extreme", nan_beyond_infinity),
    ("`sort`, `topk`", stable_topk),
    ("`softplus`", lambda t: respelled(t, ("softplus",), lambda _, x: F.softplus(x, threshold=700))),
    ("The gradient of `floor_divide`", flat_quotient),
    ("An integer divided by 0, or its remainder", zero_divisor),
    ("`cast` of a NaN or an infinity to an integer", saturating_cast),
    ("The cosine in `cosine_embedding_loss`", cosine_of_similarity),
    ("The gradient of `hypot` at the origin", flat_origin),
    ("Dtypes that PyTorch lacks a kernel for", by_rank),
    ("Dtypes that PyTorch lacks a kernel for", in_float32),
    ("Dtypes that PyTorch lacks a kernel for", lambda t: widened(t) if t.error else None),
    ("Values on the way to a `float32` or narrower result", widened),
]

# Elements that may differ.


def reaching(gap: Gap, marks: Tensor) -> Tensor:
    """The elements of the gap's tensor that a marked element of the result is made from, or is."""
    call = gap.call
    if gap.is_gradient and "keepdims" in call.attrs:
        axes = axes_in(call.attrs, gap.x)
        return marks.reshape([1 if axis in axes else size for axis, size in enumerate(gap.x.shape)])
    return marks.sum_to_size(gap.ours.shape) > 0


def lines_with(gap: Gap, marks: Tensor) -> Tensor:
    """Whether the line or slice of each element of x holds a marked one."""
    attrs = gap.call.attrs
    axes = [attrs["axis"]] if "axis" in attrs else axes_in(attrs, gap.x)
    return marks.any(axes, keepdim=True)


def special_upstream(gap: Gap) -> Tensor:
    return gap.is_gradient and reaching(gap, ~gap.upstream.isfinite())


def signs_of_zero(gap: Gap) -> Tensor:
    return (gap.ours == 0) & (gap.theirs == 0)


def lost_to_extreme(gap: Gap) -> Tensor | bool:
    return special_upstream(gap) & gap.theirs.isnan() & (gap.ours == 0)


def zero_beside_special(gap: Gap) -> Tensor | bool:
    return gap.is_gradient and meets_special(gap) and gap.theirs.isnan() & (gap.ours == 0)


def lone_element(gap: Gap) -> Tensor | bool:
    return gap.x.shape[gap.call.attrs["axis"]] == 1 and zero_beside_special(gap)


def scattered_product(gap: Gap) -> Tensor | bool:
    return gap.is_gradient and gap.call.attrs["reduction"] == "prod" and meets_special(gap) and gap.theirs.isnan()


def flat_under_special(gap: Gap) -> Tensor | bool:
    """A slope of 0 stays 0 under an upstream gradient, or beside a result, that is not finite."""
    if not gap.is_gradient:
        return False
    special = reaching(gap, ~(gap.upstream.isfinite() & gap.result.isfinite()))
    return special & gap.theirs.isnan() & (gap.ours == 0)


def ignored_example(gap: Gap) -> Tensor | bool:
    labels = gap.call.inputs[1]
    if gap.name != "x0" or "ignore_index" not in gap.call.attrs:
        return False
    ignored = (labels == gap.call.attrs["ignore_index"]).unsqueeze(min(labels.dim(), 1))
    return ignored & gap.theirs.isnan() & (gap.ours == 0)


def masked_element(gap: Gap) -> Tensor | bool:
    return gap.is_gradient and (gap.x == -math.inf) & (gap.ours == 0) & ~gap.theirs.isfinite()


def meets_special(gap: Gap) -> bool:
    return any(not x.isfinite().all() for x in [*operands(gap.call), *gap.upstreams.values()])


def which_special(gap: Gap) -> Tensor | bool:
    summed_otherwise = gap.is_gradient or gap.call.op in ops("batch_norm group_norm instance_norm cross_entropy")
    return summed_otherwise and ~gap.ours.isfinite() & ~gap.theirs.isfinite() & meets_special(gap)


def special_line(gap: Gap) -> Tensor | bool:
    if not gap.is_gradient:
        return False
    return lines_with(gap, gap.x.isnan() | (gap.x == math.inf) | ~gap.upstream.isfinite()) & gap.either_special


def infinite_logit(gap: Gap) -> Tensor | bool:
    """PyTorch's loss is NaN for -inf, and for +inf with a target of 1."""
    logits, target = torch.broadcast_tensors(*gap.call.inputs)
    special = ~(logits.isfinite() & target.isfinite())
    return gap.name == "y0" and gap.theirs.isnan() & (special if gap.ours.dim() > 0 else special.any())


def special_product(gap: Gap) -> Tensor | bool:
    """A line with a factor or an upstream gradient that is not finite, or whose product leaves the range."""
    attrs = gap.call.attrs
    logs = gap.x.double().abs().log().nan_to_num(math.inf, math.inf, 0)
    axes = [attrs["axis"]] if "axis" in attrs else axes_in(attrs, gap.x)
    wild = logs.abs().sum(axes, keepdim=True) > 700 if axes else logs > 700
    if not gap.is_gradient:
        return (wild if "axis" in attrs else wild.reshape(gap.ours.shape)) & gap.either_special
    special = lines_with(gap, ~gap.upstream.isfinite()) if "axis" in attrs else special_upstream(gap)
    return (wild | special) & gap.either_special


def nan_sign(gap: Gap) -> Tensor | bool:
    return gap.is_gradient == (gap.call.op == "norm") and gap.x.isnan() & gap.ours.isnan() & (gap.theirs == 0)


def like_infinities(gap: Gap) -> Tensor | bool:
    x, y = gap.call.inputs
    return gap.is_gradient and reaching(gap, (x == y) & x.isinf()) & gap.theirs.isnan()


def constant_clamp(gap: Gap) -> Tensor | bool:
    attrs = gap.call.attrs
    return gap.is_gradient and attrs.get("min") == attrs.get("max") and (gap.x == attrs["min"]) & (gap.ours == 0)


def clamp_at_bound(gap: Gap) -> Tensor | bool:
    attrs = gap.call.attrs
    at_bound = (gap.x == attrs.get("min", math.nan)) | (gap.x == attrs.get("max", math.nan))
    return gap.is_gradient and at_bound & (gap.theirs == 0) & gap.ours.isclose(gap.upstream, 0, 0, equal_nan=True)


def drifting_statistics(gap: Gap) -> Tensor | bool:
    """Ours is the nearer to what PyTorch's own mean and var give, which sum in a tree."""
    x, _, _, weight, bias = gap.call.inputs
    if x.dtype != torch.float64 or not gap.call.attrs["training"] or gap.name not in ("y0", "x0"):
        return False
    x, axes = x.detach().requires_grad_(), [0, *range(2, x.dim())]
    y = ((x - x.mean(axes, True)) / (x.var(axes, correction=0, keepdim=True) + 1e-5).sqrt()).movedim(1, -1)
    y = (y * (1 if weight is None else weight) + (0 if bias is None else bias)).movedim(-1, 1)
    exact = torch.autograd.grad(y, x, gap.upstream)[0] if gap.is_gradient else y.detach()
    return 4 * (gap.ours - exact).abs() < (gap.theirs - exact).abs()


def rounded_twice(gap: Gap) -> Tensor | bool:
    halved = gap.x.dtype == torch.float64 and gap.ours.dtype in (torch.float16, torch.bfloat16)
    return halved and (gap.ours.double() - gap.x).abs() < (gap.x.to(gap.ours.dtype).double() - gap.x).abs()


def nan_scores(gap: Gap) -> Tensor:
    return gap.ours.isnan() & any(not x.isfinite().all() for x in gap.call.inputs[:2])


def constant_row(gap: Gap) -> Tensor | bool:
    constant = (gap.x == gap.x[..., :1]).all(-1, keepdim=True)
    return gap.name == "x0" and constant & ((gap.ours - gap.theirs).abs() < 1e-8)


def constant_upstream(gap: Gap) -> Tensor | bool:
    constant = gap.name == "x0" and gap.call.inputs[1] is None and gap.upstream.unique().numel() == 1
    return constant and (gap.ours == 0) & (gap.theirs.abs() < 1e-8)


def steep_arc(gap: Gap) -> Tensor | bool:
    if not gap.is_gradient:
        return False
    exact = gap.upstream / ((1 - gap.x) * (1 + gap.x)).sqrt() * (1 if gap.call.op == "asin" else -1)
    return (gap.ours - exact).abs() <= 1e-15 * exact.abs()


def gelu_tail(gap: Gap) -> Tensor:
    return (gap.x < 0) & ((gap.ours - gap.theirs).abs() < 1e-14)


def hidden_specials(gap: Gap) -> Tensor:
    return (gap.theirs.isnan() | gap.ours.isnan() & (gap.name == "x3")) & meets_special(gap)


def left_out_nan(gap: Gap) -> Tensor | bool:
    return gap.is_gradient and gap.x.isnan() & (gap.ours == 0)


def slope_at_nan(gap: Gap) -> Tensor | bool:
    if not gap.is_gradient:
        return False
    sloped = gap.upstream / (6 if gap.call.op == "hardsigmoid" else 1)
    return gap.x.isnan() & (gap.ours.isnan() | gap.ours.isclose(sloped, torch.finfo(sloped.dtype).eps, 0))


def gamma_order(gap: Gap) -> int:
    return {"lgamma": -1, "digamma": 0}.get(gap.call.op, gap.call.attrs.get("order")) + gap.is_gradient


def at_pole(gap: Gap) -> Tensor:
    limit = torch.full_like(gap.ours, math.inf if gamma_order(gap) % 2 else math.nan)
    limit = limit * gap.upstream if gap.is_gradient else limit
    return (gap.x < 0) & (gap.x == gap.x.round()) & gap.ours.isclose(limit, 0, 0, equal_nan=True)


def nearer_to_exact(gap: Gap) -> Tensor:
    """Ours is the nearer, by far, to what mpmath gives. PyTorch brings that library with it."""

    def exact(x: mpmath.mpf) -> mpmath.mpf:
        if gap.call.op == "tanhshrink":
            return mpmath.tanh(x) ** 2 if gap.is_gradient else x - mpmath.tanh(x)
        if gap.call.op == "atanh":
            return 1 / (1 - x * x) if gap.is_gradient else mpmath.atanh(x)
        if gap.call.op == "acosh":
            return 1 / mpmath.sqrt(x * x - 1) if gap.is_gradient else mpmath.acosh(x)
        if gap.call.op == "hardsigmoid":
            return mpmath.mpf(abs(x) < 3) / 6 if gap.is_gradient else min(max(x + 3, 0), 6) / 6
        return mpmath.psi(gamma_order(gap), x) if gamma_order(gap) >= 0 else mpmath.loggamma(x).real

    where = gap.where & ~gap.either_special
    points, places = gap.x[where].double().unique(return_inverse=True)
    with mpmath.workdps(40):
        values = torch.tensor([float(exact(mpmath.mpf(x))) for x in points.tolist()], dtype=torch.float64)[places]
    values = values * gap.upstream[where] if gap.is_gradient else values
    return where.masked_scatter(where, 4 * (gap.ours[where] - values).abs() < (gap.theirs[where] - values).abs())


def spread_otherwise(gap: Gap) -> Tensor | bool:
    """Which products by 0 and which differences there are depends on the algorithm."""
    return meets_special(gap) and gap.either_special


ELEMENTS: list[tuple[str, tuple[str, ...], Callable[[Gap], Tensor | bool]]] = [
    (
        "`maximum(-0, +0)`, and likewise `relu`, `clamp` and all extremes",
        EXTREMES + RUNNING_EXTREMES + MAX_POOLS + MEDIANS + ops("scatter_reduce relu clamp hardtanh relu6"),
        signs_of_zero,
    ),
    ("A `remainder` of zero", ("remainder",), signs_of_zero),
    ("`sign` of a NaN, and so the slope of a 1-norm there", ("sign", "norm"), nan_sign),
    ("The gradient of an element that lost to an extreme", REDUCED_EXTREMES, lost_to_extreme),
    (
        "The gradient of an element that lost to an extreme",
        ("segment_min", "segment_max", "scatter_reduce"),
        zero_beside_special,
    ),
    ("`prod` and `cumprod` with an infinity, a NaN or an overflow", ("scatter_reduce",), scattered_product),
    (
        "A `quantile` at or beside an infinity",
        ("quantile", "nanquantile"),
        lambda gap: not gap.is_gradient and gap.ours.isinf() & gap.theirs.isnan() & meets_special(gap),
    ),
    ("`prod` and `cumprod` with an infinity, a NaN or an overflow", ("prod", "cumprod"), special_product),
    (
        "`gelu`, `silu` of an infinity",
        ("gelu", "silu", "mish", "hardswish", "softsign"),
        lambda gap: gap.x.isinf() & gap.theirs.isnan(),
    ),
    ("The negative tail of `gelu`", ("gelu",), gelu_tail),
    ("A NaN or an infinity that `attention` hides", ("attention",), hidden_specials),
    (
        "An infinity or a NaN that `interpolate` gives no weight",
        ("interpolate",),
        lambda gap: meets_special(gap) and gap.theirs.isnan(),
    ),
    ("The gradient of `logaddexp` of like infinities", ("logaddexp",), like_infinities),
    ("The gradient of `layer_norm` at a constant row", ("layer_norm",), constant_row),
    ("The gradient of `group_norm` under a constant upstream one", ("group_norm",), constant_upstream),
    ("The slope of `asin` and `acos` near 1 and -1", ("asin", "acos"), steep_arc),
    ("The slope of `clamp` at x = min = max", ("clamp",), constant_clamp),
    ("The slope of `clamp` at a bound", ("clamp",), clamp_at_bound),
    ("The statistics of `batch_norm` over many elements", ("batch_norm",), drifting_statistics),
    ("`cast` of `float64` to a half dtype", ("cast",), rounded_twice),
    ("A query of `attention` whose scores are NaN", ("attention",), nan_scores),
    ("Several NaNs in a window of `max_pool2d`", MAX_POOLS, lambda gap: gap.is_gradient and gap.x.isnan()),
    ("A slope of 0, times an infinity or a NaN", ("abs", "nan_to_num", "norm", "stddev"), flat_under_special),
    ("A slope of 0, times an infinity or a NaN", ("softmax", "softmin", "log_softmax"), lone_element),
    ("A slope of 0, times an infinity or a NaN", ("l1_loss", "ctc_loss"), zero_beside_special),
    ("The gradient of a NaN that a reduction leaves out", ops("nansum nanmean nanmedian nanquantile"), left_out_nan),
    ("The slope of a piecewise activation at a NaN", RECTIFIERS, slope_at_nan),
    (
        "The slope of `acosh` at -1 and below",
        ("acosh",),
        lambda gap: gap.is_gradient and (gap.x <= -1) & gap.ours.isnan(),
    ),
    ("A zero from `softshrink` or `tanhshrink`", ("softshrink", "tanhshrink"), signs_of_zero),
    ("`tanhshrink` near 0", ("tanhshrink",), nearer_to_exact),
    ("The slope of `atanh` near 1 and -1, and of `acosh` near 1", ("atanh", "acosh"), nearer_to_exact),
    ("`polygamma` of order 1, and the slope of `hardsigmoid`, in `float64`", (*GAMMAS, "hardsigmoid"), nearer_to_exact),
    ("`digamma` and `polygamma` at a negative integer or -inf", GAMMAS, at_pole),
    ("An infinity or a NaN in an FFT or in the upstream gradient of a solver", FOURIER + SOLVERS, spread_otherwise),
    ("The gradient at an element of -inf", ("logsumexp", "logcumsumexp", "cross_entropy"), masked_element),
    ("The gradient of an ignored example that is not finite", ("cross_entropy",), ignored_example),
    ("`logcumsumexp`, backward, along a line with +inf or a NaN", ("logcumsumexp",), special_line),
    ("`binary_cross_entropy_with_logits` of an infinity", ("binary_cross_entropy_with_logits",), infinite_logit),
    (
        "An element that is finite in neither",
        NORMS
        + WEIGHTED
        + ops("fmod var stddev norm softmax log_softmax softmin softsign tanhshrink cross_entropy")
        + ops("binary_cross_entropy_with_logits kl_div ctc_loss cosine_similarity cosine_embedding_loss"),
        which_special,
    ),
]
