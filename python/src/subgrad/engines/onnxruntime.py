"""ONNX Runtime on the CPU. It runs the model that comes with each request, forward only."""

import ctypes
import functools
import os
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import ml_dtypes
import numpy as np
import onnxruntime as ort

from .._messages import Array
from .._request import Reply, Request
from ._runner import refusals

ort.disable_telemetry_events()  # older releases, and some builds for Windows, do not read the variable
ort.set_default_logger_severity(4)

GREETING = {"version": ort.__version__, "onnx": True, "gradients": False}

_BFLOAT16 = 16  # in ONNX's TensorProto


@functools.lru_cache(maxsize=8)
def load(model: bytes) -> Any:
    options = ort.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def to_value(x: Array) -> Any:
    if x.dtype == ml_dtypes.bfloat16:
        return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(x.view(np.uint16), _BFLOAT16)
    return ort.OrtValue.ortvalue_from_numpy(x)


def to_array(y: Any) -> Array:
    if y.element_type() != _BFLOAT16:
        return np.array(y.numpy())
    data = ctypes.string_at(y.data_ptr(), y.tensor_size_in_bytes())
    return np.frombuffer(data, ml_dtypes.bfloat16).reshape(y.shape())


@refusals("NOT_IMPLEMENTED")
def answer(request: Request) -> Reply:
    inputs = {f"input{i}": to_value(x) for i, x in enumerate(request.inputs.values())}
    results = load(request.onnx).run_with_ort_values([f"output{i}" for i in range(len(request.outputs))], inputs)
    return Reply({name: to_array(y) for name, y in zip(request.outputs, results, strict=True)})
