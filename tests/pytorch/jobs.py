"""Training jobs for a GPU of 24 GiB or more, which know nothing of ullage.

Usage: workloads.py NAME [--small] [--steps N] [--snapshot FILE]
"""

import argparse
import hashlib
import json
import random

import torch
from torch import nn
from torch.nn import functional


class Layer(nn.Module):
    HEAD_WIDTH = 64

    def __init__(self, width):
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, states):
        heads = self.project(states).unflatten(-1, (-1, self.HEAD_WIDTH)).transpose(1, 2)
        attended = functional.scaled_dot_product_attention(*heads.chunk(3, 1), is_causal=True)
        states = states + self.merge(attended.transpose(1, 2).flatten(2))
        return states + self.feed_forward(states)


class Job:
    """Its labels are few of those that the model can give, so the loss falls within a few steps."""

    def __init__(self, model, is_mixed):
        self.model = model
        self.is_mixed = is_mixed
        self.optimizer = torch.optim.AdamW(model.parameters(), lr=2e-4)

    def step(self):
        """Gives the loss, and so waits for the device."""
        inputs, labels = self.next_batch()
        with torch.autocast("cuda", torch.bfloat16, enabled=self.is_mixed):
            loss = functional.cross_entropy(self.model(inputs).flatten(0, -2), labels.flatten())
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.item()

    def hash(self):
        """Of the weights, the buffers and the optimiser's state."""
        states = (each for state in self.optimizer.state.values() for each in state.values())
        digest = hashlib.sha256()
        for tensor in [*self.model.state_dict().values(), *states]:
            digest.update(tensor.cpu().flatten().numpy())
        return digest.hexdigest()


class Transformer(Job):
    def __init__(self, is_small):
        width, layers, words = (128, 2, 4096) if is_small else (1024, 12, 32000)
        shape = (4, 65) if is_small else (8, 1025)
        self.tokens = torch.randint(words // 64, shape).cuda()
        with torch.device("cuda"):
            body = [Layer(width) for _ in range(layers)]
            model = nn.Sequential(
                nn.Embedding(words, width), *body, nn.LayerNorm(width), nn.Linear(width, words)
            )
        super().__init__(model, is_mixed=True)

    def next_batch(self):
        return self.tokens[:, :-1], self.tokens[:, 1:]


class VaryingTransformer(Transformer):
    """Each step has a new length, which is what fragments a cache."""

    def __init__(self, is_small):
        super().__init__(is_small)
        self.lengths = random.Random(1)

    def next_batch(self):
        length = 8 * self.lengths.randint(self.tokens.size(1) // 32, self.tokens.size(1) // 8)
        return self.tokens[:, :length], self.tokens[:, 1 : length + 1]


class Cnn(Job):
    def __init__(self, is_small):
        batch, side, widths = (8, 32, [16, 32]) if is_small else (64, 224, [64, 128, 256, 512])
        self.images = torch.randn(batch, 3, side, side).cuda()
        self.labels = torch.randint(10, (batch,)).cuda()
        layers, channels = [], 3
        for width in widths:
            for stride in (2, 1, 1):
                layers += [nn.Conv2d(channels, width, 3, stride, 1), nn.BatchNorm2d(width)]
                layers.append(nn.ReLU())
                channels = width
        pool = nn.AvgPool2d(side >> len(widths))
        model = nn.Sequential(*layers, pool, nn.Flatten(), nn.Linear(channels, 1000))
        super().__init__(model.cuda(), is_mixed=False)

    def next_batch(self):
        return self.images, self.labels


JOBS = {"transformer": Transformer, "varying": VaryingTransformer, "cnn": Cnn}


def make(name, is_small):
    torch.manual_seed(1)
    return JOBS[name](is_small)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("name", choices=JOBS)
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--snapshot")
    options = parser.parse_args()

    if options.snapshot:
        torch.cuda.memory._record_memory_history(context="alloc", stacks="python")
    job = make(options.name, options.small)
    losses = [job.step() for _ in range(options.steps)]
    if options.snapshot:
        torch.cuda.memory._dump_snapshot(options.snapshot)
    stats = torch.cuda.memory_stats()
    peaks = {
        f"{kind}_peak_bytes": stats[f"{kind}_bytes.all.peak"]
        for kind in ("requested", "allocated", "reserved")
    }
    print(json.dumps({"losses": losses, **peaks}))


if __name__ == "__main__":
    main()
