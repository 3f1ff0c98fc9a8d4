"""Telling an OOM, falling back to the CPU, smaller batches, and scoped budgets."""

import gc
import inspect
import json
import sys
import threading
import weakref

import pytest

import ullage
from drivers import DEVICES, GPUS, MIB, allocate, no_gpu, own_pool, read
from harness import DATA
from stand_ins import KINDS, OutOfMemoryError, Tensor, cleanups, fail, pytorch_with

CUDA_OOM = "CUDA out of memory. Tried to allocate 2.00 GiB."
CPU_OOM = "DefaultCPUAllocator: can't allocate memory: you tried to allocate 64 bytes."


def fails_on_the_gpu(error, **options):
    """A decorated function, and the `use_gpu` of each of its calls."""
    calls = []

    @ullage.safe_gpu_operation(**options)
    def work(use_gpu=True):
        calls.append(use_gpu)
        if use_gpu:
            raise error
        return "on the CPU"

    return work, calls


@pytest.mark.parametrize("driver", GPUS)
def test_b19_a_buffer_comes_back_on_the_cpu(driver):
    buffer = ullage.GpuMemoryAllocator(driver().device).allocate([2, 3], "int32")
    ullage.copy_host_to_device_async(bytes(range(24)), buffer)
    result = ullage.ensure_cpu_result(buffer)
    assert (result.device, result.shape, result.dtype) == ("host", (2, 3), ullage.DType.I32)
    assert bytes(result) == bytes(range(24))
    assert ullage.ensure_cpu_result(result) is result


@pytest.mark.parametrize("kind", KINDS)
def test_b19_a_tensor_comes_back_on_the_cpu(kind):
    pytorch_with(kind)
    result = ullage.ensure_cpu_result(Tensor(kind, [1, 2]))
    assert (result.device.type, result.values) == ("cpu", [1, 2])
    assert ullage.ensure_cpu_result(result) is result


def test_b20_an_oom_is_known_by_its_class_or_its_words():
    pytorch_with()
    for oom in (MemoryError(), OutOfMemoryError("no words"), ValueError(CUDA_OOM), CPU_OOM):
        assert ullage.is_oom(oom) is True, oom
    illegal = "CUDA error: an illegal memory access was encountered"
    for other in (RuntimeError(illegal), illegal, "bad timestamps", KeyError("mps"), "", "\ud800"):
        assert ullage.is_oom(other) is False, other
    with pytest.raises(TypeError, match="exception or text"):
        ullage.is_oom(None)


def test_b20_the_labelled_messages_are_classified_as_labelled():
    for row in map(json.loads, (DATA / "errors.jsonl").read_text().splitlines()):
        assert ullage.is_oom(row["text"]) is row["oom"], row
        assert ullage.is_oom(RuntimeError(row["text"])) is row["oom"], row


def test_b21_the_fallback_decorator_keeps_the_functions_metadata():
    def work(data: int, use_gpu: bool = True) -> int:
        """Does work."""
        return data

    for decorated in (ullage.safe_gpu_operation()(work), ullage.safe_gpu_operation(work)):
        assert (decorated.__name__, decorated.__doc__) == ("work", "Does work.")
        assert inspect.signature(decorated) == inspect.signature(work)
        assert decorated(7, False) == 7


def test_b21_use_gpu_is_read_from_any_slot():
    gpus = pytorch_with()

    @ullage.safe_gpu_operation()
    def work(data, use_gpu=False):
        return use_gpu

    assert (work(1), work(1, False), work(1, use_gpu=False), cleanups(gpus)) == (False,) * 3 + (0,)
    assert (work(1, True), work(1, use_gpu=True), cleanups(gpus)) == (True, True, 2)
    ullage.safe_gpu_operation()(lambda: None)()
    assert cleanups(gpus) == 3


def test_b21_without_a_gpu_there_is_one_unchanged_call():
    no_gpu()
    collections = []
    gc.disable()
    work, calls = fails_on_the_gpu(RuntimeError(CUDA_OOM))
    gc.callbacks.append(lambda *_: collections.append(1))
    with pytest.raises(RuntimeError):
        work()
    assert (calls, collections) == ([True], [])


def test_b22_success_is_one_call_whatever_the_cleanup_does():
    gpus = pytorch_with()
    calls = []

    def work():
        calls.append(cleanups(gpus))
        return "result"

    assert ullage.safe_gpu_operation(cleanup_after=False)(work)() == "result"
    assert cleanups(gpus) == 0
    fail(gpus, "empty_cache", OutOfMemoryError(CUDA_OOM))
    assert ullage.safe_gpu_operation()(work)() == "result"
    assert (calls, cleanups(gpus)) == ([0, 0], 1)


@pytest.mark.parametrize("kind", [OutOfMemoryError, RuntimeError, MemoryError, OSError])
def test_b23_any_class_of_device_oom_falls_back(kind, caplog):
    gpus = pytorch_with()
    work, calls = fails_on_the_gpu(kind(CUDA_OOM), cleanup_after=False)
    assert (work(), calls, cleanups(gpus)) == ("on the CPU", [True, False], 1)
    (record,) = caplog.records
    assert (record.name, record.levelname) == ("ullage.gpu_memory", "WARNING")
    assert CUDA_OOM in record.getMessage()


def test_b23_use_gpu_goes_in_the_callers_slot():
    pytorch_with()

    def second_call(signature, *args, **kwargs):
        calls = []

        def work(*args, **kwargs):
            calls.append((args, kwargs))
            if len(calls) == 1:
                raise OutOfMemoryError

        work.__signature__ = inspect.signature(signature)
        ullage.safe_gpu_operation()(work)(*args, **kwargs)
        return calls[1]

    def usual(a, use_gpu=True, b=2): ...
    def positional_only(a, b=2, use_gpu=True, /): ...
    def keyword_only(*rest, use_gpu=True): ...
    def any_keyword(a, **options): ...

    off = {"use_gpu": False}
    assert second_call(usual, 1, True, 3) == ((1, False, 3), {})
    assert second_call(usual, 1, use_gpu=True, b=3) == ((1,), {**off, "b": 3})
    assert second_call(usual, 1) == ((1,), off)
    assert second_call(positional_only, 1) == ((1, 2, False), {})
    assert second_call(keyword_only, 1, False) == ((1, False), off)
    assert second_call(any_keyword, 1, b=3) == ((1,), {"b": 3, **off})


@pytest.mark.parametrize("driver", GPUS)
def test_b23_b24_a_real_back_end_runs_out_and_is_empty_for_the_retry(driver):
    driver = driver(f"total_bytes={512 * MIB}")
    attempts = []

    @ullage.safe_gpu_operation()
    def work(use_gpu=True):
        if not use_gpu:
            return attempts[0](), driver.bytes_in_use()
        held = [allocate(driver.device, 64 * MIB, zero=False)]
        attempts.append(weakref.ref(held[0]))
        while True:
            held.append(allocate(driver.device, 64 * MIB, zero=False))

    assert work() == (None, 0)


def test_b24_the_failure_is_gone_before_the_cleanup_and_the_retry(caplog):
    gpus = pytorch_with()
    gone = []
    alive_at_cleanup = []
    gpus._hooks["synchronize"] = lambda: alive_at_cleanup.extend(each() for each in gone)

    def make_error(tensor):
        error = OutOfMemoryError(CUDA_OOM)
        error.tensor = tensor
        gone.extend([weakref.ref(error), weakref.ref(tensor)])
        return error

    @ullage.safe_gpu_operation()
    def work(use_gpu=True):
        if use_gpu:
            tensor = Tensor("cuda", [])
            raise make_error(tensor)
        assert sys.exc_info() == (None, None, None)
        raise KeyError("the retry's own")

    with pytest.raises(KeyError) as caught:
        work()
    assert alive_at_cleanup == [None, None] and caught.value.__context__ is None


def test_b25_with_no_fallback_the_oom_comes_out_after_a_cleanup(caplog):
    gpus = pytorch_with()
    error = OutOfMemoryError(CUDA_OOM)

    @ullage.safe_gpu_operation(cleanup_after=False)
    def takes_no_flag():
        raise error

    refuses, calls = fails_on_the_gpu(error, fallback_to_cpu=False, cleanup_after=False)
    for expected, work in enumerate([takes_no_flag, refuses], start=1):
        with pytest.raises(OutOfMemoryError) as caught:
            work()
        assert caught.value is error and cleanups(gpus) == expected
    assert calls == [True] and "fall" not in caplog.text


@pytest.mark.parametrize("cleanup_after", [False, True])
def test_b26_other_errors_and_the_hosts_ooms_come_straight_out(cleanup_after):
    gpus = pytorch_with()
    with pytest.raises(ullage.OutOfMemoryError) as ours:
        allocate("cpu", 2**60)
    errors = [ValueError("cuda"), MemoryError(), RuntimeError(CPU_OOM), ours.value, SystemExit()]
    for error in errors:
        work, calls = fails_on_the_gpu(error, cleanup_after=cleanup_after)
        with pytest.raises(type(error)):
            work()
        assert calls == [True], error
    assert cleanups(gpus) == len(errors) * cleanup_after


def test_decorators_work_on_every_kind_of_method():
    pytorch_with()

    def answer(use_gpu, batch_size):
        if use_gpu:
            raise OutOfMemoryError
        if batch_size > 2:
            raise MemoryError
        return batch_size

    class Model:
        @ullage.fit_batch
        @ullage.safe_gpu_operation
        def method(self, use_gpu, batch_size):
            return answer(use_gpu, batch_size)

        @ullage.fit_batch()
        @ullage.safe_gpu_operation
        @classmethod
        def of_class(cls, use_gpu, batch_size):
            return answer(use_gpu, batch_size)

        @staticmethod
        @ullage.fit_batch
        @ullage.safe_gpu_operation()
        def static(use_gpu, batch_size):
            return answer(use_gpu, batch_size)

    model = Model()
    assert [work(True, 8) for work in (model.method, model.of_class, model.static)] == [2, 2, 2]


def test_decorators_that_retry_refuse_generators_and_coroutines():
    def generator(use_gpu, batch_size):
        yield

    async def coroutine(use_gpu, batch_size):
        pass

    async def both(use_gpu, batch_size):
        yield

    kinds = {generator: "a generator", coroutine: "a coroutine", both: "an asynchronous generator"}
    for decorator in (ullage.safe_gpu_operation(), ullage.fit_batch):
        for function, kind in kinds.items():
            with pytest.raises(TypeError, match=f"cannot retry .*, which is {kind}"):
                decorator(function)


@pytest.mark.parametrize("driver", DEVICES)
def test_fit_batch_halves_until_it_fits_and_frees_each_attempt(driver, caplog):
    device = driver().device
    attempts = []

    @ullage.fit_batch(argument="rows")
    def step(rows=64):
        assert [each() for each in attempts] == [None] * len(attempts)
        held = allocate(device, 40 * MIB, zero=False)
        attempts.append(weakref.ref(held))
        allocate(device, rows * MIB, zero=False)
        return rows

    with ullage.budget("64MiB"):
        assert step() == 16
    assert [message.split(":")[0].split()[-1] for message in caplog.messages] == ["32", "16"]


def test_fit_batch_stops_at_its_minimum_and_at_other_errors():
    no_gpu()
    sizes = []

    @ullage.fit_batch(minimum=3)
    def step(error, batch_size):
        sizes.append(batch_size)
        raise error

    with pytest.raises(MemoryError):
        step(MemoryError(), 10)
    with pytest.raises(KeyError):
        step(KeyError(), batch_size=20)
    assert sizes == [10, 5, 3, 20]
    with pytest.raises(TypeError, match="whole number"):
        step(KeyError())
    with pytest.raises(TypeError, match="take an argument 'batch_size'"):
        ullage.fit_batch(lambda size: size)
    with pytest.raises(ValueError, match="minimum"):
        ullage.fit_batch(minimum=0)


@pytest.mark.parametrize("driver", DEVICES)
def test_a_budget_binds_for_its_scope_in_every_thread(driver):
    device = driver().device
    allocate(device, 100 * MIB, zero=False)
    errors = []

    def too_much():
        with pytest.raises(ullage.OutOfMemoryError) as caught:
            allocate(device, 65 * MIB, zero=False)
        errors.append(str(caught.value))

    with ullage.budget("64MiB"):
        with ullage.budget(32 * MIB), ullage.budget("1 gb"):
            too_much()
        thread = threading.Thread(target=too_much)
        thread.start()
        thread.join()
        assert read(allocate(device, 48 * MIB)) == bytes(48 * MIB)
    assert allocate(device, 100 * MIB, zero=False).is_live
    assert "budget of 32.0 MiB" in errors[0] and "budget of 64.0 MiB" in errors[1]
    assert "raise the scoped budget" in errors[0]


def test_a_budget_that_cannot_hold_is_refused_and_changes_nothing():
    no_gpu()
    held = allocate("cpu", 40 * MIB, zero=False)
    problems = {"8MiB": "below the 40.0 MiB that is in use on host", "lots": "lots", 0: "from 1"}
    for size, words in problems.items():
        with pytest.raises(ValueError, match=words), ullage.budget(size):
            pass
    assert allocate("cpu", 40 * MIB, zero=False).ptr != held.ptr


def test_a_budget_binds_pools_that_were_made_by_hand():
    no_gpu()
    with own_pool("host"):
        assert ullage.get_gpu_memory_info(device="cpu")[2] == 8 * MIB
        with ullage.budget("4MiB"):
            assert ullage.get_gpu_memory_info(device="cpu")[2] == 4 * MIB


def test_a_budget_refuses_a_pytorch_that_has_its_own_gpu_memory():
    pytorch_with()
    with pytest.raises(ullage.Error, match=r"would not bind .* cuda:1"), ullage.budget("1GiB"):
        pass


def test_a_budget_notices_a_pytorch_that_was_imported_inside_it():
    with pytest.raises(ullage.Error, match="would not bind"), ullage.budget(1e9):
        pytorch_with()


def test_b20_b26_causes_count_and_vague_words_go_by_the_class():
    pytorch_with()
    wrapped = ValueError("the step failed")
    wrapped.__cause__ = RuntimeError(CUDA_OOM)
    for error in (wrapped, RuntimeError("out of memory")):
        assert fails_on_the_gpu(error)[0]() == "on the CPU"
    assert not ullage.is_oom(FileNotFoundError(2, "No such file", "out of memory.txt"))
    parser_error = ValueError("C error: out of memory")
    work, calls = fails_on_the_gpu(parser_error)
    with pytest.raises(ValueError, match="C error"):
        work()
    assert calls == [True] and ullage.is_oom(parser_error)


def test_b25_a_function_that_passes_its_keywords_on_gives_no_type_error():
    pytorch_with()
    error = OutOfMemoryError(CUDA_OOM)

    def inner():
        raise error

    with pytest.raises(OutOfMemoryError) as caught:
        ullage.safe_gpu_operation()(lambda **options: inner(**options))()
    assert caught.value is error
