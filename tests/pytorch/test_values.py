"""Ordinary programs compute on "cuda" what they compute on the CPU."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

# In TF32, or in another order of summing, a GPU differs from the CPU by about this much.
CLOSE = {"rtol": 2e-2, "atol": 2e-2, "check_device": False}

EXPRESSIONS = {
    "numbers": lambda x: (2 - x * 0.5) / 3 + x.long() * 1.5 + 2**x + x % 2,
    "strided": lambda x: x[::2, 1:].mul_(2).t().contiguous() + x.sum(),
    "out": lambda x: torch.add(x, 1, out=x.new_empty(0)),
    "casts": lambda x: x.t().to(torch.float64).cpu().to(x.device, torch.float16).expand(2, -1, -1),
    "complex": lambda x: torch.complex(x, x).conj() @ torch.complex(x, -x).mT,
    "nonzero": lambda x: (x > 0).nonzero(),
    "masks": lambda x: (x[x > 0], x.masked_select(x < 0), x.index_put((x > 1,), x.new_ones(()))),
    "accumulate": lambda x: x.index_put((x[0].argsort() // 2,), x, accumulate=True),
    "unique": lambda x: x.round().unique(return_inverse=True, return_counts=True),
    "counts": lambda x: x.abs().long().flatten().bincount().repeat_interleave(2),
    "repeats": lambda x: x[0].repeat_interleave(x[1].abs().long()),
    "order": lambda x: (x.sort().values, x.topk(3).indices, x.cumsum(1), x.median()),
    "compiled_at_run_time": lambda x: x.sigmoid().erfinv() + x.abs().lgamma(),
    "numbers_back": lambda x: (torch.equal(x, x), torch.equal(x, -x), x[0, 0].item(), x.tolist()),
    "factories": lambda x: torch.eye(8, device=x.device) + torch.arange(8, device=x.device),
}

LAYERS = {
    "batch_norm": lambda: nn.BatchNorm2d(4),
    "batch_norm_in_inference": lambda: nn.BatchNorm2d(4).eval(),
    "batch_norm_with_no_weights": lambda: nn.BatchNorm2d(4, affine=False),
    "convolution": lambda: nn.Conv2d(4, 6, 3, stride=2),
    "depthwise_convolution": lambda: nn.Conv2d(4, 4, 3, groups=4),
    "transposed_convolution": lambda: nn.ConvTranspose2d(4, 2, 3),
    "group_norm": lambda: nn.GroupNorm(2, 4),
    "layer_norm": lambda: nn.LayerNorm(8),
    "rms_norm": lambda: nn.RMSNorm(8),
    "pooling": lambda: nn.Sequential(nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(3), nn.Upsample(5)),
    "softmax": lambda: nn.Sequential(nn.Linear(8, 8), nn.Softmax(1), nn.LogSoftmax(2)),
}

ATTENTION = {
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
    "flash": SDPBackend.FLASH_ATTENTION,
    "cudnn": SDPBackend.CUDNN_ATTENTION,
}


def random(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def with_gradients(function, *inputs):
    inputs = [each.detach().requires_grad_() for each in inputs]
    output = function(*inputs)
    output.backward(random(*output.shape).to(output))
    return [output, *(each.grad for each in inputs)]


def fitted(model, optimizer, device, steps=3):
    for _ in range(steps):
        optimizer.zero_grad()
        model(random(4, 8).to(device)).square().mean().backward()
        optimizer.step()
    return list(model.parameters())


def linear(device):
    torch.manual_seed(0)
    return nn.Linear(8, 8).to(device)


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_an_expression_has_the_cpus_value(name):
    expression = EXPRESSIONS[name]
    assert_close(expression(random(8, 8).cuda()), expression(random(8, 8)), **CLOSE)


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_has_the_cpus_output_gradients_and_buffers(name):
    def run(layer, device):
        results = with_gradients(layer.to(device), random(2, 4, 8, 8).to(device))
        return results, [each.grad for each in layer.parameters()], list(layer.buffers())

    layer = LAYERS[name]()
    assert_close(run(copy.deepcopy(layer), "cuda"), run(layer, "cpu"), **CLOSE)


@pytest.mark.parametrize("backend", ATTENTION)
def test_fused_attention_has_the_cpus_output_and_gradients(backend):
    def attend(*inputs):
        return functional.scaled_dot_product_attention(*inputs, is_causal=True)

    inputs = random(3, 2, 2, 24, 16).half()
    with sdpa_kernel(ATTENTION[backend]):
        results = with_gradients(attend, *inputs.cuda())
    assert backend in results[0].grad_fn.name().lower()
    assert_close(results, with_gradients(attend, *inputs.float()), check_dtype=False, **CLOSE)


def test_fused_attention_gives_its_bias_a_gradient():
    attend = functional.scaled_dot_product_attention
    inputs = (*random(3, 2, 2, 16, 8), random(2, 1, 16, 16))
    with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
        results = with_gradients(attend, *(each.cuda() for each in inputs))
    assert_close(results, with_gradients(attend, *inputs), **CLOSE)


@pytest.mark.parametrize("backend", ATTENTION)
def test_attentions_backward_pass_repeats_its_dropout(backend):
    query = random(1, 1, 32, 32).half().cuda()
    # With these values, the output is the matrix of weights.
    value = torch.eye(32).half().cuda()[None, None].requires_grad_()
    with sdpa_kernel(ATTENTION[backend]):
        weights = functional.scaled_dot_product_attention(query * 0, query, value, dropout_p=0.5)
    weights.backward(value.detach())
    assert 0.4 < (weights == 0).float().mean() < 0.6
    assert_close(value.grad, weights.mT)


def test_random_numbers_follow_cudas_generator_and_leave_the_cpus_alone():
    def draw():
        ones = torch.ones(1000, device="cuda")
        return torch.stack([torch.randn_like(ones), functional.dropout(ones, 0.2)])

    on_cpu = torch.get_rng_state()
    torch.cuda.manual_seed(1)
    first, second = draw(), draw()
    torch.cuda.manual_seed(1)
    assert torch.equal(draw(), first)
    assert (first != second).any(1).all()
    assert first.mean(1).tolist() == pytest.approx([0, 1], abs=0.1)
    assert first[1].unique().tolist() == [0, 1.25]
    assert torch.equal(torch.get_rng_state(), on_cpu)


def test_a_checkpoint_repeats_its_dropout():
    def drop(x):
        return checkpoint(functional.dropout, x, use_reentrant=False)

    output, gradient = with_gradients(drop, torch.ones(100, device="cuda"))
    assert torch.equal(output == 0, gradient == 0)
    assert 0 < (output == 0).sum() < 100


@pytest.mark.parametrize("kind", ["foreach", "fused"])
@pytest.mark.parametrize("optimizer", [torch.optim.AdamW, torch.optim.SGD])
def test_an_optimizer_takes_the_cpus_steps(optimizer, kind):
    def run(device, **options):
        model = linear(device)
        return fitted(model, optimizer(model.parameters(), lr=0.1, **options), device)

    assert_close(run("cuda", **{kind: True}), run("cpu"), **CLOSE)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_computes_in_half_precision(dtype):
    model = nn.Sequential(linear("cpu"), nn.LayerNorm(8), nn.LogSoftmax(1), linear("cpu"))
    expected = with_gradients(model, random(4, 8))
    with torch.autocast("cuda", dtype):
        results = with_gradients(model.cuda(), random(4, 8).cuda())
    assert results[0].dtype == dtype
    assert_close(results, expected, check_dtype=False, **CLOSE)


def test_a_gradient_scaler_skips_only_the_step_that_overflows():
    weight = torch.ones(4, device="cuda", requires_grad=True)
    optimizer, scaler = torch.optim.SGD([weight], lr=0.25), torch.amp.GradScaler(init_scale=2**16)
    for expected in (1, 0.75):
        optimizer.zero_grad()
        scaler.scale(weight.half().float().sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        assert (weight.tolist(), scaler.get_scale()) == ([expected] * 4, 2**15)


def test_a_data_loader_pins_its_batches():
    data = random(8, 4)
    loader = DataLoader(TensorDataset(data), batch_size=4, num_workers=1, pin_memory=True)
    batches = [batch for (batch,) in loader]
    assert all(batch.is_pinned() for batch in batches)
    doubled = torch.cat([batch.to("cuda", non_blocking=True) * 2 for batch in batches])
    assert torch.equal(doubled.cpu(), data * 2)


def test_a_model_can_span_two_devices(allocator):
    if torch.cuda.device_count() < 2:
        pytest.skip("it needs two GPUs")

    def run(first, second):
        def model(x):
            return linear(second)(linear(first)(x).t().to(second, torch.float64).float())

        return with_gradients(model, random(8, 8).to(first))

    assert_close(run("cuda:0", "cuda:1"), run("cpu", "cpu"), **CLOSE)


@pytest.mark.double("")
def test_one_process_trains_on_two_devices(allocator):
    model, reference = nn.DataParallel(linear("cuda")), linear("cpu")
    results = fitted(model, torch.optim.SGD(model.parameters(), lr=0.1), "cuda")
    expected = fitted(reference, torch.optim.SGD(reference.parameters(), lr=0.1), "cpu")
    assert_close(results, expected, **CLOSE)
    assert torch.cuda.max_memory_allocated(1) > 0


def test_data_parallel_training_runs_on_one_rank(allocator):
    torch.distributed.init_process_group(
        "nccl", rank=0, world_size=1, store=torch.distributed.HashStore()
    )
    model, reference = nn.parallel.DistributedDataParallel(linear("cuda")), linear("cpu")
    results = fitted(model, torch.optim.SGD(model.parameters(), lr=0.1), "cuda")
    expected = fitted(reference, torch.optim.SGD(reference.parameters(), lr=0.1), "cpu")
    assert_close(results, expected, **CLOSE)
    torch.distributed.destroy_process_group()


def test_a_graph_computes_when_it_is_replayed_and_not_before(allocator):
    count, graph = torch.zeros(4, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        tripled = count.add_(1).clone() * 3
        noise = [torch.rand_like(count), torch.rand_like(count)]
    assert count.tolist() == [0] * 4
    draws = set()
    for replays in (1, 2):
        graph.replay()
        assert tripled.tolist() == [3 * replays] * 4
        draws.update(each.sum().item() for each in noise)
    assert len(draws) == 4
