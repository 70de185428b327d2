#!/usr/bin/env python3
"""Time darknet and PyTorch on the same card, and print a Markdown table.

    speed.py CFG_FOLDER [ROW...] [--compile MODE]

A row is NAME:JOB:BATCH:SIZE, such as yolov4-tiny:train:64:416 for CFG_FOLDER/yolov4-tiny.cfg. The
peers compile side by side, which takes minutes, and are then timed one at a time.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROWS = [
    "yolov4-tiny:train:64:416",
    "yolov7-tiny:train:64:416",
    "yolov4:train:32:512",
    "csdarknet53-omega:train:128:256",
    "yolov4-tiny:infer:64:416",
    "yolov4:infer:32:512",
    "yolov4-tiny:infer:1:416",
    "yolov4:infer:1:608",
]


def start(program: list[str], folder: Path, row: str, *options: str) -> subprocess.Popen[str]:
    name, job, batch, size = row.split(":")
    arguments = [str(folder / f"{name}.cfg"), job, "--batch", batch, "--size", size, *options]
    return subprocess.Popen(program + arguments, stdout=subprocess.PIPE, text=True)


def figures(process: subprocess.Popen[str]) -> dict[str, float]:
    output, _ = process.communicate()
    if process.returncode != 0:
        raise SystemExit(f"{process.args!r} failed")
    return json.loads(output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("rows", nargs="*", default=ROWS)
    parser.add_argument("--compile", default="default", help="none, or a torch.compile mode")
    parser.add_argument("--darknet", default=str(HERE.parent / "darknet"))
    args = parser.parse_args()

    bench = [args.darknet, "bench", "--json", "--device", "gpu"]
    ours = [figures(start(bench, args.folder, row)) for row in args.rows]
    peer = [sys.executable, str(HERE / "torch_peer.py")]
    peers = [start(peer, args.folder, row, "--compile", args.compile) for row in args.rows]

    print("| Row | ms | PyTorch ms | Ratio | MiB | PyTorch MiB | Set-up s | PyTorch set-up s |")
    print("|---|---|---|---|---|---|---|---|")
    for row, us, them in zip(args.rows, ours, map(figures, peers), strict=True):
        print(
            f"| {row} | {us['ms']:.3f} | {them['ms']:.3f} | {them['ms'] / us['ms']:.2f} "
            f"| {us['peak_mib']} | {them['peak_mib']} | {us['setup_s']:.1f} | {them['setup_s']} |"
        )


if __name__ == "__main__":
    main()
