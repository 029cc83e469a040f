"""What subgrad asks of an engine, and what the engine answers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ._messages import Array, Message, is_known


class Unsupported(Exception):
    """Raise it from an op or a gradient to skip the call. The message is the reason."""


@dataclass
class Step:
    op: str
    inputs: list[str]  # "" for an optional one that is left out
    outputs: list[str]
    attrs: dict[str, Any]
    changed: list[str]

    @classmethod
    def parse(cls, step: dict[str, Any]) -> "Step":
        attrs = {name: _attribute(value) for name, value in step.get("attrs", {}).items()}
        return cls(step["op"], step.get("inputs", []), step["outputs"], attrs, step.get("changed", []))


@dataclass
class Request:
    inputs: dict[str, Array]
    steps: list[Step]
    outputs: list[str]
    grad_outputs: dict[str, Array]
    gradients: list[str]
    onnx: bytes

    @classmethod
    def parse(cls, message: Message) -> "Request":
        body, tensors = message.body, message.tensors
        return cls(
            inputs={name: tensors[f"input/{name}"] for name in body["inputs"]},
            steps=[Step.parse(step) for step in body.get("steps", [])],
            outputs=body.get("outputs", []),
            grad_outputs={name: tensors[f"grad_output/{name}"] for name in body.get("grad_outputs", [])},
            gradients=body.get("gradients", []),
            onnx=tensors["onnx"].tobytes() if "onnx" in tensors else b"",
        )


@dataclass
class Reply:
    outputs: dict[str, Array]
    gradients: dict[str, Array] = field(default_factory=dict)

    def message(self) -> Message:
        tensors = {f"output/{name}": y for name, y in self.outputs.items()}
        tensors |= {f"gradient/{name}": g for name, g in self.gradients.items()}
        for name, x in tensors.items():
            if x.dtype.kind == "u" and x.dtype.itemsize > 1:  # as NumPy's sum of uint8 is
                tensors[name] = x.astype(np.int64)
            elif not is_known(x.dtype):
                raise TypeError(f"{name} is {x.dtype}, which subgrad does not have")
        return Message({"status": "ok"}, tensors)


def is_floating(dtype: str) -> bool:
    return "float" in dtype


def is_operand(op: str, place: int, dtype: str) -> bool:
    """Whether an input takes part in promotion, as indices, labels, masks and conditions do not."""
    if (op, place) in (("cross_entropy", 1), ("weighted_cross_entropy", 1), ("attention", 3)):
        return is_floating(dtype)
    if (op, place) in (("nll_loss", 1), ("cosine_embedding_loss", 2)) or (op == "ctc_loss" and place > 0):
        return False
    if op in ("take_at", "index_put"):
        return place < (1 if op == "take_at" else 2)
    if op.startswith(("take", "scatter", "segment_", "masked_")) or op in (
        "index_add",
        "compress",
        "repeat_interleave",
    ):
        return place != 1
    return (op, place) not in (("where", 0), ("one_hot", 0), ("bincount", 0), ("nonzero", 0))


def as_tuple(results: Any) -> tuple[Any, ...]:
    """The results of an op, whether it has one or several."""
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def zeros_for_none(gradients: Sequence[Any], names: Sequence[str], inputs: dict[str, Array]) -> dict[str, Array]:
    """The gradients by name, with zeros for an input that no result depends on."""
    pairs = zip(names, gradients, strict=True)
    return {name: np.zeros_like(inputs[name]) if g is None else g for name, g in pairs}


def _attribute(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(value)
    return float(value) if value in ("nan", "inf", "-inf") else value
