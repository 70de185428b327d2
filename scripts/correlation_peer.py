#!/usr/bin/env python3
"""Time RAFT's twelve lookups in PyTorch, for comparison with `darknet bench correlation`.

The all-pairs volume is built once, pooled into four levels, and read with grid_sample. Everything
is fp16 and is replayed as one CUDA graph. The sampling grids are made beforehand and are not timed.
"""

import statistics
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

SHAPES = [(1, 56, 128), (8, 48, 64), (1, 136, 240)]
CHANNELS, RADIUS, LEVELS, LOOKUPS = 256, 4, 4, 12
ROUNDS = 5


def sampling_grids(n: int, h: int, w: int) -> list[Tensor]:
    """Each level's windows for a smooth flow, from -1 to 1."""
    y, x = torch.meshgrid(torch.arange(h), torch.arange(w), indexing="ij")
    moved = [x + 4 * torch.sin(x / 40 + y / 56), y + 4 * torch.cos(x / 48 - y / 36)]
    centres = torch.stack(moved, -1).repeat(n, 1, 1).view(-1, 1, 1, 2)
    steps = torch.arange(-RADIUS, RADIUS + 1)
    window = torch.stack(torch.meshgrid(steps, steps, indexing="ij"), -1)
    lasts = [torch.tensor([(w >> level) - 1, (h >> level) - 1]) for level in range(LEVELS)]
    return [(2 * (centres / 2**i + window) / last - 1).half() for i, last in enumerate(lasts)]


def pyramid_of(first: Tensor, second: Tensor) -> list[Tensor]:
    channels, h, w = second.shape[1:]
    scores = (first / channels**0.5).flatten(2).transpose(1, 2) @ second.flatten(2)
    levels = [scores.view(-1, 1, h, w)]
    while len(levels) < LEVELS:
        levels.append(F.avg_pool2d(levels[-1], 2))
    return levels


def look_up(levels: list[Tensor], grids: list[Tensor]) -> Tensor:
    pairs = zip(levels, grids, strict=True)
    windows = [F.grid_sample(level, grid, align_corners=True) for level, grid in pairs]
    return torch.cat([window.flatten(1) for window in windows], 1)


def measure(step: Callable[[], None]) -> str:
    """The median microseconds of a replay, and the peak MiB."""
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    with torch.cuda.stream(torch.cuda.Stream()):
        step()
    torch.cuda.synchronize()
    mib = torch.cuda.max_memory_allocated() / 2**20
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    times = []
    for _ in range(ROUNDS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        graph.replay()
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(1e3 * start.elapsed_time(end))
    return f"{statistics.median(times):10.1f} ({mib:5.0f})"


def report(n: int, h: int, w: int) -> str:
    maps = [torch.randn(n, CHANNELS, h, w, dtype=torch.half, requires_grad=True) for _ in range(2)]
    grids = sampling_grids(n, h, w)
    gradient = torch.randn(n * h * w, LEVELS * (2 * RADIUS + 1) ** 2, dtype=torch.half)
    torch.cuda.synchronize()

    def infer() -> None:
        with torch.no_grad():
            levels = pyramid_of(*maps)
            for _ in range(LOOKUPS):
                look_up(levels, grids)

    def train() -> None:
        levels = pyramid_of(*maps)
        outputs = [look_up(levels, grids) for _ in range(LOOKUPS)]
        torch.autograd.grad(outputs, maps, [gradient] * LOOKUPS)

    return f"  {f'{n}x{h}x{w}':23}{measure(infer)}{measure(train)}"


def main() -> None:
    torch.set_default_device("cuda")
    print(f"Microseconds in PyTorch {torch.__version__} on {torch.cuda.get_device_name()}. (MiB.)")
    print(f"  {'maps':23}{'forward':>18}{'with backward':>18}")
    for shape in SHAPES:
        print(report(*shape), flush=True)


if __name__ == "__main__":
    main()
