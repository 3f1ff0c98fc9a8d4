"""Frees 600 MiB of tensors, and at once fills 600 MiB in NumPy."""

import numpy as np
import torch
from peak import print_peak

tensors = [torch.ones(20 * 2**20, dtype=torch.uint8) for _ in range(30)]
del tensors
array = np.ones(600 * 2**20, dtype=np.uint8)
print_peak()
