"""Writes the files in samples/, and what Pillow and torchvision make of them. Needs those two and safetensors."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from safetensors.numpy import save_file
from torchvision.transforms.v2 import functional

FOLDER = Path(__file__).parent / "samples"


def planes(image):
    return np.ascontiguousarray(np.atleast_3d(np.asarray(image)).transpose(2, 0, 1))


def main():
    FOLDER.mkdir(exist_ok=True)
    rows, cols = np.mgrid[:11, :14]
    noise = np.random.default_rng(0).integers(0, 40, (11, 14, 4))
    rgba = Image.fromarray((np.dstack([rows * 20, cols * 15, rows * cols, 200 - cols * 14]) + noise).astype(np.uint8))
    rgb = rgba.convert("RGB")
    cmyk = Image.merge("CMYK", rgba.split())
    files = {
        "plain.jpg": (rgb, {}),
        "progressive.jpg": (rgb, {"progressive": True}),
        "grey.jpg": (rgb.convert("L"), {}),
        "cmyk.jpg": (cmyk, {}),
        "alpha.png": (rgba, {}),
        "grey_alpha.png": (rgba.convert("LA"), {}),
        "palette.png": (rgb.quantize(12), {"transparency": 3}),
        "bits.png": (rgb.convert("1"), {}),
    }
    for orientation in range(2, 9):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif[0x0112] = orientation
        files[f"turned_{orientation}.{'png' if orientation == 7 else 'jpg'}"] = (rgb, {"exif": exif})

    expected = {}
    for name, (image, options) in files.items():
        image.save(FOLDER / name, **options)
        upright = ImageOps.exif_transpose(Image.open(FOLDER / name))
        expected[f"rgb.{name}"] = planes(upright.convert("RGB"))
        if not name.startswith("turned"):
            expected[f"rgba.{name}"] = planes(upright.convert("RGBA"))
            expected[f"grey.{name}"] = planes(upright.convert("RGB").convert("L"))
    Image.fromarray(np.array([[0, 1, 256], [385, 386, 65535]], np.uint16)).save(FOLDER / "deep.png")

    for name, mode in (("linear", Image.Resampling.BILINEAR), ("cubic", Image.Resampling.BICUBIC)):
        # Where the height loses over twice what the width does, Pillow's releases differ in which they resize first.
        for height, width in ((4, 5), (17, 9), (16, 23)):
            expected[f"{name}.{height}x{width}"] = planes(rgb.resize((width, height), mode))
    for height, width in ((4, 7), (14, 9)):
        expected[f"center.{height}x{width}"] = planes(functional.center_crop(rgb, [height, width]))
    save_file(expected, FOLDER / "expected.safetensors")


if __name__ == "__main__":
    main()
