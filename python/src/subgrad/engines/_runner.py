"""Runs the steps of a request through a library's table of ops."""

import contextlib
import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from .._request import Step, Unsupported, as_tuple, is_floating, is_operand
from ._spelling import Attrs, Library, Op, Tensor, names

_INTEGERS = names("bool uint8 int8 int16 int32 int64")

# These give float32 for integers.
_FRACTIONAL = names("""div sqrt rsqrt reciprocal logaddexp exp expm1 log log1p sin cos asin acos atan tanh erf
    log2 log10 tan atan2 hypot sinh cosh asinh acosh atanh erfc erfinv lgamma digamma polygamma lerp elu celu selu mish
    softsign log_sigmoid tanhshrink glu softmin hardtanh relu6 hardsigmoid hardswish softshrink hardshrink threshold
    prelu leaky_relu sigmoid silu softplus gelu softmax log_softmax mean logsumexp var stddev norm logcumsumexp mse_loss
    l1_loss huber_loss smooth_l1_loss cosine_similarity cosine_embedding_loss kl_div binary_cross_entropy
    weighted_binary_cross_entropy_with_logits binary_cross_entropy_with_logits""")


def run(library: Library, ops: dict[str, Op], steps: Sequence[Step], inputs: dict[str, Tensor]) -> dict[str, Tensor]:
    """The inputs and all that the steps make of them, by name."""
    values = dict(inputs)
    for step in steps:
        if step.op not in ops:
            raise Unsupported(f"there is no {step.op}")
        results = _call(library, ops[step.op], step, [values[name] if name else None for name in step.inputs])
        values.update(zip(step.outputs, as_tuple(results), strict=False))
    return values


@contextlib.contextmanager
def refusals(*patterns: str) -> Iterator[None]:
    """Turns the errors by which a library says that it lacks something into skips, with the line that says so."""
    try:
        yield
    except Unsupported:
        raise
    except Exception as error:
        for line in f"{type(error).__name__}: {error}".splitlines():
            if any(re.search(pattern, line) for pattern in patterns):
                raise Unsupported(line.strip()[:300]) from error
        raise


def _promoted(a: str, b: str) -> str:
    if {a, b} == {"uint8", "int8"}:
        return "int16"
    if {a, b} == {"float16", "bfloat16"}:
        return "float32"
    return max(a, b, key=[*_INTEGERS, "float16", "bfloat16", "float32", "float64"].index)


def _attributes(step: Step) -> Attrs:
    """Leaves out `ties`, so that the library's own rule shows."""
    given = {name: value for name, value in step.attrs.items() if value is not None and name != "ties"}
    return {name: list(value) if isinstance(value, tuple) else value for name, value in given.items()}


def _call(library: Library, op: Op, step: Step, inputs: list[Tensor | None]) -> Any:
    attrs = _attributes(step)
    dtypes = {place: library.dtype(x) for place, x in enumerate(inputs) if x is not None}
    operands = {place: dtype for place, dtype in dtypes.items() if is_operand(step.op, place, dtype)}
    if not operands or step.op == "grad":
        return op(attrs, *inputs)

    def call_in(dtype: str) -> Any:
        cast = [x if operands.get(place, dtype) == dtype else library.cast(x, dtype) for place, x in enumerate(inputs)]
        return op(attrs, *cast)

    dtype = functools.reduce(_promoted, operands.values())
    if not is_floating(dtype) and step.op == "clamp" and any(isinstance(bound, float) for bound in attrs.values()):
        dtype = "float32"
    if dtype == "bool" and step.op == "clamp" and attrs:
        dtype = "int64"
    if is_floating(dtype) or step.op not in _FRACTIONAL:
        return call_in(dtype)
    with contextlib.suppress(Exception):  # the library's own form for integers comes first
        return call_in(dtype)
    return call_in("float32")
