"""Usage: image_pipeline.py PROBE

Times reading a JPEG, a random resized crop to 224, a flip and normalising, on one core, beside both ways that
torchvision has. The sides take turns. The photograph is one of scikit-learn's, at three sizes.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from PIL import Image
from sklearn.datasets import load_sample_image
from torchvision.io import decode_image
from torchvision.transforms import v2

ROUNDS = 5
AUGMENT = v2.Compose(
    [
        v2.RandomResizedCrop(224, antialias=True),
        v2.RandomHorizontalFlip(),
        v2.ToImage(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225], inplace=True),
    ]
)


def ours(path: Path, count: int) -> float:
    request = json.dumps({"job": "augment", "image": str(path), "count": count})
    return float(subprocess.run(sys.argv[1], input=request, check=True, capture_output=True, text=True).stdout)


def theirs(read: Callable[[Path], object], path: Path, count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        AUGMENT(read(path))
    return (time.perf_counter() - start) / count


def main() -> None:
    torch.set_num_threads(1)
    readers: list[Callable[[Path], object]] = [lambda path: decode_image(str(path)), Image.open]
    print("| Pixels | subgrad, ms | torchvision on tensors | on Pillow | Ratio |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "photo.jpg"
        for width, height, count in ((500, 375, 200), (1600, 1200, 40), (4000, 3000, 10)):
            Image.fromarray(load_sample_image("china.jpg")).resize((width, height)).save(path, quality=90)
            turns = [[ours(path, count), *(theirs(read, path, count) for read in readers)] for _ in range(ROUNDS)]
            times = [1e3 * statistics.median(side) for side in zip(*turns, strict=True)]
            cells = " | ".join(f"{milliseconds:.2f}" for milliseconds in times)
            print(f"| {width} x {height} | {cells} | {min(times[1:]) / times[0]:.2f} |")


if __name__ == "__main__":
    main()
