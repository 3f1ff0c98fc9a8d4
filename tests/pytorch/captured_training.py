"""Trains a small network eagerly, in a graph, and compiled. Each way gives the losses."""

import torch
from torch import nn

STEPS = 12
WARM_UP_STEPS = 3


class Job:
    def __init__(self):
        torch.manual_seed(1)
        torch.backends.cudnn.benchmark = True
        # The benchmark's choice of algorithm varies, and in TF32 the losses would vary with it.
        torch.backends.cudnn.allow_tf32 = False
        self.model = nn.Sequential(
            nn.Conv2d(3, 32, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(32, 32, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(32 * 16 * 16, 10),
        ).cuda()
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.02)
        self.images = torch.randn(64, 3, 32, 32).cuda()
        self.labels = torch.randint(10, (64,)).cuda()

    def step(self):
        self.optimizer.zero_grad()
        loss = nn.functional.cross_entropy(self.model(self.images), self.labels)
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def losses(self, steps):
        return [self.step().item() for _ in range(steps)]


def eagerly():
    return Job().losses(STEPS)


def in_a_graph():
    job, stream = Job(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        losses = job.losses(WARM_UP_STEPS)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        loss = job.step()
    while len(losses) < STEPS:
        graph.replay()
        losses.append(loss.item())
    return losses


def compiled():
    job = Job()
    job.model = torch.compile(job.model, mode="reduce-overhead")
    losses = job.losses(STEPS)
    pools = {tuple(segment["segment_pool_id"]) for segment in torch.cuda.memory_snapshot()}
    assert pools != {(0, 0)}, "torch.compile recorded no graph"
    return losses
