#!/usr/bin/env python3
"""Time RAFT-small in PyTorch, for comparison with `darknet bench cfg/raft-small.cfg infer`.

Everything is fp16 and channels last, with cuDNN's autotuning, and is replayed as one CUDA graph.
As in `darknet bench`, the frames start on the GPU and the flow ends in the host's memory.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from correlation_peer import look_up, measure, pyramid_of
from torch import Tensor

HIDDEN, RADIUS, STRIDE, ITERATIONS = 96, 3, 8, 12


def read_safetensors(path: Path) -> dict[str, Tensor]:
    raw = bytearray(path.read_bytes())
    start = 8 + int.from_bytes(raw[:8], "little")
    tensors = {}
    for name, entry in json.loads(raw[8:start]).items():
        if name != "__metadata__":
            first, end = (start + offset for offset in entry["data_offsets"])
            values = torch.frombuffer(raw[first:end], dtype=torch.float32).view(entry["shape"])
            layout = torch.channels_last if values.dim() == 4 else torch.contiguous_format
            tensors[name] = values.to("cuda", torch.half, memory_format=layout)
    return tensors


class Raft:
    def __init__(self, weights: dict[str, Tensor], h: int, w: int) -> None:
        """`h` and `w` count cells."""
        self.weights = weights
        y, x = torch.meshgrid(torch.arange(h), torch.arange(w), indexing="ij")
        self.cells = torch.stack([x, y], -1).view(-1, 1, 1, 2).half()
        steps = torch.arange(-RADIUS, RADIUS + 1)
        window = torch.stack(torch.meshgrid(steps, steps, indexing="ij"), -1)
        units = [2 / torch.tensor([(w >> i) - 1, (h >> i) - 1]) for i in range(4)]
        # grid_sample's coordinates, from -1 to 1, are offset + scale * position on each level.
        self.placements = [
            ((window * unit - 1).half(), (unit / 2**i).half()) for i, unit in enumerate(units)
        ]

    def conv(self, name: str, x: Tensor, stride: int = 1) -> Tensor:
        kernel, bias = (self.weights[f"module.{name}.{part}"] for part in ("weight", "bias"))
        return F.conv2d(x, kernel, bias, stride, kernel.shape[-1] // 2)

    def encode(self, name: str, x: Tensor, norm: Callable[[Tensor], Tensor]) -> Tensor:
        x = norm(self.conv(f"{name}.conv1", x, 2)).relu()
        for layer, stride in [
            ("1.0", 1),
            ("1.1", 1),
            ("2.0", 2),
            ("2.1", 1),
            ("3.0", 2),
            ("3.1", 1),
        ]:
            block = f"{name}.layer{layer}"
            y = norm(self.conv(f"{block}.conv1", x)).relu()
            y = norm(self.conv(f"{block}.conv2", y, stride)).relu()
            y = norm(self.conv(f"{block}.conv3", y)).relu()
            if stride > 1:
                x = norm(self.conv(f"{block}.downsample.0", x, stride))
            x = (x + y).relu()
        return self.conv(f"{name}.conv2", x)

    def start(self, frames: Tensor) -> tuple[list[Tensor], Tensor, Tensor]:
        frames = 2 * frames - 1
        features = self.encode("fnet", frames, F.instance_norm)
        state = self.encode("cnet", frames[:1], lambda x: x)
        return pyramid_of(*features.chunk(2)), state[:, :HIDDEN].tanh(), state[:, HIDDEN:].relu()

    def improve(
        self, levels: list[Tensor], context: Tensor, hidden: Tensor, flow: Tensor
    ) -> tuple[Tensor, Tensor]:
        def conv(name: str, *parts: Tensor) -> Tensor:
            return self.conv(f"update_block.{name}", torch.cat(parts, 1) if parts[1:] else parts[0])

        positions = self.cells + flow.permute(0, 2, 3, 1).reshape(-1, 1, 1, 2)
        grids = [torch.addcmul(offset, positions, scale) for offset, scale in self.placements]
        costs = look_up(levels, grids).view(1, *flow.shape[2:], -1).permute(0, 3, 1, 2)
        matches = conv("encoder.convc1", costs).relu()
        moves = conv("encoder.convf2", conv("encoder.convf1", flow).relu()).relu()
        x = (context, conv("encoder.conv", matches, moves).relu(), flow)
        both = torch.cat((hidden, *x), 1)
        z, r = conv("gru.convz", both).sigmoid(), conv("gru.convr", both).sigmoid()
        hidden = torch.lerp(hidden, conv("gru.convq", r * hidden, *x).tanh(), z)
        return hidden, flow + conv("flow_head.conv2", conv("flow_head.conv1", hidden).relu())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path, help="raft-small.safetensors")
    parser.add_argument("--size", default="1024x436", help="of the frames")
    parser.add_argument("--compile", action="store_true", help="use torch.compile too")
    args = parser.parse_args()
    w, h = (-(-int(side) // STRIDE) for side in args.size.split("x"))
    result = torch.empty(1, 2, STRIDE * h, STRIDE * w, pin_memory=True)
    weights = read_safetensors(args.weights)
    torch.set_default_device("cuda")
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    raft = Raft(weights, h, w)
    start = torch.compile(raft.start) if args.compile else raft.start
    improve = torch.compile(raft.improve) if args.compile else raft.improve

    # A blurred texture that moves 5 pixels to the right and 3 up, which checks the network too.
    texture = F.interpolate(torch.rand(1, 3, h, w), scale_factor=STRIDE, mode="bilinear")
    frames = torch.cat([texture, texture.roll((-3, 5), (2, 3))])
    frames = frames.to(torch.half, memory_format=torch.channels_last)
    still = torch.zeros(1, 2, h, w).to(torch.half, memory_format=torch.channels_last)
    torch.cuda.synchronize()

    def infer() -> None:
        levels, hidden, context = start(frames)
        flow = still
        for _ in range(ITERATIONS):
            hidden, flow = improve(levels, context, hidden, flow)
        flow = STRIDE * flow.float().contiguous()
        full = F.interpolate(flow, scale_factor=STRIDE, mode="bilinear", align_corners=True)
        result.copy_(full, non_blocking=True)

    print(f"Microseconds in PyTorch {torch.__version__} on {torch.cuda.get_device_name()}. (MiB.)")
    print(f"  {args.size:12}{measure(infer)}")
    u, v = (plane.median().item() for plane in result[0])
    print(f"The median flow is {u:.2f}, {v:.2f}, and should be 5, -3.")


if __name__ == "__main__":
    main()
