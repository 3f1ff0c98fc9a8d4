"""An allocator for a `MemPool`, made of two Python functions."""

from ctypes import CFUNCTYPE, c_int, c_size_t, c_void_p, cast

import torch


class PythonAllocator:
    """PyTorch holds only the functions' addresses, so this must outlive the pool."""

    def __init__(self, allocate, free):
        self._callbacks = (
            CFUNCTYPE(c_void_p, c_size_t, c_int, c_void_p)(allocate),
            CFUNCTYPE(None, c_void_p, c_size_t, c_int, c_void_p)(free),
        )
        addresses = (cast(each, c_void_p).value for each in self._callbacks)
        self._allocator = torch._C._cuda_customAllocator(*addresses)

    def make_pool(self):
        return torch.cuda.MemPool(self._allocator)
