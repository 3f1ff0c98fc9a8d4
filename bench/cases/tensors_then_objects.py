"""Frees 600 MiB of tensors, and at once fills as much with objects too small for the pool."""

import torch
from peak import print_peak

tensors = [torch.ones(20 * 2**20, dtype=torch.uint8) for _ in range(30)]
del tensors
data = [bytearray(b"x") * 2**16 for _ in range(600 * 16)]
print_peak()
