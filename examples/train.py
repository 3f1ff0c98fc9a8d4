"""Trains a small image denoiser on random data. It is plain PyTorch, and knows nothing of ullage.

Like most image models it makes large, short-lived activations, and its crops vary in size.
"""

import argparse
import hashlib
import json
import resource
import statistics
import time

import torch
from torch import nn

CROP_SIZES = (384, 448, 416)


def make_model(width: int = 32) -> nn.Module:
    layers: list[nn.Module] = [nn.Conv2d(3, width, 3, padding=1)]
    for _ in range(2):
        layers += [nn.GroupNorm(4, width), nn.SiLU(), nn.Conv2d(width, width, 1)]
    return nn.Sequential(*layers, nn.Conv2d(width, 3, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--batch", type=int, default=2)
    arguments = parser.parse_args()
    if arguments.steps < 2 or arguments.batch < 1:
        parser.error("it needs at least two steps, and one image in a batch")

    torch.manual_seed(0)
    model = make_model()
    optimiser = torch.optim.AdamW(model.parameters())
    losses = []
    seconds = []
    for step in range(arguments.steps):
        start = time.perf_counter()
        size = CROP_SIZES[step % len(CROP_SIZES)]
        clean = torch.rand(arguments.batch, 3, size, size)
        loss = nn.functional.mse_loss(model(clean + 0.1 * torch.randn_like(clean)), clean)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        losses.append(loss.item())
        seconds.append(time.perf_counter() - start)

    result = {
        "loss": losses[-1],
        "loss_checksum": hashlib.sha256(repr(losses).encode()).hexdigest()[:16],
        "median_step_s": round(statistics.median(seconds[1:]), 4),
        "peak_rss_mib": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
