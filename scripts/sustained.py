#!/usr/bin/env python3
"""Compare real training of a detector with `darknet bench` at the same input sizes.

    sustained.py DATA CFG STEPS [--set CHANGE...]

The benchmark has generated images and one subdivision. The first ten steps are left out.
"""

import csv
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

DARKNET = str(Path(__file__).resolve().parent.parent / "darknet")
WARM_UP = 10


def darknet(*arguments: str) -> str:
    return subprocess.run([DARKNET, *arguments], check=True, capture_output=True, text=True).stdout


def sizes_of_steps(log: str) -> Iterator[str | None]:
    """None stands for the cfg's own size."""
    size = None
    for line in log.splitlines():
        if re.fullmatch(r" \d+ x \d+ ", line):
            size = line.replace(" ", "")
        elif "avg loss" in line:
            yield size


def main() -> None:
    if len(sys.argv) < 4:
        raise SystemExit(__doc__)
    data, cfg, steps, *changes = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        length = ["--set", f"max_batches={steps}", "--backup", folder]
        log = darknet("detector", "train", data, cfg, *length, *changes)
        with next(Path(folder).glob("*_metrics.csv")).open() as metrics:
            seconds = [float(row["seconds"]) for row in csv.DictReader(metrics)]

    @cache
    def bench_ms(size: str | None) -> float:
        sized = ["--size", size] if size else []
        report = darknet("bench", cfg, "train", "--json", "--seconds", "0.2", *sized, *changes)
        return float(json.loads(report)["ms"])

    sizes = list(sizes_of_steps(log))[WARM_UP:]
    ideal = sum(map(bench_ms, sizes)) / len(sizes)
    real = 1000 * (seconds[-1] - seconds[WARM_UP - 1]) / len(sizes)
    print(f"{real:.2f} ms a step, against {ideal:.2f}: {ideal / real:.0%} of the benchmark's rate")


if __name__ == "__main__":
    main()
