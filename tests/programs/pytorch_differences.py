"""The ways in which subgrad may differ from PyTorch. Each is named by the first cell of its line in docs/pytorch.md.

Where it can, a difference is a rewrite of the call, after which PyTorch must agree. The others name their elements.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from subgrad.engines._spelling import Attrs, Op, axes_in, limit
from subgrad.engines.pytorch_ops import TORCH, dtype_in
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
    upstream: Tensor | None

    @property
    def is_gradient(self) -> bool:
        return self.name[0] == "x"

    @property
    def x(self) -> Tensor:
        return self.call.inputs[0]

    @property
    def either_special(self) -> Tensor:
        return ~(self.ours.isfinite() & self.theirs.isfinite())


LAYERS = ("conv1d", "conv2d", "avg_pool2d", "layer_norm", "rms_norm", "batch_norm", "attention", "cross_entropy")
EXTREMES = ("minimum", "maximum", "reduce_min", "reduce_max")
INDEXED = ("take", "take_along_axis", "scatter_add", "one_hot", "cross_entropy")


def is_operand(call: Call, place: int) -> bool:
    """Whether the input takes part in promotion, as indices and conditions do not."""
    x = call.inputs[place]
    if x is None or (call.op, place) in (("where", 0), ("one_hot", 0)):
        return False
    return x.is_floating_point() or not (call.op in INDEXED and place == 1 or call.op == "attention" and place == 3)


def operands(call: Call) -> list[Tensor]:
    return [x for place, x in enumerate(call.inputs) if is_operand(call, place)]


def with_operands(call: Call, dtype: torch.dtype) -> Call:
    return replace(call, inputs=[x.to(dtype) if is_operand(call, i) else x for i, x in enumerate(call.inputs)])


def promoted(call: Call) -> torch.dtype:
    dtype = torch.bool
    for x in operands(call):
        dtype = torch.promote_types(dtype, x.dtype)
    return dtype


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


# The dtype that subgrad gives where PyTorch gives another, or None.


def of_any_rank(call: Call) -> torch.dtype | None:
    return promoted(call) if any(x.dim() == 0 for x in operands(call)) else None


def of_narrow_sum(call: Call) -> torch.dtype | None:
    narrow = call.op in ("sum", "prod", "cumsum", "cumprod") and promoted(call).itemsize <= 4
    return torch.int32 if narrow and not promoted(call).is_floating_point and "dtype" not in call.attrs else None


def of_both(call: Call) -> torch.dtype | None:
    return promoted(call) if call.op in ("rms_norm", "binary_cross_entropy_with_logits") else None


def of_truth(call: Call) -> torch.dtype | None:
    return torch.bool if call.op in ("any", "all") else None


def of_unchecked(call: Call) -> torch.dtype | None:
    """Some kernels look at no dtype if they have no elements."""
    if call.op not in ("softmax", "log_softmax", "logcumsumexp", "matmul", "linear", "mse_loss", *LAYERS):
        return None
    if all(x.numel() > 0 for x in operands(call)):
        return None
    return promoted(call) if promoted(call).is_floating_point or call.op in ("matmul", "linear") else torch.float32


DTYPES: list[tuple[str, Callable[[Call], torch.dtype | None]]] = [
    ("A tensor of rank 0 in promotion", of_any_rank),
    ("`sum`, `prod` and their scans, of bool and integers", of_narrow_sum),
    ("`square` of `bool`", lambda call: torch.bool if call.op == "square" and promoted(call) == torch.bool else None),
    ("Two dtypes in `rms_norm` or `binary_cross_entropy_with_logits`", of_both),
    ("`any`, `all` of `uint8`", of_truth),
    ("Dtypes that PyTorch lacks a kernel for", of_unchecked),
]

# Calls that only subgrad refuses, by the kind of its error.


def cannot_hold(call: Call) -> bool:
    dtype = dtype_in(call.attrs) or torch.float32
    numbers = [number for name, number in call.attrs.items() if name in ("value", "start", "stop", "step")]
    return not dtype.is_floating_point and any(torch.tensor(number).to(dtype).item() != number for number in numbers)


REFUSALS: list[tuple[str, tuple[str, ...], str, Callable[[Call], bool]]] = [
    ("An integer tensor to a negative power", ("pow",), "value", lambda call: bool((call.inputs[1] < 0).any())),
    (
        "Integers in convolutions, norms and other layers",
        LAYERS,
        "dtype",
        lambda call: any(not x.is_floating_point() for x in operands(call)),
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
    if call.attrs.get("axes") != [] or "keepdims" not in call.attrs:
        return None
    return replace(call, spelling=lambda a, x: call.spelling(a | {"axes": [-1], "keepdims": False}, x[..., None]))


def negative_step(t: Attempt) -> Call | None:
    def op(a: Attrs, x: Tensor) -> Tensor:
        places = range(x.shape[a["axis"]])[a.get("start") : a.get("stop") : a["step"]]
        return x.index_select(a["axis"], torch.tensor(places, dtype=torch.int64))

    return respelled(t, ("slice",), op) if t.error else None


def negative_index(t: Attempt) -> Call | None:
    call = t.call
    if call.op not in ("take_along_axis", "scatter_add", "one_hot"):
        return None
    inputs = list(call.inputs)
    place, size = (0, call.attrs["classes"]) if call.op == "one_hot" else (1, inputs[0].shape[call.attrs["axis"]])
    inputs[place] = inputs[place].where(inputs[place] >= 0, inputs[place] + size)
    return replace(call, inputs=inputs)


def empty_extreme(t: Attempt) -> Call | None:
    def identity(rows: Tensor) -> Tensor:
        if t.call.op == "norm":
            return rows.sum(-1) + (math.inf if t.call.attrs["p"] < 0 else 0)
        value = limit(TORCH.dtype(t.result), t.call.op == "reduce_min")
        return rows.sum(-1).to(rows.dtype) + torch.tensor(value, dtype=rows.dtype)

    if not t.error or not any(x.numel() == 0 for x in operands(t.call)):
        return None
    return respelled(t, ("reduce_min", "reduce_max", "norm"), lambda a, x: TORCH.merged(a, x, identity))


def empty_layer(t: Attempt) -> Call | None:
    """What a sum of no terms gives: zeros, and the bias of a convolution."""

    def op(_: Attrs, *inputs: Tensor | None) -> Tensor:
        nothing = sum(x.flatten()[:0].sum() for x in inputs if x is not None)
        y = torch.zeros(t.result.shape, dtype=torch.float64) + nothing
        if t.call.op in ("conv1d", "conv2d") and inputs[2] is not None:
            return y + inputs[2].reshape([-1] + [1] * int(t.call.op[4]))
        return y

    empty = any(x.numel() == 0 for x in operands(t.call))
    return respelled(t, (*LAYERS, "max_pool2d"), op) if empty else None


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
    """Infinities stand in for the NaNs, and 1e300 for the infinities, where autograd does not see it."""
    sign = 1 if "max" in t.call.op else -1

    def op(a: Attrs, *inputs: Tensor) -> Tensor:
        numbers = [x.double().clone() for x in inputs]
        for x in numbers:
            x.data.nan_to_num_(sign * math.inf, 1e300, -1e300)
        y = t.call.spelling(a, *numbers).clone()
        y.data.copy_(y.where(y.abs() < 1e300, y * math.inf).where(y.isfinite(), math.nan))
        return y

    return respelled(t, EXTREMES, op) if t.result.isnan().any() else None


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


def widened(t: Attempt) -> Call:
    call = t.call
    floating = t.result.is_floating_point() or promoted(call).is_floating_point
    wide = with_operands(call, torch.float64 if floating else torch.int64)
    if "dtype" in call.attrs or not call.inputs:
        return replace(wide, attrs=call.attrs | {"dtype": "float64" if t.result.is_floating_point() else "int64"})
    return wide


REWRITES: list[tuple[str, Callable[[Attempt], Call | None]]] = [
    ("An empty list of axes", no_axes),
    ("A negative step, `flip`", negative_step),
    ("A negative index in `gather`, `scatter_add`, `one_hot` or `Embedding`", negative_index),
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
    return any(x is not None and not x.isfinite().all() for x in [*operands(gap.call), gap.upstream])


def which_special(gap: Gap) -> Tensor | bool:
    summed_otherwise = gap.is_gradient or gap.call.op == "batch_norm"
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


def steep_arc(gap: Gap) -> Tensor | bool:
    if not gap.is_gradient:
        return False
    exact = gap.upstream / ((1 - gap.x) * (1 + gap.x)).sqrt() * (1 if gap.call.op == "asin" else -1)
    return (gap.ours - exact).abs() <= 1e-15 * exact.abs()


def gelu_tail(gap: Gap) -> Tensor:
    return (gap.x < 0) & ((gap.ours - gap.theirs).abs() < 1e-14)


def hidden_specials(gap: Gap) -> Tensor:
    return (gap.theirs.isnan() | gap.ours.isnan() & (gap.name == "x3")) & meets_special(gap)


ELEMENTS: list[tuple[str, tuple[str, ...], Callable[[Gap], Tensor | bool]]] = [
    (
        "`maximum(-0, +0)`, and likewise `relu`, `clamp` and all extremes",
        (*EXTREMES, "cummin", "cummax", "max_pool2d", "relu", "clamp"),
        signs_of_zero,
    ),
    ("A `remainder` of zero", ("remainder",), signs_of_zero),
    ("`sign` of a NaN, and so the slope of a 1-norm there", ("sign", "norm"), nan_sign),
    ("The gradient of an element that lost to an extreme", ("reduce_min", "reduce_max"), lost_to_extreme),
    ("`prod` and `cumprod` with an infinity, a NaN or an overflow", ("prod", "cumprod"), special_product),
    (
        "`gelu`, `silu` of an infinity",
        ("gelu", "silu", "mish", "hardswish", "softsign"),
        lambda gap: gap.x.isinf() & gap.theirs.isnan(),
    ),
    ("The negative tail of `gelu`", ("gelu",), gelu_tail),
    ("A NaN or an infinity that `attention` hides", ("attention",), hidden_specials),
    ("The gradient of `logaddexp` of like infinities", ("logaddexp",), like_infinities),
    ("The gradient of `layer_norm` at a constant row", ("layer_norm",), constant_row),
    ("The slope of `asin` and `acos` near 1 and -1", ("asin", "acos"), steep_arc),
    ("The slope of `clamp` at x = min = max", ("clamp",), constant_clamp),
    ("The slope of `clamp` at a bound", ("clamp",), clamp_at_bound),
    ("The statistics of `batch_norm` over many elements", ("batch_norm",), drifting_statistics),
    ("`cast` of `float64` to a half dtype", ("cast",), rounded_twice),
    ("A query of `attention` whose scores are NaN", ("attention",), nan_scores),
    ("Several NaNs in a window of `max_pool2d`", ("max_pool2d",), lambda gap: gap.is_gradient and gap.x.isnan()),
    ("A slope of 0, times an infinity or a NaN", ("abs", "nan_to_num", "norm", "stddev"), flat_under_special),
    ("The gradient at an element of -inf", ("logsumexp", "logcumsumexp", "cross_entropy"), masked_element),
    ("The gradient of an ignored example that is not finite", ("cross_entropy",), ignored_example),
    ("`logcumsumexp`, backward, along a line with +inf or a NaN", ("logcumsumexp",), special_line),
    ("`binary_cross_entropy_with_logits` of an infinity", ("binary_cross_entropy_with_logits",), infinite_logit),
    (
        "An element that is finite in neither",
        ("fmod", "var", "stddev", "norm", "layer_norm", "rms_norm", "batch_norm", "softmax", "log_softmax")
        + ("cross_entropy", "binary_cross_entropy_with_logits"),
        which_special,
    ),
]
