"""Checks the gradient of a PyTorch or JAX function, through `subgrad check-function`."""

import contextlib
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from ._function import Function
from ._messages import Message, receive, send
from ._program import find_program
from ._request import Request, Unsupported, as_tuple, is_floating


@dataclass(frozen=True, repr=False)
class Report:
    """What `gradcheck` found. It is true only if the check passed."""

    outcome: str
    verdict: str
    message: str

    @property
    def passed(self) -> bool:
        return self.outcome == "passed"

    @property
    def failed(self) -> bool:
        return self.outcome == "failed"

    @property
    def undecided(self) -> bool:
        return self.outcome == "undecided"

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return f"{self.outcome} ({self.verdict}): {self.message}"

    def __repr__(self) -> str:
        # pytest cuts the middle out of a repr of over 240 characters.
        return f"<{textwrap.shorten(str(self), 235, placeholder=' ...')}>"


def gradcheck(
    f: Callable[..., Any],
    inputs: Any,
    *,
    seed: int = 0,
    tolerance: float | None = None,
    effort: float | None = None,
    widen: bool = True,
) -> Report:
    """Checks the gradient of `f(*inputs)` against its values nearby, at kinks too.

    `inputs` is a PyTorch tensor or a JAX array, or a sequence that has some. The floating ones are varied, or those of
    them that require a gradient if any does. With `widen`, the check is in float64 if `f` can compute in it.
    """
    program = find_program()
    given = {"seed": seed, "tolerance": tolerance, "effort": effort}
    options = {name: np.asarray(value).item() for name, value in given.items() if value is not None}
    arguments = as_tuple(inputs)
    kind = _kind_of(arguments)
    own = kind(f, arguments, wide=False)
    if not own.point:
        raise ValueError("gradcheck needs an input with a floating dtype")
    if widen and own.can_widen() and _keeps_float64(wide := kind(f, arguments, wide=True)):
        report = _check(program, wide, options)
        if not report.undecided:  # else f may round to a narrower dtype inside
            return report
    return _check(program, own, options)


def _kind_of(arguments: tuple[Any, ...]) -> type[Function]:
    """A library that has not been imported has made no tensors."""
    if "torch" in sys.modules and any(isinstance(x, sys.modules["torch"].Tensor) for x in arguments):
        from ._torch import TorchFunction

        return TorchFunction
    if "jax" in sys.modules and any(isinstance(x, sys.modules["jax"].Array) for x in arguments):
        from ._jax import JaxFunction

        return JaxFunction
    kinds = ", ".join(type(x).__name__ for x in arguments) or "none"
    raise TypeError(f"gradcheck needs a PyTorch tensor or a JAX array among the inputs, but got {kinds}")


def _keeps_float64(function: Function) -> bool:
    try:
        results = function.evaluate(function.point, {}, []).outputs
        floating = {name: y for name, y in results.items() if is_floating(y.dtype.name)}
        function.evaluate(function.point, {name: np.ones_like(y) for name, y in floating.items()}, list(function.point))
    except Exception:
        return False
    return all(y.dtype == np.float64 for y in floating.values())


def _check(program: str, function: Function, options: dict[str, Any]) -> Report:
    with tempfile.TemporaryFile() as errors:
        child = subprocess.Popen(
            [program, "check-function"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors
        )
        assert child.stdin and child.stdout
        try:
            report = _converse(child.stdout, child.stdin, function, options)
            if report is None:
                status = child.wait()
                errors.seek(0)
                cause = errors.read().decode(errors="replace").strip() or f"{program} ended with status {status}"
                raise ValueError(cause) if status == 2 else RuntimeError(cause)
        finally:
            child.kill()
            with contextlib.suppress(BrokenPipeError):
                child.stdin.close()
            child.stdout.close()
            child.wait()
    if report.passed and not function.uses_inputs:
        return Report("undecided", "nothing_to_check", "no result is computed from the arguments that f was given")
    return report


def _converse(reader: IO[bytes], writer: IO[bytes], function: Function, options: dict[str, Any]) -> Report | None:
    """None if the program ends without a report."""
    names = list(function.point)
    tensors = {f"input/{name}": x for name, x in function.point.items()}
    message = Message({"inputs": names, "varied": names, **options}, tensors)
    while True:
        with contextlib.suppress(BrokenPipeError):
            send(writer, message)
        if (received := receive(reader)) is None:
            return None
        if report := received.body.get("report"):
            return Report(report["outcome"], report["verdict"], report["message"])
        request = Request.parse(received)
        reply = function.evaluate(request.inputs, request.grad_outputs, request.gradients)
        try:
            message = reply.message()
        except Unsupported as reason:
            raise TypeError(str(reason)) from None
