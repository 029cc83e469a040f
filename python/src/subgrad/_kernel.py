"""Calls a user's function with the inputs and attributes that its signature asks for."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from ._messages import Array
from ._request import Step, Unsupported


class Kernel:
    def __init__(self, function: Callable[..., Any], label: str) -> None:
        self._function = function
        self._label = label
        try:
            self._parameters = list(inspect.signature(function).parameters.values())
        except ValueError:  # a compiled function may have no signature
            self._parameters = [inspect.Parameter("inputs", inspect.Parameter.VAR_POSITIONAL)]

    def __call__(self, step: Step, inputs: Sequence[Array | None], *leading: Any) -> Any:
        """`leading` goes before the inputs. These are copied, so a function may write to them."""
        arguments = [*leading, *(None if x is None else x.copy() for x in inputs)]
        room = len(arguments) if self._has(inspect.Parameter.VAR_POSITIONAL) else self._places(step)
        if any(x is not None for x in arguments[room:]):
            raise Unsupported(f"{self._label} takes only {room - len(leading)} of the op's {len(inputs)} inputs")
        return self._function(*arguments[:room], **self._attributes(step))

    def _has(self, kind: object) -> bool:
        return any(parameter.kind == kind for parameter in self._parameters)

    def _places(self, step: Step) -> int:
        return sum(
            p.kind == p.POSITIONAL_ONLY or (p.kind == p.POSITIONAL_OR_KEYWORD and p.name not in step.attrs)
            for p in self._parameters
        )

    def _attributes(self, step: Step) -> dict[str, Any]:
        if self._has(inspect.Parameter.VAR_KEYWORD):
            return step.attrs
        named = {p.name for p in self._parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
        if lacking := [name for name in step.changed if name not in named and name != "ties"]:
            raise Unsupported(f"{self._label} does not take the attribute {' or '.join(lacking)}")
        return {name: value for name, value in step.attrs.items() if name in named}
