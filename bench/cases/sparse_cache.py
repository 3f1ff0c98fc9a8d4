"""Makes a 1 GiB cache with torch.empty, and writes only its first few positions."""

import torch
from peak import print_peak

cache = torch.empty(32, 8, 8192, 128)
for position in range(16):
    cache[:, :, position] = torch.rand(32, 8, 128)
print_peak()
