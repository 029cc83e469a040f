"""OpenVINO on the CPU. It runs the model that comes with each request, forward only."""

import functools
import os
import sys
from typing import Any

# Importing openvino sends an event. Only recent releases read the variable; all do without the module.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import ml_dtypes  # noqa: E402
import numpy as np  # noqa: E402
import openvino as ov  # noqa: E402

from .._messages import Array  # noqa: E402
from .._request import Reply, Request, Unsupported, is_operand  # noqa: E402
from ._runner import refusals  # noqa: E402

GREETING = {"version": ov.__version__, "onnx": True, "gradients": False}

_core = ov.Core()


@functools.lru_cache(maxsize=8)
def load(onnx: bytes) -> Any:
    model = _core.read_model(onnx)
    if any(port.get_element_type() == ov.Type.f64 for node in model.get_ops() for port in node.outputs()):
        raise Unsupported("OpenVINO computes float64 in float32")
    # By default it would compute float32 in a half type, where the processor has one.
    return _core.compile_model(model, "CPU", {"EXECUTION_MODE_HINT": "ACCURACY", "INFERENCE_PRECISION_HINT": "f32"})


def computes_in_int64(request: Request) -> bool:
    """Indices do not count, since they fit into 32 bits."""
    wide = {name for name, x in request.inputs.items() if x.dtype == np.int64}
    return any(
        step.attrs.get("dtype") == "int64"
        or any(name in wide and is_operand(step.op, place, "int64") for place, name in enumerate(step.inputs))
        for step in request.steps
    )


def to_tensor(x: Array) -> Any:
    tensor = ov.Tensor(ov.Type.bf16 if x.dtype == ml_dtypes.bfloat16 else ov.Type(x.dtype), ov.Shape(x.shape))
    tensor.data[...] = x.view(tensor.data.dtype)
    return tensor


def to_array(y: Any) -> Array:
    array = np.array(y.data)
    return array.view(ml_dtypes.bfloat16) if y.element_type == ov.Type.bf16 else array


@refusals(
    "[Nn]ot supported",
    "[Uu]nsupported",
    "does(n't| not) support",
    "No conversion rule",
    "Not Implemented",
    "type must be",
)
def answer(request: Request) -> Reply:
    if computes_in_int64(request):
        raise Unsupported("OpenVINO computes int64 in int32")
    model = load(request.onnx)
    call = model.create_infer_request()
    inputs = {f"input{i}": x for i, x in enumerate(request.inputs.values())}
    for port in model.inputs:
        (name,) = inputs.keys() & port.names
        call.set_tensor(port, to_tensor(inputs[name]))
    call.infer()
    return Reply({name: to_array(call.get_output_tensor(i)) for i, name in enumerate(request.outputs)})
