"""Memory that other processes and libraries need: CUDA's IPC, and NCCL's registration."""

import ctypes
import multiprocessing.pool
import os
import threading
from collections import OrderedDict, UserDict, deque
from concurrent.futures import ProcessPoolExecutor
from queue import SimpleQueue

import pytest
import torch

import cuda_runtime
import ullage
from allocators import but_expandable
from tensors import KIB, MIB, empty, filled, holds, keep_busy, limit_to, release_everything

ours = pytest.mark.parametrize("allocator", ["ullage"])

NCCL_HOOK = "TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK"


def double_what_is_sent(messages, replies):
    tensors = messages.get()
    seen = [tensor.cpu().unique().tolist() for tensor in tensors]
    for tensor in tensors:
        tensor.mul_(2)
    torch.cuda.synchronize()
    del tensors, tensor
    replies.put(seen)


def send(tensors):
    """Gives the values that a process with PyTorch's own allocator saw. It then doubles them."""
    spawn = torch.multiprocessing.get_context("spawn")
    messages, replies = spawn.Queue(), spawn.Queue()
    receiver = spawn.Process(target=double_what_is_sent, args=(messages, replies), daemon=True)
    messages.put(tensors)
    receiver.start()
    receiver.join()
    assert receiver.exitcode == 0
    return replies.get()


def share(tensor):
    return tensor.untyped_storage()._share_cuda_()


@but_expandable
def test_another_process_reads_and_writes_what_is_sent(allocator):
    neighbour, small, large = filled(KIB, 1), filled(KIB, 2), filled(3 * MIB, 3)
    view = large[MIB:]
    with torch.cuda.stream(side := torch.cuda.Stream()):
        keep_busy()
        late = empty(KIB).fill_(4)
    torch.cuda.current_stream().wait_stream(side)
    assert send([small, view, late]) == [[2], [3], [4]]
    assert holds(neighbour, 1)
    assert holds(small, 4)
    assert holds(large[:MIB], 3)
    assert holds(large[MIB:], 6)

    del neighbour, small, large, view, late
    torch.cuda.ipc_collect()
    release_everything()
    assert torch.cuda.memory_reserved() == 0


class Plain:
    def __init__(self, **fields):
        vars(self).update(fields)


def put_in(kind):
    def send_later(message):
        queue = getattr(torch.multiprocessing.get_context("spawn"), kind)()
        queue._start_thread = lambda: None
        queue.put(message)

    return send_later


def give_to_a_pool(method, as_arguments):
    def send_later(message):
        pool = multiprocessing.pool.Pool.__new__(multiprocessing.pool.Pool)
        vars(pool).update(_state="RUN", _cache={}, _taskqueue=SimpleQueue(), _pool=[None])
        getattr(pool, method)(id, as_arguments(message))
        pool._state = "CLOSE"

    return send_later


def submit(message):
    executor = ProcessPoolExecutor(1)
    executor._start_executor_manager_thread = executor._adjust_process_count = lambda: None
    executor.submit(id, message)


# Each is kept from starting the thread that would pickle the message.
SENDERS = {
    "queue": put_in("Queue"),
    "joinable-queue": put_in("JoinableQueue"),
    "apply": give_to_a_pool("apply_async", lambda message: (message,)),
    "map": give_to_a_pool("map_async", lambda message: [message]),
    "imap": give_to_a_pool("imap", lambda message: [message]),
    "executor": submit,
}


@ours
@pytest.mark.parametrize("sender", SENDERS)
def test_every_tensor_has_moved_before_the_sender_can_write_again(allocator, sender):
    model, tensors = torch.nn.Linear(4, 4).cuda(), [filled(KIB, 1) for _ in range(3)]
    message = Plain(
        unpicklable=[lambda: None, threading.Lock()],
        batch=UserDict(ids=tensors[0]),
        state=OrderedDict(weight=tensors[1]),
        rest=deque([model, {tensors[2]}, torch.ones(4)]),
    )
    message.itself = message
    SENDERS[sender](message)
    assert all(cuda_runtime.can_share(each.data_ptr()) for each in [*tensors, *model.parameters()])


@ours
def test_a_tensor_that_only_a_pools_own_thread_meets_is_refused(allocator):
    tensor = filled(KIB, 1)
    with (
        torch.multiprocessing.get_context("spawn").Pool(1) as pool,
        pytest.raises(RuntimeError, match="Pass a list"),
    ):
        list(pool.imap(id, (tensor for _ in range(1))))


@ours
@pytest.mark.parametrize(
    "make_view",
    [
        torch.from_dlpack,
        lambda tensor: torch.utils.dlpack.to_dlpack(tensor),
        lambda tensor: tensor.__cuda_array_interface__,
    ],
    ids=["dlpack", "capsule", "array-interface"],
)
def test_a_tensor_never_moves_from_under_another_librarys_view(allocator, make_view):
    tensor, sent = filled(KIB, 1), filled(KIB, 1)
    _view = make_view(tensor[1:])
    with pytest.raises(RuntimeError, match="another library has a view"):
        share(tensor)
    share(sent)
    make_view(sent)
    share(sent)


@ours
def test_sending_many_large_tensors_needs_room_for_only_one_more(allocator):
    tensors = [empty(32 * MIB) for _ in range(8)]
    for tensor in tensors:
        share(tensor)
    assert torch.cuda.max_memory_reserved() <= 10 * 32 * MIB


@ours
def test_a_tensor_moves_only_the_first_time_that_it_is_sent(allocator):
    tensor = filled(3 * MIB, 7)
    share(tensor)
    address = tensor.data_ptr()
    share(tensor)
    assert tensor.data_ptr() == address
    assert torch.cuda.memory_allocated() == 3 * MIB
    assert holds(tensor, 7)


@ours
def test_a_move_gives_up_idle_pages_and_loses_nothing_if_there_is_no_room(allocator):
    limit_to(100 * MIB)
    empty(90 * MIB)
    share(first := filled(40 * MIB, 1))
    second = filled(40 * MIB, 2)
    with pytest.raises(torch.OutOfMemoryError, match=r"memory fraction.*sending a tensor"):
        share(second)
    assert holds(first, 1)
    assert holds(second, 2)
    assert torch.cuda.max_memory_reserved() <= 100 * MIB


@ours
def test_a_tensor_that_a_graph_may_use_never_moves(allocator):
    source, graph, _unrelated = filled(MIB, 7), torch.cuda.CUDAGraph(), torch.cuda.MemPool()
    with torch.cuda.graph(graph):
        output = source.clone()
    with pytest.raises(RuntimeError, match="Send a clone"):
        share(source)
    share(source.clone())
    address = output.data_ptr()
    share(output)
    assert output.data_ptr() == address
    del graph
    share(source)


@but_expandable
def test_a_graphs_and_a_mem_pools_tensors_suit_cudas_ipc(allocator):
    """vLLM's own all-reduce asks for a handle of each buffer in a graph."""
    graph, pool = torch.cuda.CUDAGraph(), torch.cuda.MemPool()
    with torch.cuda.graph(graph):
        captured = empty(3 * MIB).zero_()
    with torch.cuda.use_mem_pool(pool):
        pooled = empty(3 * MIB)
    assert cuda_runtime.can_share(captured.data_ptr())
    assert cuda_runtime.can_share(pooled.data_ptr())


@pytest.mark.double("")
def test_the_budget_covers_graphs_and_the_pool_together(double):
    ullage.install(456 * MIB, allocator="ullage")
    empty(180 * MIB)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        _captured = empty(120 * MIB)
    with pytest.raises(torch.OutOfMemoryError, match="The budget of"):
        empty(120 * MIB)
    assert empty(60 * MIB).nbytes == 60 * MIB
    assert double.peak_bytes_in_use() <= 200 * MIB


def test_nccls_registration_hook_gets_pytorchs_allocator(built_shim, capfd):
    ullage.install(allocator="ullage")
    os.environ[NCCL_HOOK] = "1"
    assert holds(filled(MIB, 7), 7)
    assert torch.cuda.get_allocator_backend() == "native"
    assert f"going on with PyTorch's allocator: {NCCL_HOOK} is set" in capfd.readouterr().err


@ours
def test_nccls_registration_hook_gets_plain_memory_if_it_is_set_after_cuda_started(allocator):
    empty(50 * MIB)
    os.environ[NCCL_HOOK] = "true"
    torch.distributed.init_process_group(
        "nccl", rank=0, world_size=1, store=torch.distributed.HashStore()
    )
    assert all(cuda_runtime.can_share(empty(size).data_ptr()) for size in (KIB, 30 * MIB))
    torch.distributed.destroy_process_group()


def test_nccl_registers_a_graphs_buffers_unless_they_could_be_paused(allocator):
    empty(MIB)
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_char_p
    assert getenv(b"NCCL_GRAPH_REGISTER") == (b"0" if allocator == "ullage" else None)
