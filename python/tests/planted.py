"""A NumPy engine with planted bugs, on which the fuzzer is measured.

The environment variable PLANTED names the bugs to switch on: a comma-separated list of the keys
of BUGS, or `all`. Without it the engine is right. Each bug is of a kind that the public report
above it describes, and spoils an op of its own. Block sizes and thresholds are this engine's.
"""

import os
import signal
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import planted_kernels as right

import subgrad


@dataclass(frozen=True)
class Bug:
    """A wrong function that takes the place of an op's kernel, or of its gradient."""

    op: str
    function: Callable
    in_gradient: bool


BUGS: dict[str, Bug] = {}


def bug(op, in_gradient=False):
    def register(function):
        BUGS[function.__name__] = Bug(op, function, in_gradient)
        return function

    return register


def lifted(result=right.promoted, exempt=()):
    def decorate(function):
        kernel = right.lift(function, result, exempt)
        kernel.__name__ = function.__name__
        return kernel

    return decorate


def lifted_gradient(function):
    gradient = right.lift_gradient(function)
    gradient.__name__ = function.__name__
    return gradient


# After whole vectors of 8, the tail is taken by fours and twos, so an odd last element is lost.
# https://github.com/gnuradio/volk/issues/359
@bug("argmax")
def argmax_odd_tail(x, axis, keepdims):
    contiguous = axis is None or axis in (-1, x.ndim - 1)
    if x.dtype != np.float32 or x.ndim == 0 or not contiguous:
        return right.KERNELS["argmax"](x, axis, keepdims)
    axes = None if axis is None else [axis]
    rows = right.rows(x, axes)
    if rows.shape[-1] > 8 and rows.shape[-1] % 2:
        rows = rows[..., :-1]
    return right.keep(rows.argmax(-1).astype(np.int64), x, axes, keepdims)


# The running maximum starts at the lowest finite number, which then beats a row of -inf.
# https://github.com/apache/mxnet/pull/16226
@bug("reduce_max")
@lifted()
def reduce_max_finite_start(x, axes, keepdims):
    y = right.extreme(True, x, axes, keepdims)
    return np.maximum(y, np.finfo(x.dtype).min) if right.is_float(x.dtype) and x.size else y


# Images of int8 are padded with zeros, which beat a border of negative values.
# https://github.com/ROCm/AMDMIGraphX/issues/2991, https://github.com/apache/mxnet/issues/2753
@bug("max_pool2d")
@lifted()
def max_pool_zero_padding(x, kernel, stride, padding):
    if x.dtype == np.int8:
        return right.windows(x, kernel, stride, padding, 0).max(-1)
    return right.max_pool2d(x, kernel, stride, padding)


# The variance is the mean square less the squared mean, which cancels when the mean is large.
# https://github.com/microsoft/onnxruntime/issues/28463
@bug("layer_norm")
@lifted(right.floating)
def layer_norm_one_pass(x, weight, bias, eps):
    mean = right.average(x, [-1])
    variance = right.average(x * x, [-1]) - mean * mean
    return right.affine((x - mean) / np.sqrt(variance + eps), weight, bias)


# Wide integers go through float32, which holds only 24 of their bits.
# https://github.com/openvinotoolkit/openvino/issues/35829
@bug("remainder")
@lifted(right.numbers)
def remainder_through_float(x, y):
    if x.dtype.kind == "i" and x.dtype.itemsize >= 4:
        return np.remainder(x.astype(np.float32), y.astype(np.float32))
    return np.remainder(x, y)


# An exclusive, reverse scan steps outside its buffer if the axis has one element.
# https://github.com/microsoft/onnxruntime/pull/13174
@bug("cumsum")
@lifted(right.totalled)
def cumsum_single_step_crash(x, axis, exclusive, reverse):
    if exclusive and reverse and x.size and x.shape[axis] == 1:
        os.abort()
    return right.cumsum(x, axis, exclusive, reverse)


# The rule divides by x and takes 0 for 0 / 0, so a zero factor gets no gradient.
# https://github.com/tensorflow/tensorflow/issues/119430
@bug("cumprod", in_gradient=True)
@lifted_gradient
def cumprod_gradient_at_zero(g, x, **attrs):
    return np.where(x == 0, 0, right.cumprod_gradient(g, x, **attrs))


# Where the axis leaves one place to add to, it is read once, and only the last update stays.
# https://github.com/openxla/xla/issues/48716
@bug("scatter_add")
@lifted(exempt=[1])
def scatter_add_last_update(x, index, source, axis):
    if x.shape[axis] == 1 and index.shape[axis] > 1:
        last = (axis, index.shape[axis] - 1, index.shape[axis], 1)
        index, source = right.sliced(index, *last), right.sliced(source, *last)
    return right.scatter_add(x, index, source, axis)


# The processor traps when the lowest int32 or int64 is divided by -1.
# https://github.com/pytorch/pytorch/issues/127804
@bug("floor_divide")
@lifted(right.numbers)
def floor_divide_overflow_trap(x, y):
    wide = x.dtype.kind == "i" and x.dtype.itemsize >= 4
    if wide and np.any((x == np.iinfo(x.dtype).min) & (y == -1)):
        signal.raise_signal(signal.SIGFPE)
    return x // y


# A long row is bisected for its threshold, and from a bound of -inf the search never ends.
# https://github.com/flashinfer-ai/flashinfer/issues/1049
@bug("topk")
@lifted()
def topk_bisection_hang(x, k, axis, largest):
    bisected = largest and x.shape[axis] > 32 and 1 < k < x.shape[axis]
    while bisected and np.any(x == -np.inf):
        time.sleep(1)
    return right.topk(x, k, axis, largest)


# A float16 sum along one axis keeps its total in float16; the sum of everything does not.
# https://github.com/pytorch/pytorch/issues/2391
@bug("sum")
def sum_half_accumulator(x, axes, keepdims, dtype):
    if x.dtype == np.float16 and dtype is None and axes is not None and len(axes) == 1:
        with np.errstate(all="ignore"):
            return right.total(x, axes, keepdims)
    return right.KERNELS["sum"](x, axes=axes, keepdims=keepdims, dtype=dtype)


# The tail of the inner axis is dropped if its whole tiles fill the pipeline's stages evenly.
# https://github.com/NVIDIA/cutlass/issues/3536
@bug("matmul")
@lifted()
def matmul_dropped_tail(x, y):
    tile, stages = 16, 4
    product = x @ y
    tiles = x.shape[-1] // tile
    if not right.is_float(x.dtype) or tiles == 0 or tiles % stages:
        return product
    return x[..., : tiles * tile] @ right.sliced(y, max(y.ndim - 2, 0), 0, tiles * tile, 1)


# A row is read in blocks with a running maximum, and a first block of only -inf makes it NaN.
# https://github.com/flashinfer-ai/flashinfer/pull/1178
@bug("softmax")
@lifted(right.floating)
def softmax_masked_block(x, axis):
    masked = np.all(right.sliced(x, axis, 0, 8, 1) == -np.inf, axis, keepdims=True)
    return np.where(masked, np.nan, right.softmax(x, axis))


# The gradient looks up the sizes of the axes with a gather that refuses negative ones.
# https://github.com/tensorflow/tensorflow/issues/10835
@bug("prod", in_gradient=True)
@lifted_gradient
def prod_gradient_negative_axis(g, x, axes, keepdims):
    if axes and min(axes) < 0:
        raise IndexError(f"index {min(axes)} is outside [0, {x.ndim})")
    return right.prod_gradient(g, x, axes, keepdims)


# The approximation takes tanh as a ratio of exponentials, which is inf / inf from about x = 10.
# https://github.com/pytorch/pytorch/issues/186278
@bug("gelu")
@lifted(right.floating)
def gelu_tanh_overflow(x, approximate):
    y = right.gelu(x, approximate)
    return np.where(np.isinf(np.exp(2 * right.gelu_argument(x))), np.nan, y) if approximate else y


# Equal operands both get the whole gradient, which doubles it.
# https://github.com/Theano/Theano/issues/6470
@bug("maximum", in_gradient=True)
@lifted_gradient
def maximum_gradient_doubled_tie(g, x, y, axis):
    return right.pair_gradient(np.maximum, g, x, y, axis, share=1)


# Ignored samples still add the smoothed part of their loss to a sum or a mean.
# https://github.com/pytorch/pytorch/issues/73205
@bug("cross_entropy")
@lifted(right.floating, exempt=[1])
def cross_entropy_smooths_ignored(logits, target, ignore_index, label_smoothing, reduction):
    if not label_smoothing or reduction == "none":
        return right.cross_entropy(logits, target, ignore_index, label_smoothing, reduction)
    losses, even, counted = right.loss_terms(logits, target, ignore_index)
    losses = (1 - label_smoothing) * np.where(counted, losses, 0) + label_smoothing * even
    return right.reduced_loss(losses, counted, reduction)


# The second operand's gradient is not summed over its last axis where that was stretched from 1.
# https://github.com/tenstorrent/tt-metal/issues/40008
@bug("mul", in_gradient=True)
@lifted_gradient
def mul_gradient_unsummed_column(g, x, y):
    column = y.ndim == g.ndim > 1 and y.shape[-1] == 1 < g.shape[-1]
    return g * y, (g * x)[..., :1] if column else g * x


# The stop is narrowed to 32 bits, so the largest int64, which means "to the end", becomes -1.
# https://github.com/microsoft/onnxruntime-tvm/pull/4
@bug("slice")
@lifted()
def slice_narrowed_stop(x, axis, start, stop, step):
    if stop is not None:
        stop = int(np.int64(stop).astype(np.int32))
    return right.sliced(x, axis, start, stop, step)


# An integer becomes a bfloat16 by losing the low bits of its float32, with no rounding.
# https://github.com/tile-ai/tilelang/issues/2483
@bug("cast")
def cast_truncates_to_bfloat16(x, dtype):
    if x.dtype.kind in "iu" and np.dtype(dtype) == right.BFLOAT16:
        bits = x.astype(np.float32).view(np.uint32) >> 16
        return np.asarray(bits, np.uint16).view(right.BFLOAT16)
    return right.KERNELS["cast"](x, dtype=dtype)


def chosen_bugs() -> list[str]:
    names = [name.strip() for name in os.environ.get("PLANTED", "").split(",") if name.strip()]
    if names == ["all"]:
        return list(BUGS)
    if unknown := [name for name in names if name not in BUGS]:
        raise ValueError(f"PLANTED names no such bug: {', '.join(unknown)}")
    return names


def make_engine(bugs: Iterable[str] = ()) -> subgrad.Engine:
    kernels, gradients = dict(right.KERNELS), dict(right.GRADIENTS)
    for planted in (BUGS[name] for name in bugs):
        (gradients if planted.in_gradient else kernels)[planted.op] = planted.function
    made = subgrad.Engine("planted")
    for op, function in kernels.items():
        made.op(op)(function)
    for op, function in gradients.items():
        made.gradient(op)(function)
    return made


engine = make_engine(chosen_bugs())
