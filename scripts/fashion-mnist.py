#!/usr/bin/env python3
"""Unpacks Fashion-MNIST to a folder for each class, for cfg/classifier.cfg."""

import argparse
import gzip
import struct
import sys
from pathlib import Path

CLASSES = [
    "t-shirt",
    "trouser",
    "pullover",
    "dress",
    "coat",
    "sandal",
    "shirt",
    "sneaker",
    "bag",
    "ankle-boot",
]
PARTS = {"train": "train", "test": "t10k"}


def unpack(source: Path, prefix: str, folder: Path) -> None:
    """The folder gets its name only when it is whole."""
    images = gzip.decompress((source / f"{prefix}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((source / f"{prefix}-labels-idx1-ubyte.gz").read_bytes())[8:]
    _, count, height, width = struct.unpack_from(">4I", images)
    header, size = b"P5 %d %d 255\n" % (width, height), width * height
    partial = folder.with_name(f".{folder.name}.partial")
    for name in CLASSES:
        (partial / name).mkdir(parents=True, exist_ok=True)
    for i in range(count):
        with open(f"{partial}/{CLASSES[labels[i]]}/{i:05}.pgm", "wb", buffering=0) as file:
            file.write(header + images[16 + i * size : 16 + (i + 1) * size])
    partial.rename(folder)
    print(f"{folder}: {count} images")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--source",
        type=Path,
        default="/usr/share/datasets/fashion-mnist",
        help="the folder with the four .gz files (default: %(default)s)",
    )
    parser.add_argument(
        "--output",
        type=Path,
        help="(default: data/fashion-mnist)",
        default=Path(__file__).resolve().parents[1] / "data/fashion-mnist",
    )
    options = parser.parse_args()
    for part, prefix in PARTS.items():
        try:
            if not (options.output / part).exists():
                unpack(options.source, prefix, options.output / part)
        except (OSError, EOFError) as failure:
            sys.exit(
                f"{failure}\n  fix: install the package dataset-fashion-mnist or give "
                "--source, and check that the output can be written"
            )


if __name__ == "__main__":
    main()
