"""PaddlePaddle on the CPU, in dynamic mode. It sends no telemetry."""

import warnings
from collections.abc import Callable

import ml_dtypes
import numpy as np
import paddle
import paddle.nn.functional as F

from .._messages import Array
from .._request import Reply, Request, Unsupported, zeros_for_none
from ._runner import refusals, run
from ._spelling import REDUCTIONS, Attrs, Library, Op, Tensor, from_start, plain, same_names

warnings.simplefilter("ignore")
paddle.set_device("cpu")
paddle.disable_signal_handler()


PADDLE = Library(
    dtype=lambda x: str(x.dtype).removeprefix("paddle."),
    cast=paddle.cast,
    full=lambda shape, value, dtype: to_tensor(np.full(shape, value, dtype)),
    reshape=paddle.reshape,
    permute=paddle.transpose,
    broadcast_to=paddle.broadcast_to,
    flip=paddle.flip,
    concat=paddle.concat,
    where=paddle.where,
)


def to_tensor(x: Array) -> Tensor:
    return paddle.to_tensor(x.view(np.uint16) if x.dtype == ml_dtypes.bfloat16 else x)


def to_array(x: Tensor) -> Array:
    array = np.asarray(x.numpy())
    return array.view(ml_dtypes.bfloat16) if array.dtype == np.uint16 else array


def reduction(f: Callable[..., Tensor], **names: str) -> Op:
    return lambda a, x: f(x, axis=a.get("axes"), keepdim=a["keepdims"], **{k: a.get(ours) for k, ours in names.items()})


def floating(x: Tensor) -> Tensor:
    """For the functions that are documented for floats, and do not check."""
    return x if x.is_floating_point() else x.astype("float32")


def stddev(a: Attrs, x: Tensor) -> Tensor:
    if a["correction"] not in (0, 1):
        raise Unsupported("paddle.std takes only a correction of 0 or 1")
    return paddle.std(floating(x), a.get("axes"), unbiased=a["correction"] == 1, keepdim=a["keepdims"])


def nan_to_num(a: Attrs, x: Tensor) -> Tensor:
    if PADDLE.dtype(x) not in ("float32", "float64"):  # it has only a bare assertion for this
        raise Unsupported("paddle.nan_to_num takes only float32 and float64")
    return paddle.nan_to_num(x, **a)


def take(a: Attrs, x: Tensor, index: Tensor) -> Tensor:
    x, axis = (x, from_start(a["axis"], x.ndim)) if "axis" in a else (x.flatten(), 0)
    y = paddle.index_select(x, PADDLE.indices(index, x.shape[axis]).flatten(), axis)
    return y.reshape([*x.shape[:axis], *index.shape, *x.shape[axis + 1 :]])


def sort(a: Attrs, x: Tensor) -> tuple[Tensor, ...]:
    return tuple(f(x, a["axis"], a["descending"], stable=True) for f in (paddle.sort, paddle.argsort))


NATIVE: dict[str, Op] = {
    **PADDLE.views(),
    **same_names(paddle, "add neg floor_divide remainder pow square sqrt rsqrt reciprocal logaddexp abs sign floor"),
    **same_names(paddle, "ceil round exp expm1 log log1p sin cos asin acos atan tanh erf isnan isinf isfinite"),
    **same_names(paddle, "equal not_equal less_equal greater_equal logical_and logical_or logical_not clone matmul"),
    **same_names(F, "relu sigmoid silu"),
    "softplus": lambda _, x: F.softplus(x, threshold=40),  # ours has none, and 40 is out of sight
    "sub": plain(paddle.subtract),
    "mul": plain(paddle.multiply),
    "div": plain(paddle.divide),
    "less": plain(paddle.less_than),
    "greater": plain(paddle.greater_than),
    "clamp": lambda a, x: paddle.clip(x, **a),
    "nan_to_num": nan_to_num,
    "minimum": PADDLE.placed(paddle.minimum),
    "maximum": PADDLE.placed(paddle.maximum),
    "leaky_relu": lambda a, x: F.leaky_relu(x, float(a["slope"])),
    "gelu": lambda a, x: F.gelu(x, a["approximate"]),
    "softmax": lambda a, x: F.softmax(x, a["axis"]),
    "log_softmax": lambda a, x: F.log_softmax(x, a["axis"]),
    "sum": reduction(paddle.sum, dtype="dtype"),
    "mean": lambda a, x: reduction(paddle.mean)(a, PADDLE.in_dtype(a, x)),
    "prod": reduction(paddle.prod, dtype="dtype"),
    "logsumexp": reduction(paddle.logsumexp),
    "var": lambda a, x: reduction(paddle.var, correction="correction")(a, floating(x)),
    "stddev": stddev,
    "norm": reduction(paddle.linalg.vector_norm, p="p"),
    "any": reduction(paddle.any),
    "all": reduction(paddle.all),
    "reduce_min": reduction(paddle.amin),
    "reduce_max": reduction(paddle.amax),
    "argmin": lambda a, x: paddle.argmin(x, a.get("axis"), a["keepdims"]),
    "argmax": lambda a, x: paddle.argmax(x, a.get("axis"), a["keepdims"]),
    "cumsum": PADDLE.scan("cumsum", lambda a, x: paddle.cumsum(x, a["axis"], a.get("dtype"))),
    "cumprod": PADDLE.scan("cumprod", lambda a, x: paddle.cumprod(x, a["axis"], dtype=a.get("dtype"))),
    "cummin": PADDLE.scan("cummin", lambda a, x: paddle.cummin(x, a["axis"])[0]),
    "cummax": PADDLE.scan("cummax", lambda a, x: paddle.cummax(x, a["axis"])[0]),
    "logcumsumexp": PADDLE.scan("logcumsumexp", lambda a, x: paddle.logcumsumexp(x, a["axis"])),
    "squeeze": lambda a, x: x if a.get("axes") == [] else paddle.squeeze(x, a.get("axes")),
    "unsqueeze": lambda a, x: paddle.unsqueeze(x, a["axis"]),
    "detach": lambda _, x: x.detach(),
    "stack": lambda a, *parts: paddle.stack(parts, a["axis"]),
    "split": lambda a, x: paddle.split(x, a["sizes"], a["axis"]),
    "tile": lambda a, x: paddle.tile(x, a["repeats"]),
    "tril": lambda a, x: paddle.tril(x, a["diagonal"]),
    "triu": lambda a, x: paddle.triu(x, a["diagonal"]),
    "take": take,
    "take_along_axis": lambda a, x, i: paddle.take_along_axis(*PADDLE.aligned(a, x, i), a["axis"], broadcast=False),
    "sort": sort,
}

OPS = NATIVE | {name: PADDLE.over_no_axes(NATIVE[name]) for name in REDUCTIONS}

GREETING = {"version": paddle.__version__, "ops": list(OPS)}


@refusals(
    "is not registered",
    r"\(Unimplemented\)",
    "NotImplementedError",
    "not support",
    "dimensions of logsumexp should be less or equal",
)
def answer(request: Request) -> Reply:
    inputs = {name: to_tensor(x) for name, x in request.inputs.items()}
    varied = [inputs[name] for name in request.gradients]
    for x in varied:
        x.stop_gradient = False
    values = run(PADDLE, OPS, request.steps, inputs)
    outputs = {name: to_array(values[name]) for name in request.outputs}
    tracked = {name: g for name, g in request.grad_outputs.items() if not values[name].stop_gradient}
    upstream = [to_tensor(g).astype(values[name].dtype) for name, g in tracked.items()]
    found = [None] * len(varied)
    if tracked:
        results = [values[name].clone() for name in tracked]  # it refuses a tensor that is there twice
        found = paddle.grad(results, varied, upstream, allow_unused=True)
    return Reply(
        outputs, zeros_for_none([None if g is None else to_array(g) for g in found], request.gradients, request.inputs)
    )
