"""Computes the operators that the CPU lacks, or whose results differ there in form.

An adapter takes the operator's arguments by name, as host tensors. A random operator's adapter gets
a `generator` too. It may leave out results at the end that hold no values.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import attention
from .errors import NotModelledError
from .signature import Signature

aten = torch.ops.aten

# Stands for a result that only the operator's own backward pass would read, and its adapter won't.
UNUSED = object()

# CUDA computes these in float32 from half-precision inputs, and may keep some results in it.
IN_FLOAT32 = {
    "_fused_rms_norm",
    "_fused_rms_norm_backward",
    "_log_softmax",
    "_log_softmax_backward_data",
    "_softmax",
    "_softmax_backward_data",
    "addmm",
    "baddbmm",
    "bmm",
    "convolution",
    "convolution_backward",
    "cudnn_batch_norm",
    "cudnn_batch_norm_backward",
    "mm",
    "native_batch_norm",
    "native_batch_norm_backward",
    "native_layer_norm",
    "native_layer_norm_backward",
    *attention.ADAPTERS,
}


@functools.cache
def find(signature: Signature) -> Callable[..., Any]:
    """The function that computes an operator on the CPU."""
    operator: Callable[..., Any] = signature.operator
    name = signature.operator.name()
    if adapter := _ADAPTERS.get(name.removeprefix("aten::")):
        return adapter
    has_kernel = torch._C._dispatch_has_computed_kernel_for_dispatch_key(name, "CPU")
    if not has_kernel or (signature.is_random and "generator" not in signature.parameters):
        raise NotModelledError(name)
    return operator


def _softmax(operator: Any, self: Tensor, dim: int, **_: Any) -> Any:
    return operator(self, dim, False)


def _softmax_backward(
    operator: Any, grad_output: Tensor, output: Tensor, dim: int, **_: Any
) -> Any:
    return operator(grad_output, output, dim, output.dtype)


def _dropout(input: Tensor, p: float, train: bool | None, generator: torch.Generator) -> Any:
    chance = 0.0 if train is False else p
    kept = torch.rand(input.shape, generator=generator) >= chance
    return input * kept * (1 / (1 - chance) if chance < 1 else 0), kept


def _batch_norm(training: bool, **arguments: Any) -> Any:
    output, *statistics = aten.native_batch_norm.default(training=training, **arguments)
    return (output, *statistics) if training else (output, UNUSED, UNUSED)


def _cudnn_batch_norm(exponential_average_factor: float, epsilon: float, **arguments: Any) -> Any:
    return _batch_norm(momentum=exponential_average_factor, eps=epsilon, **arguments)


def _cudnn_batch_norm_backward(grad_output: Tensor, epsilon: float, **arguments: Any) -> Any:
    names = ("input", "weight", "running_mean", "running_var", "save_mean", "save_var")
    tensors = (arguments[name] for name in names)
    return aten.native_batch_norm_backward(grad_output, *tensors, True, epsilon, [True] * 3)


def _rms_norm(
    input: Tensor, normalized_shape: list[int], weight: Tensor | None, eps: float | None
) -> Any:
    mean_square = input.square().mean(list(range(-len(normalized_shape), 0)), keepdim=True)
    scale = (mean_square + (torch.finfo(input.dtype).eps if eps is None else eps)).rsqrt()
    return input * scale * (1 if weight is None else weight), scale


def _rms_norm_backward(
    grad_out: Tensor,
    input: Tensor,
    normalized_shape: list[int],
    rstd: Tensor,
    weight: Tensor | None,
    **_: Any,
) -> Any:
    normalized = input * rstd
    grad = grad_out if weight is None else grad_out * weight
    along = (grad * normalized).mean(list(range(-len(normalized_shape), 0)), keepdim=True)
    grad_weight = (grad_out * normalized).reshape(-1, *normalized_shape).sum(0)
    return (grad - normalized * along) * rstd, grad_weight


_ADAPTERS: dict[str, Callable[..., Any]] = {
    "_fused_rms_norm": _rms_norm,
    "_fused_rms_norm_backward": _rms_norm_backward,
    "_log_softmax": functools.partial(_softmax, aten._log_softmax),
    "_log_softmax_backward_data": functools.partial(
        _softmax_backward, aten._log_softmax_backward_data
    ),
    "_softmax": functools.partial(_softmax, aten._softmax),
    "_softmax_backward_data": functools.partial(_softmax_backward, aten._softmax_backward_data),
    "cudnn_batch_norm": _cudnn_batch_norm,
    "cudnn_batch_norm_backward": _cudnn_batch_norm_backward,
    "native_batch_norm": _batch_norm,
    "native_dropout": _dropout,
    **attention.ADAPTERS,
}
