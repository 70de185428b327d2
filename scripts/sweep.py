#!/usr/bin/env python3
"""Time every feature through each interface, beside its floor, and print a Markdown table.

    sweep.py REAL_FOLDER [--devices cpu,gpu] [--only REGEX]

REAL_FOLDER has the published models and photos that the tests use. This needs NumPy and Pillow.
docs/sweep.md explains the floors.
"""

import argparse
import ctypes as c
import importlib
import io
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

ROOT = Path(__file__).resolve().parent.parent
os.environ.setdefault("DARKNET_LIBRARY", str(ROOT / "libdarknet.so"))
sys.path += [str(ROOT / "python"), str(ROOT / "tests")]
darknet, bindings = map(importlib.import_module, ("darknet", "test_bindings"))

CORES = len(os.sched_getaffinity(0))
MANY, BATCH = 256, 32  # files in a large folder, and images in a large call
TILES = 15 * 9 + 1  # of a 4K image, and the whole
QUIET = "--no-pictures"
Array = NDArray[Any]
Word = str | int | Path
Timer = Callable[[], float]  # gives seconds


class Row(NamedTuple):
    feature: str
    interface: str
    input: str
    seconds: Timer
    floor: Timer


class Net(NamedTuple):
    cfg: Path
    weights: Path
    data: Path


def once(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def median(work: Callable[[], object]) -> float:
    """Of the calls in a tenth of a second, after one to warm up."""
    work()
    times = [once(work)]
    while sum(times) < 0.1:
        times.append(once(work))
    return statistics.median(times)


def darknet_run(*words: Word) -> str:
    run = subprocess.run([ROOT / "darknet", *map(str, words)], capture_output=True, check=False)
    if run.returncode != 0:
        raise SystemExit(f"{run.args} failed:\n{run.stderr.decode()}")
    return run.stdout.decode()


def read(path: Path) -> Array:
    return np.asarray(Image.open(path).convert("RGB"))


@cache
def decoding(path: Path) -> float:
    return median(lambda: Image.open(path).load())


@cache
def encoding(path: Path) -> float:
    return median(partial(Image.fromarray(read(path)).save, io.BytesIO(), "JPEG", quality=90))


def rewriting(path: Path) -> float:
    words = ["dd", f"if={path}", "of=copy", "bs=1M", "conv=fsync", "status=none"]
    return once(partial(subprocess.run, words))


def copying(array: Array) -> float:
    return median(partial(np.copyto, np.empty_like(array), array))


@cache
def bench(device: str, cfg: Path, *words: Word) -> float:
    output = darknet_run("bench", cfg, *words, "--device", device, "--seconds", "0.1", "--json")
    figures = json.loads(output)
    return float(figures.get("latency_ms") or figures["ms"]) / 1e3


@cache
def starting(device: str) -> float:
    """A process that opens the device and runs a network of nothing."""
    tiny = ROOT / "tests/samples/tiny"
    words = "detect", f"{tiny}.cfg", f"{tiny}_last.weights", "dot.png", "--device", device
    return min(once(partial(darknet_run, *words)) for _ in range(2))


class Inputs:
    """Models and files, in the working folder."""

    def __init__(self, real: Path) -> None:
        fastest, tiny = real / "models/yolo-fastest-1.1", real / "models/tiny-darknet"
        self.real, self.photo = real, real / "images/person.jpg"
        self.detector = Net(
            fastest / "yolo-fastest-1.1.cfg",
            fastest / "yolo-fastest-1.1.weights",
            Path("coco.data"),
        )
        self.classifier = Net(tiny / "tiny.cfg", tiny / "tiny.weights", Path("imagenet.data"))
        self.raft = Net(ROOT / "cfg/raft-small.cfg", real / "flow/raft-small.safetensors", Path())
        Path("folder").mkdir()
        self.files = [Path(f"folder/{i}.jpg").absolute() for i in range(MANY)]
        for path in self.files:
            path.symlink_to(self.photo)
            path.with_suffix(".txt").write_text("0 0.37 0.55 0.13 0.65\n")
        Path("many.txt").write_text("".join(f"{path}\n" for path in self.files))
        lists = "train=many.txt\nvalid=many.txt\nresults=.\nbackup=.\n"
        self.detector.data.write_text(f"classes=80\n{lists}names={fastest / 'coco.names'}\n")
        self.classifier.data.write_text(f"classes=1000\nnames={tiny / 'imagenet.names'}\n")
        Image.new("RGB", (8, 8)).save("dot.png")
        self.pixels = read(self.photo)
        self.frame = np.asarray(Image.fromarray(self.pixels).resize((3840, 2160)))
        self.large_photo = Path("4k.jpg")
        Image.fromarray(self.frame).save(self.large_photo)
        self.sources = (1, "1 file", self.photo), (MANY, f"{MANY} files", Path("folder"))
        self.pairs = {
            "136x128": [real / f"flow/crop/frame{i}.png" for i in (1, 2)],
            "424x384": [real / f"flow/Venus/frame{i}.png" for i in (10, 11)],
        }


class Sweep:
    """The rows of one device. Nothing runs until a row's timers are called."""

    def __init__(self, inputs: Inputs, device: str) -> None:
        self.inputs, self.device = inputs, device
        self.model = cache(lambda net: darknet.Model(net.cfg, net.weights, device=device))

    def network(self, net: Net, images: int) -> float:
        batch = BATCH if images > 1 and self.device == "gpu" else 1
        words = "infer", "--batch", batch, "--weights", net.weights
        return images * bench(self.device, net.cfg, *words) / batch

    def on_files(self, net: Net, images: int, draws: bool = False) -> float:
        each = decoding(self.inputs.photo) + (encoding(self.inputs.photo) if draws else 0)
        host, network = each * images / min(images, CORES), self.network(net, images)
        return max(host, network) if self.device == "gpu" and images > 1 else host + network

    def reading(self) -> float:
        return decoding(self.inputs.photo) * MANY / CORES

    def on_pixels(self, net: Net, images: Array) -> float:
        return self.network(net, len(images)) + copying(images)

    def flow(self, size: str) -> float:
        return bench(self.device, self.inputs.raft.cfg, "infer", "--size", size)

    def command(self, feature: str, what: str, floor: Timer, name: str, *words: Word) -> Row:
        run = partial(darknet_run, *name.split(), *words, "--device", self.device)
        return Row(
            feature, f"`{name}`", what, partial(once, run), lambda: starting(self.device) + floor()
        )

    def detecting(self) -> Iterator[Row]:
        i, net = self.inputs, self.inputs.detector
        for count, what, source in i.sources:
            plain, drawn = (partial(self.on_files, net, count, draws) for draws in (False, True))
            yield self.command("Detect", what, plain, "detect --jsonl -", *net[:2], source, QUIET)
            yield self.command("Draw", what, drawn, "detect", *net[:2], source)
            yield self.command("Draw", what, drawn, "detector test", net.data, *net[:2], source)

        def tiles() -> float:
            return decoding(i.large_photo) + self.network(net, TILES)

        yield self.command(
            "Detect", "4K file", tiles, "detect --tile", *net[:2], i.large_photo, QUIET
        )
        yield self.command("Score", what, plain, "eval", *net[:2], "--data", net.data)
        for name in "detector map", "detector valid":
            yield self.command("Score", what, plain, name, net.data, *net[:2])

    def other_tasks(self) -> Iterator[Row]:
        i, net = self.inputs, self.inputs.classifier
        for count, what, source in i.sources:
            floor, words = partial(self.on_files, net, count), (*net[:2], source)
            yield self.command("Classify", what, floor, "classify", *words)
            yield self.command("Classify", what, floor, "classifier predict", net.data, *words)
        for size, pair in i.pairs.items():
            floor = partial(self.flow, size)
            yield self.command("Flow", size, floor, "flow --out a.flo", *i.raft[:2], *pair)

    def training(self) -> Iterator[Row]:
        net, what = self.inputs.detector, f"{MANY} files"
        batch, steps = (BATCH, 50) if self.device == "gpu" else (4, 4)
        changes = [f"batch={batch}", "subdivisions=1", "yolo.random=0"]
        sets = [word for change in changes for word in ("--set", change)]
        words: list[Word] = [*net[:2], *sets, "--steps", steps, "--clear"]

        def unscored() -> float:
            return steps * bench(self.device, net.cfg, "train", *sets) + self.reading()

        def scored() -> float:
            return unscored() + self.on_files(net, MANY)

        options = {"set": changes, "steps": steps, "clear": True, "device": self.device}
        call = partial(darknet.train, *net[:2], data=net.data, **options)
        yield self.command("Train", what, scored, "train", *words, "--data", net.data)
        yield self.command("Train", what, unscored, "detector train", net.data, *words)
        yield Row("Train", "Python", what, partial(once, call), scored)
        yield self.command(
            "Prepare", what, self.reading, "check", net.cfg, *sets, "--data", net.data
        )

    def from_c(self, net: Net, images: list[Any]) -> float:
        """The call alone, with its structs made beforehand."""
        lib, model, batch = (
            darknet._c.library(),
            self.model(net),
            darknet._describe_all(images, True),
        )
        room = c.create_string_buffer(max(4 * len(model.names), 16) * len(images))
        function, *arguments = {
            self.inputs.detector: (lib.darknet_detect, len(images), 0.25, 0.45),
            self.inputs.classifier: (lib.darknet_classify, len(images)),
            self.inputs.raft: (lib.darknet_flow,),
        }[net]
        return median(lambda: function(model._handle, batch, *arguments, room, None) or sys.exit(1))

    def from_python(self, net: Net, images: list[Any]) -> float:
        model = self.model(net)
        if net == self.inputs.raft:
            return median(partial(model.flow, *images, bgr=True))
        method = model.detect_batch if net == self.inputs.detector else model.classify_batch
        return median(partial(method, images, bgr=True))

    def calls(self) -> Iterator[Row]:
        i = self.inputs
        cases: list[tuple[str, Net, str, list[Any], Timer]] = []
        arrays = {"1 array": i.pixels[None], "4K array": i.frame[None]}
        arrays[f"{BATCH} arrays"] = np.stack([i.pixels] * BATCH)
        for feature, net in ("Detect", i.detector), ("Classify", i.classifier):
            for what, stack in arrays.items():
                cases.append((feature, net, what, list(stack), partial(self.on_pixels, net, stack)))
        for what, n in ("1 file", 1), (f"{BATCH} files", BATCH):
            cases.append(
                ("Detect", i.detector, what, i.files[:n], partial(self.on_files, i.detector, n))
            )
        for size, pair in i.pairs.items():
            cases.append(("Flow", i.raft, size, list(map(read, pair)), partial(self.flow, size)))
        for feature, net, what, images, floor in cases:
            yield Row(feature, "C", what, partial(self.from_c, net, images), floor)
            yield Row(feature, "Python", what, partial(self.from_python, net, images), floor)

    def wrapper_calls(self) -> Iterator[Row]:
        """What darknet.py and the C# wrappers call for each image or batch."""
        i, side = self.inputs, 320
        lib = bindings.open_library(os.environ["DARKNET_LIBRARY"])
        os.environ["DARKNET_DEVICE"] = self.device
        paths = bytes(i.detector.cfg), bytes(i.detector.weights)
        load = cache(lambda: lib.load_network_custom(*paths, 0, 1))

        def one_image(pixels: Array) -> float:
            net, count, raw = load(), c.c_int(), pixels.tobytes()
            image = lib.make_image(*pixels.shape[1::-1], 3)

            def detect() -> None:
                lib.copy_image_from_bytes(image, raw)
                lib.network_predict_image(net, image)
                boxes = lib.get_network_boxes(net, side, side, 0.25, 0.5, None, 0, count, 0)
                lib.do_nms_sort(boxes, count.value, 80, 0.45)
                lib.free_detections(boxes, count.value)

            return median(detect)

        def predict_batch() -> None:
            image = bindings.IMAGE(side, side, 3, floats.ctypes.data_as(bindings.FLOATS))
            found = lib.network_predict_batch(
                load(), image, BATCH, side, side, 0.25, 0.5, None, 0, 0
            )
            lib.free_batch_detections(found, BATCH)

        def from_csharp() -> float:
            lib.init(*paths, 0, 1)
            return median(
                partial(lib.detect_image, bytes(i.photo), c.create_string_buffer(1 << 16))
            )

        fitted = np.asarray(Image.fromarray(i.pixels).resize((side, side)))
        floats = np.stack([fitted.transpose(2, 0, 1) / np.float32(255)] * BATCH).copy()
        for what, pixels in ("1 array", fitted), ("4K array", i.frame):
            floor = partial(self.on_pixels, i.detector, pixels[None].astype(np.float32))
            yield Row("Detect", "`network_predict_image`", what, partial(one_image, pixels), floor)
        floor = partial(self.on_pixels, i.detector, floats)
        yield Row(
            "Detect",
            "`network_predict_batch`",
            f"{BATCH} arrays",
            partial(median, predict_batch),
            floor,
        )
        yield Row(
            "Detect", "`detect_image`", "1 file", from_csharp, partial(self.on_files, i.detector, 1)
        )

    def tools(self) -> Iterator[Row]:
        """These use no GPU."""
        for what, net in ("1 MB", self.inputs.detector), ("4 MB", self.inputs.classifier):
            floor, words = partial(rewriting, net.weights), (*net[:2], f"{what}.weights")
            yield self.command("Convert", what, floor, "export", *net[:2])
            yield self.command("Convert", what, floor, "denormalize", *words)
        yield self.command("Prepare", "RAFT", lambda: 0, "summary", self.inputs.raft.cfg)
        yield self.command("Prepare", f"{MANY} files", self.reading, "init", "folder")

    def rows(self) -> Iterator[Row]:
        for part in self.calls, self.wrapper_calls, self.detecting, self.other_tasks, self.training:
            yield from part()
        if self.device == "cpu":
            yield from self.tools()


def cells(row: Row) -> str:
    seconds, floor = row.seconds(), row.floor()
    ratio = f"{seconds / floor:.1f}"
    figures = (f"{1e3 * s:.{2 if s < 0.01 else 1 if s < 0.1 else 0}f}" for s in (seconds, floor))
    return " | ".join([*figures, f"**{ratio}**" if float(ratio) > 2 else ratio])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real", type=lambda path: Path(path).resolve())
    parser.add_argument("--devices", default="cpu,gpu", type=lambda text: text.split(","))
    parser.add_argument("--only", default="", help="rows that match, as 'Detect | C | 1 file gpu'")
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    table: dict[str, dict[str, str]] = {}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        inputs = Inputs(args.real)
        for device in args.devices:
            for row in Sweep(inputs, device).rows():
                name = " | ".join(row[:3])
                if re.search(args.only, f"{name} {device}"):
                    table.setdefault(name, {})[device] = figures = cells(row)
                    print(device, name, figures, file=sys.stderr)

    heads = " | ".join(f"{device.upper()}, ms | Floor | Ratio" for device in args.devices)
    print(f"| Feature | Interface | Input | {heads} |\n{'|---' * (3 + 3 * len(args.devices))}|")
    for name in sorted(table, key=lambda name: name.split(" | ")[0]):
        print(f"| {name} | {' | '.join(table[name].get(d, ' | | ') for d in args.devices)} |")


if __name__ == "__main__":
    main()
