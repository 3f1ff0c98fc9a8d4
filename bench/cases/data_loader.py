"""Trains for two epochs with two DataLoader workers, which are forked afresh for each."""

import torch
from peak import print_peak
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
images = TensorDataset(torch.randn(192, 3, 128, 128), torch.randint(10, (192,)))
layers = [layer for _ in range(3) for layer in (nn.Conv2d(32, 32, 3, padding=1), nn.ReLU())]
head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10)]
model = nn.Sequential(nn.Conv2d(3, 32, 3, padding=1), *layers, *head)
optimiser = torch.optim.SGD(model.parameters(), lr=0.01)

for _ in range(2):
    for batch, labels in DataLoader(images, batch_size=32, num_workers=2):
        nn.functional.cross_entropy(model(batch), labels).backward()
        optimiser.step()
        optimiser.zero_grad()
print_peak()
