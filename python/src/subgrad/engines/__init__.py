"""The built-in engines. Each spells subgrad's ops in a library's own, and never repairs what the library does."""

import importlib
import importlib.util
import shlex
import sys
import traceback
from typing import NoReturn

from .. import _server

# The modules that each engine needs, and the packages that have them.
REQUIREMENTS = {
    "pytorch": {"torch": "torch"},
    "jax": {"jax": "jax"},
    "tensorflow": {"tensorflow": "tensorflow"},
    "tflite": {"tensorflow": "tensorflow", "ai_edge_litert": "ai-edge-litert"},
    "paddle": {"paddle": "paddlepaddle", "setuptools": "setuptools"},
    "onnxruntime": {"onnxruntime": "onnxruntime"},
    "openvino": {"openvino": "openvino"},
}


def missing(name: str) -> list[str]:
    """The packages that the engine needs, and that are not installed."""
    return [package for module, package in REQUIREMENTS[name].items() if importlib.util.find_spec(module) is None]


def serve(name: str) -> NoReturn:
    if name not in REQUIREMENTS:
        _server.refuse(f"there is no engine '{name}'; name a .py file, or one of {', '.join(REQUIREMENTS)}")
    if packages := missing(name):
        command = shlex.join([sys.executable, "-m", "pip", "install", *packages])
        _server.refuse(f"the extra '{name}' of the Python package is not installed; run {command}")
    try:
        engine = importlib.import_module(f".{name}", __name__)
    except Exception as error:
        traceback.print_exc()
        _server.refuse(f"{name} cannot be imported: {_server.describe(error)}")
    _server.serve({"name": name} | engine.GREETING, engine.answer)
