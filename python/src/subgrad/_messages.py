"""The messages of the engine protocol: a line, a JSON object and a safetensors file."""

import json
from dataclasses import dataclass, field
from typing import IO, Any

import ml_dtypes
import numpy as np
import numpy.typing as npt
import safetensors
import safetensors.numpy

VERSION = 1

Array = npt.NDArray[Any]

_DTYPES: dict[str, Any] = {
    "BOOL": np.bool_,
    "U8": np.uint8,
    "I8": np.int8,
    "I16": np.int16,
    "I32": np.int32,
    "I64": np.int64,
    "F16": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "F32": np.float32,
    "F64": np.float64,
}


def is_known(dtype: np.dtype[Any]) -> bool:
    """Whether subgrad has this dtype."""
    return dtype in _DTYPES.values()


@dataclass
class Message:
    body: dict[str, Any]
    tensors: dict[str, Array] = field(default_factory=dict)

    def encode(self) -> bytes:
        body = json.dumps(self.body).encode()
        dense = {name: np.asarray(x, order="C") for name, x in self.tensors.items()}
        tensors = safetensors.numpy.save(dense) if dense else b""
        return f"subgrad {VERSION} {len(body)} {len(tensors)}\n".encode() + body + tensors


def send(stream: IO[bytes], message: Message) -> None:
    stream.write(message.encode())
    stream.flush()


def receive(stream: IO[bytes]) -> Message | None:
    """The next message, or None once the other side has hung up."""
    line = stream.readline(100)
    if not line:
        return None
    words = line.split()
    if len(words) != 4 or words[:2] != [b"subgrad", b"%d" % VERSION]:
        raise ConnectionError(f"expected a message of version {VERSION} of subgrad's protocol, but got {line!r}")
    body_size, tensors_size = int(words[2]), int(words[3])
    body, tensors = stream.read(body_size), stream.read(tensors_size)
    if (len(body), len(tensors)) != (body_size, tensors_size):
        return None
    return Message(json.loads(body), _decode(tensors) if tensors else {})


def _decode(file: bytes) -> dict[str, Array]:
    # safetensors.numpy.load does not know bfloat16 in every release.
    entries = safetensors.deserialize(file)
    return {name: np.frombuffer(e["data"], _DTYPES[e["dtype"]]).reshape(e["shape"]).copy() for name, e in entries}
