"""An engine that is made of a user's functions over NumPy arrays."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

import numpy as np
import numpy.typing as npt

from . import _server
from ._kernel import Kernel
from ._messages import Array
from ._request import Reply, Request, Step, Unsupported, as_tuple, is_floating, is_operand, zeros_for_none

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass
class _Call:
    """A step that has run, as the backward pass needs it."""

    step: Step
    inputs: list[Array | None]
    results: tuple[Array, ...]
    several: bool


class Engine:
    """Kernels by the names of subgrad's ops. `subgrad fuzz --engine FILE.py` tests the engine that the file defines."""

    def __init__(self, name: str, version: str | None = None) -> None:
        self.name = name
        self.version = version
        self._ops: dict[str, Kernel] = {}
        self._dtypes: dict[str, list[str] | None] = {}
        self._gradients: dict[str, Kernel] = {}

    def op(self, name: str, *, dtypes: Iterable[npt.DTypeLike] | None = None) -> Callable[[Function], Function]:
        """Registers a function that takes the op's inputs by position, and the attributes that it names by keyword.

        A call is skipped if it sets another attribute, or if an operand has a dtype that is not among `dtypes`.
        """
        _check_name(name, "op")
        listed = [dtypes] if isinstance(dtypes, str) else dtypes
        taken = None if listed is None else [np.dtype(dtype).name for dtype in listed]

        def register(function: Function) -> Function:
            self._ops[name] = Kernel(function, name)
            self._dtypes[name] = taken
            return function

        return register

    def gradient(self, name: str) -> Callable[[Function], Function]:
        """Registers a function that takes the upstream gradient and then the op's arguments.

        It returns a gradient, or a tuple with one for each input, where None stands for zeros. The upstream gradient
        of an op with several results is a tuple.
        """
        _check_name(name, "gradient")

        def register(function: Function) -> Function:
            self._gradients[name] = Kernel(function, f"the gradient of {name}")
            return function

        return register

    def serve(self) -> NoReturn:
        """Answers subgrad's requests, and ends the process after the last."""
        greeting = {"name": self.name, "ops": list(self._ops), "gradients": bool(self._gradients)}
        _server.serve(greeting | ({"version": str(self.version)} if self.version else {}), self._answer)

    def _answer(self, request: Request) -> Reply:
        values = dict(request.inputs)
        tracked = set(request.gradients)
        tape = []
        for step in request.steps:
            call = self._forward(step, [values[name] if name else None for name in step.inputs])
            values.update(zip(step.outputs, call.results, strict=False))
            if tracked.intersection(step.inputs):
                tracked.update(name for name in step.outputs if is_floating(values[name].dtype.name))
                tape.append(call)

        gradients = {name: g for name, g in request.grad_outputs.items() if name in tracked}
        for call in reversed(tape):
            if any(name in gradients for name in call.step.outputs):
                for name, g in zip(call.step.inputs, self._backward(call, gradients), strict=False):
                    if name in tracked and g is not None:
                        gradients[name] = np.asarray(gradients[name] + g if name in gradients else g)
        outputs = {name: values[name] for name in request.outputs}
        return Reply(
            outputs,
            zeros_for_none([gradients.get(name) for name in request.gradients], request.gradients, request.inputs),
        )

    def _forward(self, step: Step, inputs: list[Array | None]) -> _Call:
        if step.op not in self._ops:
            raise Unsupported(f"there is no {step.op}")
        if (taken := self._dtypes[step.op]) is not None:
            for place, x in enumerate(inputs):
                if x is not None and is_operand(step.op, place, x.dtype.name) and x.dtype.name not in taken:
                    raise Unsupported(f"{step.op} does not take {x.dtype.name}")
        returned = self._ops[step.op](step, inputs)
        results = tuple(_array(y, step.op) for y in as_tuple(returned))
        if len(results) < len(step.outputs):
            raise ValueError(f"{step.op} returned {len(results)} of its {len(step.outputs)} results")
        return _Call(step, inputs, results, several=isinstance(returned, tuple | list))

    def _backward(self, call: _Call, gradients: dict[str, Array]) -> list[Array | None]:
        step = call.step
        if step.op not in self._gradients:
            raise Unsupported(f"{step.op} has no gradient")
        upstream = [np.zeros_like(y) for y in call.results]
        for place, name in enumerate(step.outputs):
            if name in gradients:
                upstream[place] = gradients[name].copy()
        returned = as_tuple(
            self._gradients[step.op](step, call.inputs, tuple(upstream) if call.several else upstream[0])
        )
        owed = [x for x in call.inputs[len(returned) :] if x is not None and is_floating(x.dtype.name)]
        if owed or len(returned) > len(call.inputs):
            raise ValueError(f"the gradient of {step.op} returned {len(returned)} values for {len(call.inputs)} inputs")
        return [None if g is None else _array(g, f"the gradient of {step.op}") for g in returned]


def _check_name(name: object, decorator: str) -> None:
    if not isinstance(name, str):
        raise TypeError(f'the decorator needs the name of an op, as in @engine.{decorator}("cumsum")')


def _array(value: Any, source: str) -> Array:
    array = np.array(value)  # a copy, since a kernel may use its buffer again
    if array.dtype == object:
        raise TypeError(f"{source} returned {type(value).__name__}, not an array")
    return array
