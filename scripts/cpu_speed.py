#!/usr/bin/env python3
"""Time darknet and its peers on the CPU, in fp32, and print a Markdown table.

    cpu_speed.py infer|train CFG:SIZE... [--batch N...] [--threads N...]

Inference is timed through each library's Python package, on the same random weights. The peers get
floats of the network's size and return raw scores; darknet gets 8-bit images and also suppresses
boxes. ONNX Runtime, and OpenCV from version 5 on, read `darknet export`'s model. Training is
`darknet bench`, with its augmentation and loss, beside PyTorch in NHWC on a mean-square loss.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import onnxruntime
import torch
from torch_peer import Net, read_cfg

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "python"))
os.environ.setdefault("DARKNET_LIBRARY", str(ROOT / "libdarknet.so"))

SECONDS = 0.3


class Case(NamedTuple):
    stem: Path  # of its .cfg, .weights and .onnx
    size: int
    threads: int
    batches: list[int]

    def file(self, kind: str) -> str:
        return f"{self.stem}.{kind}"

    def floats(self, batch: int) -> np.ndarray:
        return np.random.default_rng(1).random((batch, 3, self.size, self.size), np.float32)


Engine = Callable[[Case], list[float]]


def median_ms(run: Callable[..., object], *arguments: object) -> float:
    run(*arguments)
    times: list[float] = []
    while sum(times) < SECONDS:
        start = time.perf_counter()
        run(*arguments)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def darknet_program(*arguments: str) -> str:
    run = subprocess.run(
        [ROOT / "darknet", *arguments], capture_output=True, text=True, check=False
    )
    if run.returncode != 0:
        raise RuntimeError(run.stderr)
    return run.stdout


def infer_darknet(case: Case) -> list[float]:
    import darknet

    model = darknet.Model(case.file("cfg"), case.file("weights"), device="cpu")
    detects = any(section["type"] == "yolo" for section in read_cfg(case.file("cfg")))
    run = model.detect_batch if detects else model.classify_batch
    images = [(255 * case.floats(n)).astype(np.uint8).transpose(0, 2, 3, 1) for n in case.batches]
    return [median_ms(run, batch.copy()) for batch in images]


def infer_opencv(case: Case) -> list[float]:
    cv2.setNumThreads(case.threads)
    if cv2.getVersionMajor() < 5:
        net = cv2.dnn.readNet(case.file("weights"), case.file("cfg"))
    else:
        net = cv2.dnn.readNet(case.file("onnx"))

    def run(images: np.ndarray) -> None:
        net.setInput(images)
        net.forward(net.getUnconnectedOutLayersNames())

    return [median_ms(run, case.floats(n)) for n in case.batches]


def infer_onnxruntime(case: Case) -> list[float]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = case.threads
    session = onnxruntime.InferenceSession(case.file("onnx"), options, ["CPUExecutionProvider"])
    return [median_ms(session.run, None, {"images": case.floats(n)}) for n in case.batches]


def train_darknet(case: Case) -> list[float]:
    bench = ["bench", case.file("cfg"), "train", "--device", "cpu", "--json"]
    runs = [[*bench, "--batch", str(n), "--seconds", str(SECONDS)] for n in case.batches]
    return [json.loads(darknet_program(*run))["ms"] for run in runs]


def train_pytorch(case: Case) -> list[float]:
    torch.set_num_threads(case.threads)
    torch.set_flush_denormal(True)
    net = Net(read_cfg(case.file("cfg")), batchnorm=True).to(memory_format=torch.channels_last)
    sgd = torch.optim.SGD(net.parameters(), lr=1e-4, momentum=0.9, weight_decay=5e-4, fused=True)

    def step(images: torch.Tensor) -> None:
        sgd.zero_grad()
        torch.stack([head.square().mean() for head in net(images)]).sum().backward()
        sgd.step()

    images = [torch.from_numpy(case.floats(n)) for n in case.batches]
    return [median_ms(step, x.contiguous(memory_format=torch.channels_last)) for x in images]


ENGINES: dict[str, dict[str, Engine]] = {
    "infer": {
        "Ours": infer_darknet,
        f"OpenCV {cv2.__version__}": infer_opencv,
        f"ONNX Runtime {onnxruntime.__version__}": infer_onnxruntime,
    },
    "train": {"Ours": train_darknet, f"PyTorch {torch.__version__}": train_pytorch},
}


def write_weights(stem: Path) -> None:
    """Keeps the activations near 1 in size, and lets few boxes through."""
    with torch.device("meta"):
        net = Net(read_cfg(f"{stem}.cfg"), batchnorm=True)
    random = np.random.default_rng(1)
    with open(f"{stem}.weights", "wb") as file:
        np.array([0, 2, 5, 0, 0], np.int32).tofile(file)
        for layer in net.convs.values():
            kernel = next(layer.parameters())
            normalised = isinstance(layer, torch.nn.Sequential)
            for value in [0.1, 0.8, 0, 1] if normalised else [-4]:
                np.full(len(kernel), value, np.float32).tofile(file)
            width = (12 * len(kernel) / kernel.numel()) ** 0.5
            ((random.random(kernel.numel(), np.float32) - 0.5) * width).tofile(file)


def prepare(folder: Path, network: str, job: str) -> tuple[Path, int]:
    path, size = network.rsplit(":", 1)
    stem = folder / f"{Path(path).stem}, {size} px"
    text = re.sub(r"(?m)^(width|height) *=.*", rf"\1={size}", Path(path).read_text())
    Path(f"{stem}.cfg").write_text(text)
    if job == "infer":
        write_weights(stem)
        darknet_program("export", f"{stem}.cfg", f"{stem}.weights", "--out", f"{stem}.onnx")
    return stem, int(size)


def measure(task: tuple[Engine, Case]) -> list[float]:
    engine, case = task
    os.environ["DARKNET_THREADS"] = str(case.threads)
    return engine(case)


def measure_all(engines: list[Engine], cases: list[Case]) -> Iterator[list[float]]:
    """Each in a process of its own. Several run at once only if half the CPUs stay idle."""
    at_once = max(len(os.sched_getaffinity(0)) // 2 // max(case.threads for case in cases), 1)
    with multiprocessing.get_context("fork").Pool(at_once, maxtasksperchild=1) as pool:
        yield from pool.imap(measure, [(e, case) for case in cases for e in engines])


def print_rows(engines: list[Engine], cases: list[Case]) -> None:
    times = measure_all(engines, cases)
    for case in cases:
        for batch, ours, *peers in zip(case.batches, *(next(times) for _ in engines), strict=True):
            cells = [f"{ours:.1f}"] + [f"{ms:.1f} | {ms / ours:.2f}" for ms in peers]
            row = [case.stem.name, str(case.threads), str(batch), *cells]
            print(f"| {' | '.join(row)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=ENGINES)
    parser.add_argument("networks", nargs="+", metavar="CFG:SIZE")
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2, 16])
    args = parser.parse_args()

    ours, *peers = ENGINES[args.job]
    print(f"| Network | Threads | Batch | {ours}, ms | {' | Ratio | '.join(peers)} | Ratio |")
    print("|---" * (4 + 2 * len(peers)) + "|")
    with tempfile.TemporaryDirectory() as folder:
        networks = [prepare(Path(folder), network, args.job) for network in args.networks]
        for _, counts in itertools.groupby(args.threads, lambda threads: max(threads, 2)):
            cases = [Case(*n, t, args.batch) for t in list(counts) for n in networks]
            print_rows(list(ENGINES[args.job].values()), cases)


if __name__ == "__main__":
    main()
