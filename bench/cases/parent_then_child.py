"""Frees 600 MiB of arrays, and at once starts a program that fills as much."""

import subprocess
import sys

import numpy
from peak import print_peak

arrays = [numpy.ones(20 * 2**20, dtype=numpy.uint8) for _ in range(30)]
del arrays
child = "import time; data = bytearray(b'x') * (600 * 2**20); time.sleep(0.2)"
subprocess.run([sys.executable, "-c", child], check=True)
print_peak()
