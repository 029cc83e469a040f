"""JAX with 64-bit types, with `jit` around each op: a whole program under `jit` might not round between its steps.

It sends no telemetry.
"""

import functools
import itertools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .._request import Reply, Request, is_floating, zeros_for_none
from ._runner import refusals, run
from ._spelling import Attrs, Library, Op, Tensor, plain, same_names

jax.config.update("jax_enable_x64", True)

JAX = Library(
    dtype=lambda x: x.dtype.name,
    cast=lambda x, dtype: x.astype(dtype),
    full=jnp.full,
    reshape=jnp.reshape,
    permute=jnp.transpose,
    broadcast_to=jnp.broadcast_to,
    flip=jnp.flip,
    concat=jnp.concatenate,
    where=jnp.where,
)


def axes(a: Attrs) -> tuple[int, ...] | None:
    return tuple(a["axes"]) if "axes" in a else None


def reduction(f: Callable[..., Tensor], **names: str) -> Op:
    return lambda a, x: f(x, axis=axes(a), keepdims=a["keepdims"], **{k: a.get(ours) for k, ours in names.items()})


def scan(name: str, f: Callable[..., Tensor]) -> Op:
    return JAX.scan(name, lambda a, x: f(x, a["axis"], reverse=a["reverse"]), reverses=True)


def linear_step(h: Tensor, pair: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    h = pair[0] * h + pair[1]
    return h, h


def linear_scan(a: Attrs, x: Tensor, y: Tensor) -> Tensor:
    factors, terms = (jnp.moveaxis(t, a["axis"], 0) for t in jnp.broadcast_arrays(x, y))
    _, h = lax.scan(linear_step, jnp.zeros(terms.shape[1:], terms.dtype), (factors, terms), reverse=a["reverse"])
    return jnp.moveaxis(h, 0, a["axis"])


def sort(a: Attrs, x: Tensor) -> tuple[Tensor, ...]:
    return tuple(f(x, a["axis"], descending=a["descending"], stable=True) for f in (jnp.sort, jnp.argsort))


SAME_NAME = """add floor_divide remainder fmod pow square sqrt reciprocal logaddexp abs sign floor ceil round exp expm1
    log log1p sin cos asin acos atan tanh isnan isinf isfinite equal not_equal less less_equal greater greater_equal
    logical_and logical_or logical_not matmul"""

OPS: dict[str, Op] = {
    **JAX.views(),
    **same_names(jnp, SAME_NAME),
    **same_names(lax, "rsqrt erf"),
    **same_names(jax.nn, "relu sigmoid silu softplus"),
    "sub": plain(jnp.subtract),
    "mul": plain(jnp.multiply),
    "div": plain(jnp.divide),
    "neg": plain(jnp.negative),
    "clamp": lambda a, x: jnp.clip(x, a.get("min"), a.get("max")),
    "nan_to_num": lambda a, x: jnp.nan_to_num(x, **a),
    "minimum": JAX.placed(jnp.minimum),
    "maximum": JAX.placed(jnp.maximum),
    "leaky_relu": lambda a, x: jax.nn.leaky_relu(x, float(a["slope"])),
    "gelu": lambda a, x: jax.nn.gelu(x, a["approximate"]),
    "softmax": lambda a, x: jax.nn.softmax(x, a["axis"]),
    "log_softmax": lambda a, x: jax.nn.log_softmax(x, a["axis"]),
    "sum": reduction(jnp.sum, dtype="dtype"),
    "mean": reduction(jnp.mean, dtype="dtype"),
    "prod": reduction(jnp.prod, dtype="dtype"),
    "logsumexp": reduction(jax.nn.logsumexp),
    "var": reduction(jnp.var, correction="correction"),
    "stddev": reduction(jnp.std, correction="correction"),
    "norm": reduction(jnp.linalg.vector_norm, ord="p"),
    "any": reduction(jnp.any),
    "all": reduction(jnp.all),
    "reduce_min": reduction(jnp.min),
    "reduce_max": reduction(jnp.max),
    "argmin": lambda a, x: jnp.argmin(x, **a),
    "argmax": lambda a, x: jnp.argmax(x, **a),
    "cumsum": JAX.scan("cumsum", lambda a, x: jnp.cumsum(x, a["axis"], a.get("dtype"))),
    "cumprod": JAX.scan("cumprod", lambda a, x: jnp.cumprod(x, a["axis"], a.get("dtype"))),
    "cummin": scan("cummin", lax.cummin),
    "cummax": scan("cummax", lax.cummax),
    "logcumsumexp": scan("logcumsumexp", lax.cumlogsumexp),
    "linear_scan": linear_scan,
    "squeeze": lambda a, x: jnp.squeeze(x, axes(a)),
    "unsqueeze": lambda a, x: jnp.expand_dims(x, a["axis"]),
    "detach": plain(lax.stop_gradient),
    "clone": plain(jnp.copy),
    "stack": lambda a, *parts: jnp.stack(parts, a["axis"]),
    "split": lambda a, x: lax.split(x, a["sizes"], a["axis"]),
    "tile": lambda a, x: jnp.tile(x, a["repeats"]),
    "pad": lambda a, x: jnp.pad(x, list(zip(a["before"], a["after"], strict=True)), constant_values=a["value"]),
    "tril": lambda a, x: jnp.tril(x, a["diagonal"]),
    "triu": lambda a, x: jnp.triu(x, a["diagonal"]),
    "take": lambda a, x, index: jnp.take(x, index, a.get("axis")),
    "take_along_axis": lambda a, x, index: jnp.take_along_axis(x, index, a["axis"]),
    "sort": sort,
}

GREETING = {"version": jax.__version__, "ops": list(OPS)}

_requests = itertools.count(1)
_compiled: dict[tuple[str, str], Callable[..., Tensor]] = {}


def compiled(name: str, a: Attrs, *inputs: Tensor) -> Tensor:
    """Without `jit`, the gradient of a scan is compiled in hundreds of pieces, which takes many seconds."""
    return _compiled.setdefault((name, repr(a)), jax.jit(functools.partial(OPS[name], a)))(*inputs)


JITTED: dict[str, Op] = {name: functools.partial(compiled, name) for name in OPS}


@refusals("NotImplementedError", "does not accept dtype", "not inexact", "not supported", "[Uu]nsupported")
def answer(request: Request) -> Reply:
    if next(_requests) % 250 == 0:
        _compiled.clear()
        jax.clear_caches()  # it keeps a compiled kernel for each shape that it has seen
    inputs = {name: jnp.asarray(x) for name, x in request.inputs.items()}

    def forward(*varied: Tensor) -> tuple[list[Tensor], dict[str, Tensor]]:
        values = run(JAX, JITTED, request.steps, inputs | dict(zip(request.gradients, varied, strict=True)))
        return [values[name] for name in request.grad_outputs], {name: values[name] for name in request.outputs}

    if not request.gradients:
        return Reply({name: np.asarray(y) for name, y in forward()[1].items()})
    results, backward, outputs = jax.vjp(forward, *(inputs[name] for name in request.gradients), has_aux=True)
    if not all(is_floating(y.dtype.name) for y in results):
        raise TypeError("only a floating result has a gradient")
    found = backward([jnp.asarray(g, y.dtype) for y, g in zip(results, request.grad_outputs.values(), strict=True)])
    gradients = zeros_for_none([np.asarray(g) for g in found], request.gradients, request.inputs)
    return Reply({name: np.asarray(y) for name, y in outputs.items()}, gradients)
