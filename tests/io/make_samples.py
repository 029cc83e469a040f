"""Writes tests/io/samples/ with NumPy and Python's safetensors, so that the readers are tested on their makers' files."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

FOLDER = Path(__file__).parent / "samples"
VALUES = [[0, 1, 2], [3, 100, 127]]


def save_npy(name: str, array: np.ndarray, version: tuple[int, int] = (1, 0)) -> None:
    with open(FOLDER / f"{name}.npy", "wb") as file:
        np.lib.format.write_array(file, array, version=version)


def write_npy_samples() -> None:
    for dtype in ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64", "complex64"]:
        save_npy(dtype, np.array(VALUES, dtype=dtype))
    save_npy("version2_big_int16", np.array(VALUES, dtype=">i2"), (2, 0))
    save_npy("version3_big_float32", np.array(VALUES, dtype=">f4"), (3, 0))
    save_npy("fortran_big_float64", np.asfortranarray(np.arange(24).reshape(2, 3, 4), dtype=">f8"))
    save_npy("scalar", np.array(-2.5))
    save_npy("empty", np.zeros((0, 3), dtype="int32"))
    save_npy("structured", np.zeros(2, dtype=[("\u03c0", "f4")]), (3, 0))
    save_npy("object", np.array([None], dtype=object))


def write_safetensors_samples() -> None:
    names = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"]
    tensors = {name: torch.tensor(VALUES).to(getattr(torch, name)) for name in names}
    tensors |= {"scalar": torch.tensor(-2.5), "empty": torch.zeros(0, 3), "\u5c42.\u00e9\U0001f600": torch.ones(1)}
    save_file(tensors, FOLDER / "all.safetensors", metadata={"note": 'a "b"\n\u00e9'})
    foreign = {"fp8": torch.ones(3).to(torch.float8_e4m3fn), "w": torch.ones(2)}
    save_file(foreign, FOLDER / "foreign.safetensors")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    write_npy_samples()
    write_safetensors_samples()
