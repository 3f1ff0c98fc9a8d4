"""Makes 2 GiB of zeroed arrays, and writes one row in a hundred."""

import numpy
from peak import print_peak

arrays = [numpy.zeros((768, 1024), dtype=numpy.float32) for _ in range(680)]
for array in arrays:
    array[::100] = 1
print_peak()
