"""The CUDA runtime that PyTorch has loaded, for what a program does behind PyTorch's back."""

import ctypes

import torch

_NON_BLOCKING = 1


def _library():
    return ctypes.CDLL(f"libcudart.so.{torch.version.cuda.partition('.')[0]}")


def _call(name, *arguments):
    assert _library()[name](*arguments) == 0, name


def allocate(size):
    address = ctypes.c_void_p()
    _call("cudaMalloc", ctypes.byref(address), ctypes.c_size_t(size))
    return address.value


def free(address):
    _call("cudaFree", ctypes.c_void_p(address))


def create_stream():
    stream = ctypes.c_void_p()
    _call("cudaStreamCreateWithFlags", ctypes.byref(stream), _NON_BLOCKING)
    return torch.cuda.ExternalStream(stream.value)


def destroy_stream(stream):
    _call("cudaStreamDestroy", ctypes.c_void_p(stream.cuda_stream))


def can_share(address):
    """Whether CUDA's IPC takes the allocation that holds that address."""
    base, driver = ctypes.c_void_p(), ctypes.CDLL("libcuda.so.1")
    assert driver.cuMemGetAddressRange_v2(ctypes.byref(base), None, ctypes.c_void_p(address)) == 0
    return _library().cudaIpcGetMemHandle(ctypes.create_string_buffer(64), base) == 0
