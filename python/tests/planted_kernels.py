"""The right kernels of the planted engine, in NumPy.

They are as good as those of a real engine, and no better: float32 is computed in float32, sums
run in order, the half types are computed in float32 and rounded once, and the formulas are the
stable ones of the textbooks. The attribute `ties` is ignored, as the protocol allows.
"""

import functools
import math
from collections.abc import Callable

import ml_dtypes
import numpy as np

import subgrad

KERNELS: dict[str, Callable] = {}
GRADIENTS: dict[str, Callable] = {}

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOAT32 = np.dtype(np.float32)


# Dtypes


def is_half(dtype):
    return dtype in (np.float16, BFLOAT16)


def is_float(dtype):
    return dtype.kind == "f" or dtype == BFLOAT16


def widen(x):
    return x.astype(FLOAT32) if is_half(x.dtype) else x


def convert(x, dtype):
    x, dtype = np.asarray(x), np.dtype(dtype)
    if not is_float(x.dtype) or dtype.kind not in "iu":
        return widen(x).astype(dtype)
    limits = np.iinfo(np.int64 if dtype.itemsize == 8 else np.int32)
    x = x.astype(np.float64)
    high, low = x >= limits.max, x <= limits.min
    inside = np.where(high | low | np.isnan(x), 0, x).astype(np.int64)
    return np.where(high, limits.max, np.where(low, limits.min, inside)).astype(dtype)


def promoted(*dtypes):
    floats = {dtype for dtype in dtypes if is_float(dtype)}
    if len(floats) > 1:
        return np.result_type(FLOAT32, *(dtype for dtype in floats if not is_half(dtype)))
    return floats.pop() if floats else np.result_type(*dtypes)


def floating(*dtypes):
    dtype = promoted(*dtypes)
    return dtype if is_float(dtype) else FLOAT32


def totalled(dtype):
    return np.dtype(np.int32) if dtype.itemsize < 4 and not is_float(dtype) else dtype


def limit(dtype, largest):
    if is_float(dtype):
        return np.inf if largest else -np.inf
    if dtype.kind == "b":
        return largest
    return np.iinfo(dtype).max if largest else np.iinfo(dtype).min


def operands(inputs, result, exempt, attrs):
    """Gives the dtype of the result, and the inputs in the dtype that it is computed in."""
    values = {i: x for i, x in enumerate(inputs) if x is not None and i not in exempt}
    dtype = np.dtype(attrs.pop("dtype", None) or result(*(x.dtype for x in values.values())))
    attrs.pop("ties", None)
    return dtype, [widen(convert(x, dtype)) if i in values else x for i, x in enumerate(inputs)]


def lift(function, result=promoted, exempt=()):
    """Makes a kernel of a function of operands in one dtype, which is never a half type.

    `result` maps the dtypes of the inputs to that of the first result. The inputs at the
    positions `exempt`, such as indices, are passed as they are.
    """

    def lifted(*inputs, **attrs):
        dtype, inputs = operands(inputs, result, exempt, attrs)
        with np.errstate(all="ignore"):
            y = function(*inputs, **attrs)
            if isinstance(y, tuple):
                return (convert(y[0], dtype), *y[1:])
            return convert(y, dtype)

    return lifted


def lift_gradient(function, exempt=()):
    """Likewise for a gradient, which it also sums over broadcast axes and rounds."""

    def lifted(g, *inputs, **attrs):
        if isinstance(g, tuple):
            g = g[0]
        with np.errstate(all="ignore"):
            _, wide = operands(inputs, lambda *_: g.dtype, exempt, attrs)
            grads = function(widen(g), *wide, **attrs)
            grads = grads if isinstance(grads, tuple) else (grads,)
            return tuple(
                convert(sum_to(np.asarray(d), x.shape), x.dtype) if x is not None and is_float(x.dtype) else None
                for d, x in zip(grads, inputs, strict=True)
            )

    return lifted


def kernel(name, result=promoted, exempt=()):
    def register(function):
        KERNELS[name] = lift(function, result, exempt)
        return function

    return register


def gradient(name, exempt=()):
    def register(function):
        GRADIENTS[name] = lift_gradient(function, exempt)
        return function

    return register


def define(name, function, slopes, result=promoted, exempt=()):
    kernel(name, result, exempt)(function)
    gradient(name, exempt)(slopes)


# Axes


def axis_of(axis, rank):
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def axes_of(x, axes):
    axes = tuple(range(x.ndim) if axes is None else (axis_of(axis, x.ndim) for axis in axes))
    if len(set(axes)) < len(axes):
        raise ValueError("an axis is repeated")
    return axes


def count_of(x, axes):
    return math.prod(x.shape[axis] for axis in axes_of(x, axes))


def order_of(x, axes):
    axes = sorted(axes_of(x, axes))
    return [axis for axis in range(x.ndim) if axis not in axes], axes


def rows(x, axes):
    """Moves the reduced axes into one last axis."""
    kept, axes = order_of(x, axes)
    return x.transpose(kept + axes).reshape([x.shape[a] for a in kept] + [count_of(x, axes)])


def unrows(r, x, axes):
    kept, axes = order_of(x, axes)
    order = kept + axes
    return r.reshape([x.shape[axis] for axis in order]).transpose(np.argsort(order).tolist())


def keep(y, x, axes, keepdims=True):
    """Gives the result of a reduction of x its shape."""
    axes = axes_of(x, axes)
    shape = [1 if a in axes else n for a, n in enumerate(x.shape) if keepdims or a not in axes]
    return np.reshape(y, shape)


def fold(ufunc, x, axes, keepdims=True):
    """Reduces strictly in order, where NumPy's own sum would go by pairs."""
    r = rows(x, axes)
    if r.shape[-1] == 0:
        return keep(np.full(r.shape[:-1], ufunc.identity, x.dtype), x, axes, keepdims)
    return keep(ufunc.accumulate(r, -1, x.dtype)[..., -1], x, axes, keepdims)


def total(x, axes, keepdims=True):
    return fold(np.add, x, axes, keepdims)


def average(x, axes, keepdims=True):
    return total(x, axes, keepdims) / count_of(x, axes)


def sum_to(g, shape):
    extra = g.ndim - len(shape)
    axes = [a for a in range(g.ndim) if a < extra or shape[a - extra] != g.shape[a]]
    return total(g, axes).reshape(shape)


def to_lines(x, axis, reverse):
    """Puts the axis of a scan last, in the order of the scan."""
    x = np.moveaxis(x, axis, -1)
    return x[..., ::-1] if reverse else x


def from_lines(y, axis, reverse):
    return np.moveaxis(y[..., ::-1] if reverse else y, -1, axis)


def delayed(y, first):
    return np.concatenate([np.full((*y.shape[:-1], 1), first, y.dtype), y], -1)[..., :-1]


def scan(ufunc, identity, x, axis, exclusive, reverse):
    y = ufunc.accumulate(to_lines(x, axis, reverse), -1, x.dtype)
    return from_lines(delayed(y, identity) if exclusive else y, axis, reverse)


def scan_gradient(rule):
    """Extends the gradient of an inclusive scan of the last axis to every mode."""

    def extended(g, x, axis, exclusive, reverse):
        g, x = to_lines(g, axis, reverse), to_lines(x, axis, reverse)
        dx = np.zeros_like(x)
        if exclusive:
            dx[..., :-1] = rule(g[..., 1:], x[..., :-1])
        else:
            dx[...] = rule(g, x)
        return from_lines(dx, axis, reverse)

    return extended


def recur_backwards(g, factors):
    """Solves h[t] = g[t] + factors[t + 1] * h[t + 1] along the last axis."""
    h = g.copy()
    for t in reversed(range(h.shape[-1] - 1)):
        h[..., t] += factors[..., t + 1] * h[..., t + 1]
    return h


def along(index, axis):
    """The places that an index along one axis stands for."""
    places = list(np.indices(index.shape, sparse=True))
    places[axis_of(axis, index.ndim)] = index.astype(np.int64)
    return tuple(places)


def scattered(x, places, g):
    dx = np.zeros(x.shape, g.dtype)
    np.add.at(dx, places, g)
    return dx


def gather_gradient(gather):
    """The gradient of an op that only copies elements, found by applying it to their places."""

    def rule(g, x, *rest, **attrs):
        places = gather(np.arange(x.size).reshape(x.shape), *rest, **attrs)
        dx = scattered(x.ravel(), np.ravel(places), g.ravel()).reshape(x.shape)
        return (dx, *(None for _ in rest))

    return rule


# Element-wise ops


def numbers(*dtypes):
    dtype = promoted(*dtypes)
    if dtype.kind == "b":
        raise TypeError("the op does not take bool")
    return dtype


def logistic(x):
    e = np.exp(-np.abs(x))
    return np.where(x >= 0, 1, e) / (1 + e)


def logistic_slope(x):
    return logistic(x) * logistic(-x)


def times(x, y):
    """A product in which a zero y wins over an infinite x."""
    return np.where(y == 0, 0, x * y)


define("add", np.add, lambda g, x, y: (g, g))
define("sub", np.subtract, lambda g, x, y: (g, -g), numbers)
define("mul", np.multiply, lambda g, x, y: (g * y, g * x))
define("div", np.divide, lambda g, x, y: (g / y, -g * (x / y / y)), floating)
define("neg", np.negative, lambda g, x: -g, numbers)
define("floor_divide", np.floor_divide, lambda g, x, y: (np.zeros_like(g),) * 2, numbers)
define("remainder", np.remainder, lambda g, x, y: (g, -g * (x // y)), numbers)
define("sqrt", np.sqrt, lambda g, x: g / (2 * np.sqrt(x)), floating)
define("abs", np.abs, lambda g, x: g * np.sign(x))
define("round", lambda x: np.rint(x) if is_float(x.dtype) else x, lambda g, x: np.zeros_like(g))
define("exp", np.exp, lambda g, x: g * np.exp(x), floating)
define("expm1", np.expm1, lambda g, x: g * np.exp(x), floating)
define("log", np.log, lambda g, x: g / x, floating)
define("log1p", np.log1p, lambda g, x: g / (1 + x), floating)
define("tanh", np.tanh, lambda g, x: g * (1 - np.square(np.tanh(x))), floating)
define("relu", lambda x: np.maximum(x, np.zeros_like(x)), lambda g, x: np.where(x <= 0, 0, g))
define("sigmoid", logistic, lambda g, x: g * (logistic(x) * (1 - logistic(x))), floating)
define("softplus", lambda x: np.logaddexp(x, 0), lambda g, x: g * logistic(x), floating)
define("where", np.where, lambda g, c, x, y: (None, np.where(c, g, 0), np.where(c, 0, g)), exempt=[0])


def compare(ufunc, x, y):
    with np.errstate(all="ignore"):
        return np.asarray(ufunc(*operands((x, y), promoted, (), {})[1]))


KERNELS["equal"] = functools.partial(compare, np.equal)
KERNELS["less"] = functools.partial(compare, np.less)


@kernel("pow", numbers)
def power(x, y):
    if is_float(x.dtype):
        # With a single exponent NumPy takes shortcuts that differ at -0 and -inf.
        return np.power(*(a.copy() for a in np.broadcast_arrays(x[None], y[None])))[0]
    inverse = np.where(np.abs(x) == 1, np.power(x, y & 1), 0)
    return np.where(y < 0, inverse, np.power(x, np.maximum(y, 0)))


@gradient("pow")
def power_gradient(g, x, y):
    dx = np.where(y == 0, 0, g * (y * power(x, y - 1)))
    return dx, np.where((x == 0) & (y >= 0), 0, g * (power(x, y) * np.log(x)))


def clamp(x, min, max):
    dtype = x.dtype
    bounds = [bound for bound in (min, max) if bound is not None]
    if not is_float(dtype):
        if dtype.kind == "b" or any(isinstance(bound, float) for bound in bounds):
            raise subgrad.Unsupported("bounds of a higher kind than x")
        if any(not limit(dtype, False) <= bound <= limit(dtype, True) for bound in bounds):
            raise subgrad.Unsupported("bounds outside the dtype")
    with np.errstate(all="ignore"):
        y = widen(x)
        y = y if min is None else np.maximum(y, min)
        return convert(y if max is None else np.minimum(y, max), dtype)


KERNELS["clamp"] = clamp


@gradient("clamp")
def clamp_gradient(g, x, min, max):
    low, high = -np.inf if min is None else min, np.inf if max is None else max
    return np.where((low <= x) & (x <= high) & (low < high), g, 0)


def aligned(x, y, axis):
    """Places the operand of lower rank at an axis of the other."""
    gap = abs(x.ndim - y.ndim)
    if axis is None or x.shape == y.shape:
        return x, y
    axis = axis_of(axis, gap + 1)
    rank = max(x.ndim, y.ndim)
    return [a if a.ndim == rank else a.reshape(a.shape + (1,) * (gap - axis)) for a in (x, y)]


def pair_gradient(ufunc, g, x, y, axis, share=0.5):
    a, b = aligned(x, y, axis)
    best = ufunc(a, b)
    a_won, b_won = (a == best) | np.isnan(a), (b == best) | np.isnan(b)
    g = np.where(a_won & b_won, g * share, g)
    dx, dy = sum_to(np.where(a_won, g, 0), a.shape), sum_to(np.where(b_won, g, 0), b.shape)
    return dx.reshape(x.shape), dy.reshape(y.shape)


def pair(ufunc, x, y, axis):
    return ufunc(*aligned(x, y, axis))


for _name, _ufunc in (("minimum", np.minimum), ("maximum", np.maximum)):
    define(_name, functools.partial(pair, _ufunc), functools.partial(pair_gradient, _ufunc))

GELU_SCALE = math.sqrt(2 / math.pi)
GELU_CUBIC = 0.044715


def gelu_argument(x):
    return GELU_SCALE * (x + GELU_CUBIC * x * x * x)


def normal_cdf(x):
    erfc = np.vectorize(math.erfc, otypes=[np.float64])
    return 0.5 * erfc(-x * math.sqrt(0.5)).astype(x.dtype)


@kernel("gelu", floating)
def gelu(x, approximate):
    return times(x, logistic(2 * gelu_argument(x)) if approximate else normal_cdf(x))


@gradient("gelu")
def gelu_gradient(g, x, approximate):
    if not approximate:
        return g * (normal_cdf(x) + times(x, np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)))
    u = 2 * gelu_argument(x)
    du = 2 * GELU_SCALE * (1 + 3 * GELU_CUBIC * x * x)
    return g * (logistic(u) + times(x * du, logistic_slope(u)))


# Reductions


def spread(g, x, axes):
    return np.broadcast_to(keep(g, x, axes), x.shape)


def extreme(largest, x, axes, keepdims=True):
    ufunc = np.maximum if largest else np.minimum
    return ufunc.reduce(x, axes_of(x, axes), keepdims=keepdims, initial=limit(x.dtype, not largest))


def extreme_gradient(largest, g, x, axes, keepdims=True):
    won = (x == extreme(largest, x, axes)) | np.isnan(x)
    return np.where(won, keep(g, x, axes) / total(won.astype(g.dtype), axes), 0)


def arg_extreme(function, x, axis, keepdims):
    return np.asarray(function(widen(x), axis, keepdims=keepdims), np.int64)


for _name, _largest in (("reduce_min", False), ("reduce_max", True)):
    define(_name, functools.partial(extreme, _largest), functools.partial(extreme_gradient, _largest))
KERNELS["argmin"] = functools.partial(arg_extreme, np.argmin)
KERNELS["argmax"] = functools.partial(arg_extreme, np.argmax)

define("sum", total, lambda g, x, axes, keepdims: spread(g, x, axes), totalled)


def mean(x, axes, keepdims, dtype):
    if dtype is not None and not is_float(np.dtype(dtype)):
        raise subgrad.Unsupported("an integer mean")
    return lift(average, floating)(x, axes=axes, keepdims=keepdims, dtype=dtype)


KERNELS["mean"] = mean


@gradient("mean")
def mean_gradient(g, x, axes, keepdims):
    return spread(g, x, axes) / count_of(x, axes)


kernel("prod", totalled)(functools.partial(fold, np.multiply))


@gradient("prod")
def prod_gradient(g, x, axes, keepdims):
    r = rows(x, axes)
    others = cumprod(r, -1, True, False) * cumprod(r, -1, True, True)
    return keep(g, x, axes) * unrows(others, x, axes)


@kernel("logsumexp", floating)
def logsumexp(x, axes, keepdims=True):
    top = extreme(True, x, axes)
    top = np.where(np.isfinite(top), top, 0)
    return keep(top + np.log(total(np.exp(x - top), axes)), x, axes, keepdims)


@gradient("logsumexp")
def logsumexp_gradient(g, x, axes, keepdims):
    e = np.exp(x - extreme(True, x, axes))
    return np.where(x == -np.inf, 0, keep(g, x, axes) * (e / total(e, axes)))


@kernel("var", floating)
def var(x, axes, keepdims, correction):
    squares = total(np.square(x - average(x, axes)), axes, keepdims)
    return squares / max(count_of(x, axes) - correction, 0)


@gradient("var")
def var_gradient(g, x, axes, keepdims, correction):
    return keep(g, x, axes) * (2 * (x - average(x, axes)) / max(count_of(x, axes) - correction, 0))


@kernel("norm", floating)
def norm(x, axes, keepdims, p):
    size = np.abs(x)
    if p == 0:
        return total((x != 0).astype(x.dtype), axes, keepdims)
    if p == 1:
        return total(size, axes, keepdims)
    scale = np.maximum(extreme(p > 0, size, axes), 0)
    if math.isinf(p):
        return keep(scale, x, axes, keepdims)
    scale = np.where(np.isfinite(scale) & (scale > 0), scale, 1)
    return keep(scale * total((size / scale) ** p, axes) ** (1 / p), x, axes, keepdims)


@gradient("norm")
def norm_gradient(g, x, axes, keepdims, p):
    if p == 0:
        return np.zeros_like(x)
    if math.isinf(p):
        return np.sign(x) * extreme_gradient(p > 0, g, np.abs(x), axes)
    slope = np.sign(x) * (np.abs(x) / norm(x, axes, True, p)) ** (p - 1)
    return np.where(x == 0, 0, keep(g, x, axes) * slope)


# Softmax and normalization


@kernel("softmax", floating)
def softmax(x, axis):
    e = np.exp(x - extreme(True, x, [axis]))
    return e / total(e, [axis])


@gradient("softmax")
def softmax_gradient(g, x, axis):
    y = softmax(x, axis)
    return y * (g - total(g * y, [axis]))


@kernel("log_softmax", floating)
def log_softmax(x, axis):
    x = x - extreme(True, x, [axis])
    return x - np.log(total(np.exp(x), [axis]))


@gradient("log_softmax")
def log_softmax_gradient(g, x, axis):
    return g - softmax(x, axis) * total(g, [axis])


def standardized(x, eps):
    centered = x - average(x, [-1])
    scale = 1 / np.sqrt(average(np.square(centered), [-1]) + eps)
    return centered * scale, scale


def affine(y, weight, bias):
    y = y if weight is None else y * weight
    return y if bias is None else y + bias


@kernel("layer_norm", floating)
def layer_norm(x, weight, bias, eps):
    return affine(standardized(x, eps)[0], weight, bias)


@gradient("layer_norm")
def layer_norm_gradient(g, x, weight, bias, eps):
    y, scale = standardized(x, eps)
    dy = affine(g, weight, None)
    return scale * (dy - average(dy, [-1]) - y * average(dy * y, [-1])), g * y, g


def labelled(logits, target, ignore_index):
    """Gives the axis of the classes, the one-hot labels, and which samples count."""
    if is_float(target.dtype):
        raise subgrad.Unsupported("probabilities as the target")
    axis = min(1, logits.ndim - 1)
    target = target.astype(np.int64)
    counted = np.full(target.shape, True) if ignore_index is None else target != ignore_index
    classes = np.arange(logits.shape[axis])
    if np.any(counted & ~np.isin(target, classes)):
        raise ValueError("a label is out of range")
    return axis, np.moveaxis(target[..., None] == classes, -1, axis), counted


def loss_terms(logits, target, ignore_index):
    """Gives each sample's loss against its label and against even odds, and whether it counts."""
    axis, hot, counted = labelled(logits, target, ignore_index)
    losses = -log_softmax(logits, axis)
    return total(np.where(hot, losses, 0), [axis], False), average(losses, [axis], False), counted


def reduced_loss(losses, counted, reduction):
    if reduction == "none":
        return losses
    return total(losses, None, False) / (int(counted.sum()) if reduction == "mean" else 1)


@kernel("cross_entropy", floating, exempt=[1])
def cross_entropy(logits, target, ignore_index, label_smoothing, reduction):
    losses, even, counted = loss_terms(logits, target, ignore_index)
    if label_smoothing:
        losses = (1 - label_smoothing) * losses + label_smoothing * even
    return reduced_loss(np.where(counted, losses, 0), counted, reduction)


@gradient("cross_entropy", exempt=[1])
def cross_entropy_gradient(g, logits, target, ignore_index, label_smoothing, reduction):
    axis, hot, counted = labelled(logits, target, ignore_index)
    g = np.broadcast_to(g / int(counted.sum()) if reduction == "mean" else g, counted.shape)
    odds = hot.astype(g.dtype) * (1 - label_smoothing) + label_smoothing / logits.shape[axis]
    dx = np.expand_dims(g, axis) * (softmax(logits, axis) - odds)
    return np.where(np.expand_dims(counted, axis), dx, 0), None


# Scans


@kernel("cumsum", totalled)
def cumsum(x, axis, exclusive, reverse):
    return scan(np.add, 0, x, axis, exclusive, reverse)


@gradient("cumsum")
def cumsum_gradient(g, x, axis, exclusive, reverse):
    return cumsum(g, axis, exclusive, not reverse)


@kernel("cumprod", totalled)
def cumprod(x, axis, exclusive, reverse):
    return scan(np.multiply, 1, x, axis, exclusive, reverse)


@gradient("cumprod")
@scan_gradient
def cumprod_gradient(g, x):
    return cumprod(x, -1, True, False) * recur_backwards(g, x)


@kernel("cummax")
def cummax(x, axis, exclusive, reverse):
    return scan(np.maximum, limit(x.dtype, False), x, axis, exclusive, reverse)


@gradient("cummax")
@scan_gradient
def cummax_gradient(g, x):
    leads = (x == np.maximum.accumulate(x, -1)) | np.isnan(x)
    latest = np.maximum.accumulate(np.where(leads, np.arange(x.shape[-1]), 0), -1)
    return scattered(x, along(latest, -1), g)


@kernel("logcumsumexp", floating)
def logcumsumexp(x, axis, exclusive, reverse):
    return scan(np.logaddexp, -np.inf, x, axis, exclusive, reverse)


@gradient("logcumsumexp")
@scan_gradient
def logcumsumexp_gradient(g, x):
    # The shares come from differences to the running maximum, which a large x does not round.
    top = np.maximum.accumulate(x, -1)
    own = np.where(x == -np.inf, 0, np.exp(x - top))
    decay = np.where(top == -np.inf, 0, np.exp(delayed(top, -np.inf) - top))
    sums = recur_backwards(own[..., ::-1], np.roll(decay[..., ::-1], 1, -1))[..., ::-1]
    return times(recur_backwards(np.where(sums == 0, 0, g / sums), decay), own)


# Copies and indexing


def sliced(x, axis, start, stop, step):
    lead = (slice(None),) * axis_of(axis, x.ndim)
    return x[(*lead, slice(start, stop, step))]


def take(x, indices, axis):
    return np.take(x, indices.astype(np.int64), axis)


def take_along_axis(x, indices, axis):
    return np.take_along_axis(x, indices.astype(np.int64), axis)


for _name, _gather in {
    "reshape": lambda x, shape: x.reshape(shape),
    "permute": lambda x, axes: x.transpose(axes),
    "slice": sliced,
    "flip": lambda x, axes: np.flip(x, axes_of(x, axes)),
    "tile": lambda x, repeats: np.tile(x, repeats),
    "take": take,
    "take_along_axis": take_along_axis,
}.items():
    define(_name, _gather, gather_gradient(_gather), exempt=[1])

define("cast", lambda x: x, lambda g, x: g)


@kernel("concat")
def concat(*parts, axis):
    return np.concatenate(parts, axis)


@gradient("concat")
def concat_gradient(g, *parts, axis):
    return tuple(np.split(g, np.cumsum([part.shape[axis] for part in parts])[:-1], axis))


def interior(x, before):
    return tuple(slice(start, start + n) for start, n in zip(before, x.shape, strict=True))


@kernel("pad")
def pad(x, before, after, value):
    if min([0, *before, *after]) < 0:
        raise subgrad.Unsupported("negative widths")
    shape = [sum(sizes) for sizes in zip(before, x.shape, after, strict=True)]
    y = np.full(shape, convert(value, x.dtype))
    y[interior(x, before)] = x
    return y


@gradient("pad")
def pad_gradient(g, x, before, after, value):
    return g[interior(x, before)]


@kernel("scatter_add", exempt=[1])
def scatter_add(x, index, source, axis):
    y = x.copy()
    np.add.at(y, along(index, axis), source[interior(index, [0] * index.ndim)])
    return y


@gradient("scatter_add", exempt=[1])
def scatter_add_gradient(g, x, index, source, axis):
    dsource = np.zeros_like(source)
    dsource[interior(index, [0] * index.ndim)] = g[along(index, axis)]
    return g, None, dsource


# Sorting


@kernel("sort")
def sort(x, axis, descending):
    lines = to_lines(x, axis, descending)
    order = np.argsort(lines, -1, kind="stable").astype(np.int64)
    order = from_lines(lines.shape[-1] - 1 - order if descending else order, axis, descending)
    return np.take_along_axis(x, order, axis), order


@gradient("sort")
def sort_gradient(g, x, axis, descending):
    return scattered(x, along(sort(x, axis, descending)[1], axis), g)


@kernel("topk")
def topk(x, k, axis, largest):
    if not 0 <= k <= x.shape[axis]:
        raise ValueError("k is out of range")
    return tuple(sliced(y, axis, 0, k, 1) for y in sort(x, axis, largest))


@gradient("topk")
def topk_gradient(g, x, k, axis, largest):
    return scattered(x, along(topk(x, k, axis, largest)[1], axis), g)


# Products and pools

kernel("matmul")(np.matmul)


@gradient("matmul")
def matmul_gradient(g, x, y):
    a, b = x, y
    if y.ndim == 1:
        b, g = y[:, None], g[..., None]
    if x.ndim == 1:
        a, g = x[None], g[..., None, :]
    dx, dy = g @ b.swapaxes(-1, -2), a.swapaxes(-1, -2) @ g
    return sum_to(dx, a.shape).reshape(x.shape), sum_to(dy, b.shape).reshape(y.shape)


def windows(x, kernel, stride, padding, fill):
    """Lays out each window over the last two axes along a new last axis."""
    kernel, stride, padding = (np.broadcast_to(v, 2) for v in (kernel, stride or kernel, padding))
    widths = [0] * (x.ndim - 2) + padding.tolist()
    view = np.lib.stride_tricks.sliding_window_view(pad(x, widths, widths, fill), kernel, (-2, -1))
    view = view[..., :: stride[0], :: stride[1], :, :]
    return view.reshape(*view.shape[:-2], kernel.prod())


def window_places(x, kernel, stride, padding):
    """The flat index of each element of each window, and -1 in the padding."""
    return windows(np.arange(x.size).reshape(x.shape), kernel, stride, padding, -1)


def from_windows(x, places, g):
    inside = places >= 0
    return scattered(x.ravel(), places[inside], g[inside]).reshape(x.shape)


@kernel("max_pool2d")
def max_pool2d(x, kernel, stride, padding):
    return windows(x, kernel, stride, padding, limit(x.dtype, False)).max(-1)


@gradient("max_pool2d")
def max_pool2d_gradient(g, x, kernel, stride, padding):
    values = windows(x, kernel, stride, padding, -np.inf)
    places = window_places(x, kernel, stride, padding)
    won = ((values == values.max(-1, keepdims=True)) | np.isnan(values)) & (places >= 0)
    return from_windows(x, np.take_along_axis(places, won.argmax(-1)[..., None], -1)[..., 0], g)


@kernel("avg_pool2d", floating)
def avg_pool2d(x, kernel, stride, padding):
    return average(windows(x, kernel, stride, padding, 0), [-1], False)


@gradient("avg_pool2d")
def avg_pool2d_gradient(g, x, kernel, stride, padding):
    places = window_places(x, kernel, stride, padding)
    return from_windows(x, places, np.broadcast_to(g[..., None] / places.shape[-1], places.shape))
