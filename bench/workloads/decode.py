"""Decode one token a step with a KV cache that grows by torch.cat: every block is a new size."""

import argparse
import hashlib
import json
import resource
import statistics
import sys
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

VOCAB, WIDTH, HEADS, LAYERS, BATCH, PREFIX = 8192, 512, 8, 12, 8, 1024


class Block(nn.Module):
    def __init__(self, prefix: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.out = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )
        # A random cache stands in for a long prompt, which would take most of the run.
        self.k = torch.rand(BATCH, HEADS, prefix, WIDTH // HEADS)
        self.v = torch.rand(BATCH, HEADS, prefix, WIDTH // HEADS)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(self.norm(x)).view(BATCH, 1, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        self.k = torch.cat([self.k, k], dim=2)
        self.v = torch.cat([self.v, v], dim=2)
        mixed = F.scaled_dot_product_attention(q, self.k, self.v)
        x = x + self.out(mixed.transpose(1, 2).reshape(BATCH, 1, WIDTH))
        output: Tensor = x + self.mlp(x)
        return output


def build(scale: float) -> Callable[[int], float]:
    blocks = [Block(max(1, round(PREFIX * scale))) for _ in range(LAYERS)]
    model = nn.Sequential(
        nn.Embedding(VOCAB, WIDTH), *blocks, nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCAB)
    ).eval()
    tokens = torch.randint(VOCAB, (BATCH, 1))

    @torch.inference_mode()
    def step(_: int) -> float:
        nonlocal tokens
        logits = model(tokens)
        tokens = logits.argmax(-1)
        return F.cross_entropy(logits.flatten(0, 1), tokens.flatten()).item()

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=12)
    parser.add_argument(
        "--scale", type=float, default=1.0, help="multiplies the starting cache length"
    )
    args = parser.parse_args()
    if args.steps < 1 or args.scale <= 0:
        parser.error("--steps and --scale must be positive")

    torch.manual_seed(0)
    step = build(args.scale)
    losses: list[float] = []
    seconds: list[float] = []
    for index in range(args.steps):
        start = time.perf_counter()
        losses.append(step(index))
        seconds.append(time.perf_counter() - start)

    rss_unit = 1 if sys.platform == "darwin" else 1024
    peak_rss = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * rss_unit
    result = {
        "workload": "decode",
        "loss": losses[-1],
        "loss_checksum": hashlib.sha256(repr(losses).encode()).hexdigest()[:16],
        "median_step_s": round(statistics.median(seconds[1:] or seconds), 4),
        "peak_rss_mib": round(peak_rss / 2**20),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
