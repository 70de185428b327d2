"""Detection, classification, optical flow and training through libdarknet.

    model = darknet.Model("net.cfg", "net.weights", names="net.names")
    for box in model.detect(frame, bgr=True):
        print(box.name, box.score, box.left, box.top, box.width, box.height)

An image is a file's path, or an array of uint8 that is [height, width] for grey or
[height, width, channels] with 1, 3 or 4 channels. Arrays are read where they lie, with any strides.
"""

import ctypes as c
import os
import struct
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _c

__all__ = ["Detection", "Error", "Image", "Model", "Progress", "train"]

Path = str | os.PathLike[str]
Image = Path | NDArray[np.uint8]


class Error(Exception):
    """What the library refuses, with the cause and a fix."""


class Detection(NamedTuple):
    """A box in pixels of the image, which it may overhang."""

    left: float
    top: float
    width: float
    height: float
    score: float
    class_id: int
    name: str


class Progress(NamedTuple):
    """How a training stands. `weights` is the best file, or after a stop the one to go on from."""

    step: int
    steps: int
    loss: float
    metric: str | None
    score: float | None
    weights: str | None


def _encode(text: Path | None) -> bytes | None:
    encoded = None if text is None else os.fsencode(text)
    if encoded and b"\0" in encoded:
        raise ValueError(f"{text!r} has a null byte")
    return encoded


class _Caller:
    """Calls the library, and turns its errors and warnings into Python's."""

    def __init__(self, device: str | None, precision: str | None, names: Path | None) -> None:
        self.heard = heard = list[bytes]()
        warn = _c.Warn(lambda _, message: heard.append(message))
        self.options = _c.Options(_encode(device), _encode(precision), _encode(names), warn)
        self.error = _c.Error()

    def pass_on_warnings(self) -> None:
        while self.heard:
            warnings.warn(os.fsdecode(self.heard.pop(0)), stacklevel=2)

    def call(self, function: Callable[..., int], *arguments: object) -> int:
        result = function(*arguments, c.byref(self.error))
        self.pass_on_warnings()
        if not result:
            raise Error(os.fsdecode(self.error.message))
        return result


def _as_pixels(image: object) -> NDArray[Any]:
    if not isinstance(image, np.ndarray) or image.dtype != np.uint8:
        given = getattr(image, "dtype", type(image).__name__)
        raise TypeError(f"an image is a path or a NumPy array of uint8, not {given}")
    pixels = image[..., None] if image.ndim == 2 else image
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or max(pixels.shape) >= 1 << 31:
        raise ValueError(f"an image is [height, width, 1, 3 or 4 channels], not {image.shape}")
    # To the library a stride of 0 means the default, so a broadcast array alone is copied.
    repeats = any(n > 1 and not step for n, step in zip(pixels.shape, pixels.strides, strict=True))
    return pixels.copy() if repeats else pixels


def _describe(image: Image, bgr: bool) -> _c.Image:
    if isinstance(image, str | os.PathLike):
        return _c.Image(_encode(image))
    pixels = _as_pixels(image)
    height, width, channels = pixels.shape
    colours = _c.GREY if channels == 1 else _c.BGR if bgr else _c.RGB
    described = _c.Image(None, pixels.ctypes.data, width, height, colours, *pixels.strides)
    described.owner = pixels
    return described


def _describe_all(images: Iterable[Image], bgr: bool) -> "c.Array[_c.Image]":
    one_array = isinstance(images, np.ndarray) and images.ndim == 3 and images.shape[2] <= 4
    if one_array or isinstance(images, str):
        raise TypeError("a batch is several images: put this one in a list")
    described = [_describe(image, bgr) for image in images]
    array = (_c.Image * len(described))(*described)
    array.owners = described  # type: ignore[attr-defined]
    return array


class Model:
    """A trained detector, classifier or flow network.

    Calls release the interpreter's lock. Threads that share a model take turns, so give each its
    own to run them at once. With `bgr`, arrays are in OpenCV's order; it does not concern files.
    """

    def __init__(
        self,
        cfg: Path,
        weights: Path,
        *,
        names: Path | None = None,
        device: str | None = None,
        precision: str | None = None,
    ) -> None:
        self._lib = lib = _c.library()
        self._lock = threading.Lock()
        self._caller = caller = _Caller(device, precision, names)
        self._handle = caller.call(
            lib.darknet_open, _encode(cfg), _encode(weights), c.byref(caller.options)
        )
        self._close = weakref.finalize(self, lib.darknet_close, self._handle)
        self._close.atexit = False  # a daemon thread may still be in a call
        info = lib.darknet_describe(self._handle).contents
        self.names: list[str] = [os.fsdecode(info.names[i]) for i in range(info.classes)]
        self.width: int = info.width
        self.height: int = info.height
        self.device: str = os.fsdecode(info.device)

    def close(self) -> None:
        with self._lock:
            self._close()

    def __enter__(self) -> "Model":  # noqa: PYI034
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, function: Callable[..., int], *arguments: object) -> None:
        if not self._close.alive:
            raise ValueError("the model is closed")
        self._caller.call(function, self._handle, *arguments)

    def _read_boxes(self, found: _c.Detections) -> list[Detection]:
        records = c.string_at(found.items, found.count * struct.calcsize(_c.DETECTION))
        return [
            Detection(left, top, width, height, score, class_id, self.names[class_id])
            for left, top, width, height, score, class_id, _ in struct.iter_unpack(
                _c.DETECTION, records
            )
        ]

    def detect_batch(
        self,
        images: Iterable[Image],
        threshold: float = 0.25,
        *,
        overlap: float = 0.45,
        bgr: bool = False,
    ) -> list[list[Detection]]:
        """Each image's boxes that score above `threshold`, the strongest first."""
        batch = _describe_all(images, bgr)
        found = (_c.Detections * len(batch))()
        with self._lock:
            self._call(self._lib.darknet_detect, batch, len(batch), threshold, overlap, found)
            return [self._read_boxes(each) for each in found]

    def detect(
        self, image: Image, threshold: float = 0.25, *, overlap: float = 0.45, bgr: bool = False
    ) -> list[Detection]:
        return self.detect_batch([image], threshold, overlap=overlap, bgr=bgr)[0]

    def classify_batch(self, images: Iterable[Image], *, bgr: bool = False) -> NDArray[np.float32]:
        """The probabilities, as [images, classes]."""
        batch = _describe_all(images, bgr)
        rows = np.empty((len(batch), len(self.names)), np.float32)
        with self._lock:
            self._call(self._lib.darknet_classify, batch, len(batch), rows.ctypes.data)
        return rows

    def classify(self, image: Image, *, bgr: bool = False) -> NDArray[np.float32]:
        return self.classify_batch([image], bgr=bgr).ravel()

    def flow(self, first: Image, second: Image, *, bgr: bool = False) -> NDArray[np.float32]:
        """How far each pixel of `first` moves, as [height, width, (x, y)]."""
        frames, found = _describe_all([first, second], bgr), _c.FlowField()
        with self._lock:
            self._call(self._lib.darknet_flow, frames, c.byref(found))
            return np.ctypeslib.as_array(found.vectors, (found.height, found.width, 2)).copy()


def _read_progress(now: _c.Progress) -> Progress:
    metric, score = (now.metric.decode(), now.score) if now.metric else (None, None)
    return Progress(now.step, now.steps, now.loss, metric, score, os.fsdecode(now.weights) or None)


def train(
    cfg: Path,
    weights: Path | None = None,
    *,
    data: Path | None = None,
    backup: Path | None = None,
    set: Sequence[str] = (),
    steps: int = 0,
    seed: int = 0,
    clear: bool = False,
    device: str | None = None,
    precision: str | None = None,
    progress: Callable[[Progress], bool | None] | None = None,
) -> Progress:
    """Trains as `darknet train` does, with the options of the same names.

    `progress` is called after every step. If it returns False the run saves and returns. On an
    exception there, or Ctrl-C, the run saves and the exception is then raised.
    """
    if isinstance(set, str):
        raise TypeError(f"set is a list of changes: write [{set!r}]")
    if not all(0 <= number < 1 << 31 for number in (steps, seed)):
        raise ValueError("steps and seed are from 0 to 2**31 - 1")
    caller, result = _Caller(device, precision, None), _c.Progress()
    raised: list[BaseException] = []

    def report(_: int, now: "c._Pointer[_c.Progress]") -> bool:
        try:
            caller.pass_on_warnings()
            wish = progress(_read_progress(now.contents)) if progress else None
            return not raised and (wish is None or bool(wish))
        except BaseException as exception:  # noqa: BLE001 - it cannot pass through C
            raised.append(exception)
            return False

    changes = (c.c_char_p * (len(set) + 1))(*map(_encode, set))
    paths = map(_encode, (data, weights, backup))
    asked = _c.Training(*paths, changes, steps, seed, clear, _c.Report(report))

    arguments = _encode(cfg), *map(c.byref, (asked, caller.options, result))
    # ctypes drops a KeyboardInterrupt that strikes as a callback starts, so this thread only waits.
    with ThreadPoolExecutor(1) as worker:
        try:
            run = worker.submit(caller.call, _c.library().darknet_train, *arguments)
            while not run.done():
                wait([run], 0.1)  # a wait without end can sleep through a signal
            run.result()
        except BaseException as exception:  # noqa: BLE001 - the run sees it, and saves first
            raised.append(exception)
    if raised:
        raise raised[0]
    return _read_progress(result)
