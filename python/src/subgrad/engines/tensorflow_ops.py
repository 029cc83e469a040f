"""Each op as a TensorFlow user would spell it. TensorFlow and its converter send no telemetry."""

from collections.abc import Callable

import tensorflow as tf

from .._request import Unsupported
from ._spelling import Attrs, Library, Op, Tensor, from_start, plain, same_names

TF = Library(
    dtype=lambda x: x.dtype.name,
    cast=tf.cast,
    full=lambda shape, value, dtype: tf.fill(shape, tf.constant(value, dtype)),
    reshape=lambda x, shape: tf.reshape(x, integers(shape)),
    permute=lambda x, axes: tf.transpose(x, integers(axes)),
    broadcast_to=lambda x, shape: tf.broadcast_to(x, integers(shape)),
    flip=lambda x, axes: tf.reverse(x, integers(axes)),
    concat=lambda parts, axis: tf.concat(list(parts), axis),
    where=tf.where,
)

MOST_SCAN_STEPS = 1024  # each takes about a millisecond with its gradient, so a long scan would pass for a hang


def integers(values: list[int]) -> Tensor:
    """An empty list would become float32."""
    return tf.constant(values, tf.int32)


def floating(x: Tensor) -> Tensor:
    """For the functions that would take integers, and give no fraction."""
    return x if x.dtype.is_floating else tf.cast(x, tf.float32)


def of_truths(f: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda *inputs, **options: f(*(tf.cast(x, tf.bool) for x in inputs), **options)


def reduction(f: Callable[..., Tensor]) -> Op:
    def op(a: Attrs, x: Tensor) -> Tensor:
        if a.get("correction"):
            raise Unsupported("TensorFlow's variance has no correction")
        return f(TF.in_dtype(a, x), axis=integers(a["axes"]) if "axes" in a else None, keepdims=a["keepdims"])

    return op


def norm(a: Attrs, x: Tensor) -> Tensor:
    if a["p"] <= 0:
        raise Unsupported("tf.norm takes only a positive order")
    return TF.merged(a, floating(x), lambda rows: tf.norm(rows, a["p"], -1))


def place_of(f: Callable[..., Tensor]) -> Op:
    def op(a: Attrs, x: Tensor) -> Tensor:
        if "axis" not in a:
            return TF.merged(a, x, lambda row: f(row, 0))
        return tf.expand_dims(f(x, a["axis"]), a["axis"]) if a["keepdims"] else f(x, a["axis"])

    return op


def scan(f: Callable[..., Tensor]) -> Op:
    return lambda a, x: f(TF.in_dtype(a, x), a["axis"], a["exclusive"], a["reverse"])


def stepwise(a: Attrs, f: Callable[..., Tensor], *inputs: Tensor, from_zero: bool = False) -> Tensor:
    """tf.scan along any axis, for the scans that have no kernel."""
    axes = list(range(len(inputs[0].shape)))
    axis = from_start(a["axis"], len(axes))
    if inputs[0].shape[axis] == 0:
        return inputs[0]
    if inputs[0].shape[axis] > MOST_SCAN_STEPS:
        raise Unsupported(f"tf.scan is too slow for over {MOST_SCAN_STEPS} steps")
    axes[0], axes[axis] = axis, 0
    rows = [TF.permute(x, axes) for x in inputs]
    elements, start = (rows, tf.zeros_like(rows[0][0])) if from_zero else (rows[0], None)
    return TF.permute(tf.scan(f, elements, start, reverse=a["reverse"]), axes)


def linear_scan(a: Attrs, *pair: Tensor) -> Tensor:
    shape = list(tf.broadcast_static_shape(*(x.shape for x in pair)))
    return stepwise(a, lambda h, row: row[0] * h + row[1], *(TF.broadcast_to(x, shape) for x in pair), from_zero=True)


def clamp(a: Attrs, x: Tensor) -> Tensor:
    if x.dtype.is_integer and not all(x.dtype.min <= bound <= x.dtype.max for bound in a.values()):
        raise Unsupported("TensorFlow takes only bounds of the tensor's own dtype")
    bounds = {name: tf.constant(bound, x.dtype) for name, bound in a.items()}
    if not bounds:
        return tf.identity(x)
    if len(bounds) == 2:
        return tf.clip_by_value(x, bounds["min"], bounds["max"])
    return tf.maximum(x, bounds["min"]) if "min" in a else tf.minimum(x, bounds["max"])


def pad(a: Attrs, x: Tensor) -> Tensor:
    widths = tf.reshape(integers([n for pair in zip(a["before"], a["after"], strict=True) for n in pair]), [-1, 2])
    value = tf.constant(a["value"], tf.int64 if type(a["value"]) is int else tf.float64)  # each is exact
    return tf.pad(x, widths, constant_values=tf.cast(value, x.dtype))


def take(a: Attrs, x: Tensor, index: Tensor) -> Tensor:
    x, axis = (x, a["axis"]) if "axis" in a else (tf.reshape(x, [-1]), 0)
    return tf.gather(x, TF.indices(index, x.shape[axis]), axis=from_start(axis, len(x.shape)))


def matmul(_: Attrs, x: Tensor, y: Tensor) -> Tensor:
    row, column = len(x.shape) == 1, len(y.shape) == 1
    product = tf.matmul(x[None] if row else x, y[:, None] if column else y)
    return tf.squeeze(product, [-2] * row + [-1] * column) if row or column else product


def sort(a: Attrs, x: Tensor) -> tuple[Tensor, ...]:
    direction = "DESCENDING" if a["descending"] else "ASCENDING"
    return tf.sort(x, a["axis"], direction), tf.argsort(x, a["axis"], direction, stable=True)


OPS: dict[str, Op] = {
    **TF.views(),
    **same_names(tf.math, "add pow square sqrt rsqrt abs sign floor ceil round exp expm1 log log1p sin cos"),
    **same_names(tf.math, "asin acos atan tanh erf sigmoid softplus"),
    **same_names(tf.math, "equal not_equal less less_equal greater greater_equal"),
    **same_names(tf.nn, "relu silu"),
    "sub": plain(tf.subtract),
    "mul": plain(tf.multiply),
    "div": plain(tf.truediv),
    "reciprocal": lambda _, x: tf.math.reciprocal(floating(x)),
    "neg": plain(tf.negative),
    "floor_divide": plain(tf.math.floordiv),
    "remainder": plain(tf.math.floormod),
    "fmod": plain(tf.truncatemod),
    "logaddexp": plain(tf.experimental.numpy.logaddexp),
    "clamp": clamp,
    "minimum": TF.placed(tf.minimum),
    "maximum": TF.placed(tf.maximum),
    "leaky_relu": lambda a, x: tf.nn.leaky_relu(x, float(a["slope"])),
    "gelu": lambda a, x: tf.nn.gelu(x, a["approximate"]),
    "softmax": lambda a, x: tf.nn.softmax(x, a["axis"]),
    "log_softmax": lambda a, x: tf.nn.log_softmax(x, a["axis"]),
    "logical_and": plain(of_truths(tf.logical_and)),
    "logical_or": plain(of_truths(tf.logical_or)),
    "logical_not": plain(of_truths(tf.logical_not)),
    "isnan": plain(tf.math.is_nan),
    "isinf": plain(tf.math.is_inf),
    "isfinite": plain(tf.math.is_finite),
    "sum": reduction(tf.reduce_sum),
    "mean": reduction(tf.reduce_mean),
    "prod": reduction(tf.reduce_prod),
    "logsumexp": reduction(tf.reduce_logsumexp),
    "var": reduction(tf.math.reduce_variance),
    "stddev": reduction(tf.math.reduce_std),
    "norm": norm,
    "any": reduction(of_truths(tf.reduce_any)),
    "all": reduction(of_truths(tf.reduce_all)),
    "reduce_min": reduction(tf.reduce_min),
    "reduce_max": reduction(tf.reduce_max),
    "argmin": place_of(tf.argmin),
    "argmax": place_of(tf.argmax),
    "cumsum": scan(tf.cumsum),
    "cumprod": scan(tf.math.cumprod),
    "logcumsumexp": scan(tf.math.cumulative_logsumexp),
    "cummin": TF.scan("cummin", lambda a, x: stepwise(a, tf.minimum, x), reverses=True),
    "cummax": TF.scan("cummax", lambda a, x: stepwise(a, tf.maximum, x), reverses=True),
    "linear_scan": linear_scan,
    "squeeze": lambda a, x: x if a.get("axes") == [] else tf.squeeze(x, a.get("axes")),
    "unsqueeze": lambda a, x: tf.expand_dims(x, a["axis"]),
    "detach": plain(tf.stop_gradient),
    "clone": plain(tf.identity),
    "stack": lambda a, *parts: tf.stack(parts, a["axis"]),
    "split": lambda a, x: tf.split(x, a["sizes"], a["axis"]),
    "pad": pad,
    "take": take,
    "matmul": matmul,
    "sort": sort,
}

# How TensorFlow says that it lacks a kernel or a gradient.
LACKS = (
    "Could not find device for node",
    "No (registered|OpKernel)",
    "not in (the )?list of allowed values",
    "UnimplementedError",
    "[Nn]o gradient defined|gradient registry has no entry",
    "Invalid dtype",
)
