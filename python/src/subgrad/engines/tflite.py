"""TensorFlow Lite: the steps are converted to its builtin ops, and run by the LiteRT interpreter, forward only."""

import importlib.metadata
from typing import Any

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from .._messages import Array
from .._request import Reply, Request, Unsupported
from ._runner import refusals, run
from ._spelling import Tensor
from .tensorflow_ops import LACKS, OPS, TF

GREETING = {
    "version": f"{importlib.metadata.version('ai-edge-litert')} (converter {tf.__version__})",
    "ops": list(OPS),
    "gradients": False,
}


def convert(request: Request) -> bytes:
    def forward(*inputs: Tensor) -> list[Tensor]:
        values = run(TF, OPS, request.steps, dict(zip(request.inputs, inputs, strict=True)))
        return [values[name] for name in request.outputs]

    specs = [tf.TensorSpec(x.shape, x.dtype, f"input{i}") for i, x in enumerate(request.inputs.values())]
    function = tf.function(forward, autograph=False).get_concrete_function(*specs)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    converter.canonicalizing_inf_as_min_max_float = False  # else the start of an exclusive scan would be finite
    try:
        return bytes(converter.convert())
    except Exception as error:
        lines = str(error).splitlines() or [type(error).__name__]
        reason = next((line.rpartition("error: ")[2] for line in lines if "error: " in line), lines[0])
        raise Unsupported(f"it cannot be converted: {reason[:300]}") from error


def read(interpreter: Interpreter, detail: dict[str, Any]) -> Array:
    """The Python binding neither takes nor gives an empty tensor."""
    if 0 in detail["shape"]:
        return np.zeros(detail["shape"], detail["dtype"])
    return np.asarray(interpreter.get_tensor(detail["index"]))


@refusals(*LACKS, "not (currently |yet )?supported", "[Uu]nsupported", "[Oo]nly supports?", "failed to prepare")
def answer(request: Request) -> Reply:
    interpreter = Interpreter(model_content=convert(request))
    interpreter.allocate_tensors()
    inputs = {f"input{i}": x for i, x in enumerate(request.inputs.values())}
    for detail in interpreter.get_input_details():
        if inputs[detail["name"]].size:
            interpreter.set_tensor(detail["index"], inputs[detail["name"]])
    interpreter.invoke()
    results = [read(interpreter, detail) for detail in interpreter.get_output_details()]
    return Reply(dict(zip(request.outputs, results, strict=True)))
