"""Writes the benchmark's four ONNX models into a folder, unless they are there. Usage: onnx_models.py FOLDER"""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import timm
import torch
from huggingface_hub import hf_hub_download
from transformers import WhisperModel


def export(model: torch.nn.Module, shape: tuple[int, ...], path: Path) -> None:
    """At the sizes of `shape`, but for the batch."""
    torch.onnx.export(
        model.eval(), (torch.zeros(shape),), path, input_names=["x"], dynamic_axes={"x": {0: "batch"}}, dynamo=False
    )


def mobilenet_v2() -> torch.nn.Module:
    """With random weights, and the statistics of a batch so that no layer's values vanish."""
    torch.manual_seed(0)
    model = timm.create_model("mobilenetv2_100")
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    model(torch.rand(8, 3, 224, 224) * 2 - 1)
    return model


WRITERS: dict[str, Callable[[Path], object]] = {
    "resnet18": lambda path: export(timm.create_model("resnet18.a1_in1k", pretrained=True), (1, 3, 224, 224), path),
    "mobilenet_v2": lambda path: export(mobilenet_v2(), (1, 3, 224, 224), path),
    "minilm": lambda path: shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path),
    "whisper_encoder": lambda path: export(
        WhisperModel.from_pretrained("openai/whisper-tiny").encoder, (1, 80, 3000), path
    ),
}

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, write in WRITERS.items():
        if not (folder / f"{name}.onnx").exists():
            write(folder / "unfinished.onnx")
            (folder / "unfinished.onnx").rename(folder / f"{name}.onnx")
