"""NVML's figures for the first CUDA device, read with none of ullage's code."""

import ctypes
import os
import uuid
from ctypes import byref, c_uint, c_uint64

_NOT_AVAILABLE = 2**64 - 1


class _Memory(ctypes.Structure):
    _fields_ = (("total", c_uint64), ("free", c_uint64), ("used", c_uint64))


class _Process(ctypes.Structure):
    _fields_ = (("pid", c_uint), ("used", c_uint64), ("instances", c_uint * 2))


def _call(function, *arguments):
    status = function(*arguments)
    assert status == 0, f"{function.__name__} gave {status}"


class Nvml:
    """Make it before the process has a context."""

    def __init__(self):
        driver, identity = ctypes.CDLL("libcuda.so.1"), ctypes.create_string_buffer(16)
        _call(driver.cuInit, 0)
        _call(driver.cuDeviceGetUuid_v2, identity, 0)
        self._name = f"GPU-{uuid.UUID(bytes=identity.raw)}".encode()
        self._library = ctypes.CDLL("libnvidia-ml.so.1")
        _call(self._library.nvmlInit_v2)
        self._device = self.find_device()
        self._used_at_first = self.used_on_device()

    def find_device(self):
        device = ctypes.c_void_p()
        _call(self._library.nvmlDeviceGetHandleByUUID, self._name, byref(device))
        return device

    def used_on_device(self):
        memory = _Memory()
        _call(self._library.nvmlDeviceGetMemoryInfo, self._device, byref(memory))
        return memory.used

    def list_processes(self):
        """Bytes by process id. A sandbox may list none."""
        entries = (_Process * 256)()
        count = c_uint(len(entries))
        list_them = self._library.nvmlDeviceGetComputeRunningProcesses_v3
        if list_them(self._device, byref(count), entries) != 0:
            return {}
        listed = entries[: count.value]
        return {each.pid: each.used for each in listed if each.used != _NOT_AVAILABLE}

    def process_bytes(self):
        """In a container the ids are the host's, so there it is what the idle device has gained."""
        listed = self.list_processes().get(os.getpid())
        return listed or self.used_on_device() - self._used_at_first
