"""What an allocation does to the thread's current context."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import allocators
from tensors import MIB, empty


def current_context():
    context = ctypes.c_void_p()
    assert ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(context)) == 0
    return context.value


@pytest.mark.usefixtures("allocator")
def test_a_thread_with_no_context_gets_one_as_memory_grows():
    _first = empty(MIB)

    def allocate():
        before = current_context()
        torch._C._cuda_cudaCachingAllocator_raw_alloc(100 * MIB, 0)
        return before, current_context()

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(allocate).result() == (None, current_context())


def test_a_thread_that_has_a_context_is_not_given_another(double):
    allocators.choose("ullage")
    _first = empty(MIB)
    before = double.calls("cuCtxSetCurrent")
    _second = empty(100 * MIB)
    assert double.calls("cuCtxSetCurrent") == before


def test_a_context_of_the_programs_own_stays_current(is_double):
    if is_double:
        pytest.skip("the double has only primary contexts")
    allocators.choose("ullage")
    _first = empty(MIB)
    own = ctypes.c_void_p()
    assert ctypes.CDLL("libcuda.so.1").cuCtxCreate_v2(ctypes.byref(own), 0, 0) == 0
    _second = empty(100 * MIB)
    assert current_context() == own.value
