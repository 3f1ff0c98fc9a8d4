"""Decode one token a step with a KV cache that grows by torch.cat: every block is a new size."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from _runner import main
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


if __name__ == "__main__":
    main(build, steps=12, scales="the starting cache length")
