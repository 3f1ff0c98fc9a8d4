"""Frees 600 MiB of tensors, and at once fills a `bytearray` as large."""

import torch
from peak import print_peak

tensors = [torch.ones(20 * 2**20, dtype=torch.uint8) for _ in range(30)]
del tensors
data = bytearray(b"x") * (600 * 2**20)
print_peak()
