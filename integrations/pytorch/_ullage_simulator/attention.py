"""Adapters for CUDA's three kinds of fused attention, and for their backward passes.

As on a GPU, the forward pass returns the seed of its dropout, and the backward pass repeats it.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

# The memory-efficient kernel pads each row of its log-sum-exp to a multiple of this.
_ROW_ALIGNMENT = 32


class _Attention:
    """Tensors are laid out as batch, head, position and feature."""

    def __init__(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        *,
        seed: int,
        attn_bias: Tensor | None = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        diagonal: int = 0,
        scale: float | None = None,
        **_: Any,
    ) -> None:
        self._groups = query.shape[1] // key.shape[1]
        self._scale = query.shape[-1] ** -0.5 if scale is None else scale
        self._query = query
        self._key = key.repeat_interleave(self._groups, 1)
        self._value = value.repeat_interleave(self._groups, 1)
        scores = query @ self._key.mT * self._scale
        if attn_bias is not None:
            scores += attn_bias
        if is_causal:
            is_visible = torch.ones(scores.shape[-2:], dtype=torch.bool).tril(diagonal)
            scores.masked_fill_(~is_visible, -math.inf)
        self.log_sum_exp = scores.logsumexp(-1)
        # A row that may attend to nothing has no weights.
        self._weights = scores.softmax(-1).masked_fill(self.log_sum_exp.isneginf()[..., None], 0)
        self._dropout = _dropout_factors(scores.shape, dropout_p, seed)

    def output(self) -> Tensor:
        return (self._weights * self._dropout) @ self._value

    def gradients(self, grad_output: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Of the query, the key, the value and the bias."""
        grad_weights = grad_output @ self._value.mT * self._dropout
        mean = (grad_weights * self._weights).sum(-1, keepdim=True)
        grad_scores = self._weights * (grad_weights - mean)
        return (
            grad_scores @ self._key * self._scale,
            self._sum_groups(grad_scores.mT @ self._query * self._scale),
            self._sum_groups((self._weights * self._dropout).mT @ grad_output),
            grad_scores,
        )

    def _sum_groups(self, gradient: Tensor) -> Tensor:
        return torch.unflatten(gradient, 1, (-1, self._groups)).sum(2)


def _dropout_factors(shape: torch.Size, chance: float, seed: int) -> Tensor | float:
    if chance == 0:
        return 1.0
    kept = torch.rand(shape, generator=torch.Generator().manual_seed(seed)) >= chance
    return kept * (1 / (1 - chance) if chance < 1 else 0.0)


def _new_seed(generator: torch.Generator) -> Tensor:
    return torch.randint(2**62, (), generator=generator)


def _flash_diagonal(arguments: dict[str, Any]) -> int:
    """Flash attention aligns its causal mask with the last key, and the others with the first."""
    return int(arguments["key"].shape[-2] - arguments["query"].shape[-2])


def _efficient(generator: torch.Generator, **arguments: Any) -> Any:
    seed = _new_seed(generator)
    attention = _Attention(seed=int(seed), **arguments)
    padding = -attention.log_sum_exp.shape[-1] % _ROW_ALIGNMENT
    log_sum_exp = torch.nn.functional.pad(attention.log_sum_exp, (0, padding), value=math.inf)
    return attention.output(), log_sum_exp, seed, torch.tensor(0)


def _cudnn(generator: torch.Generator, **arguments: Any) -> Any:
    seed = _new_seed(generator)
    attention = _Attention(seed=int(seed), **arguments)
    return attention.output(), attention.log_sum_exp, *[None] * 4, seed, torch.tensor(0)


def _flash(generator: torch.Generator, **arguments: Any) -> Any:
    seed = _new_seed(generator)
    attention = _Attention(seed=int(seed), diagonal=_flash_diagonal(arguments), **arguments)
    return attention.output(), attention.log_sum_exp, *[None] * 4, seed.repeat(2), torch.tensor(0)


def _backward(grad_out: Tensor, philox_seed: Tensor, **arguments: Any) -> Any:
    seed = int(philox_seed.flatten()[0]) if arguments["dropout_p"] else 0
    return _Attention(seed=seed, **arguments).gradients(grad_out)


def _efficient_backward(grad_out_: Tensor, **arguments: Any) -> Any:
    return _backward(grad_out_, **arguments)


def _flash_backward(**arguments: Any) -> Any:
    return _backward(diagonal=_flash_diagonal(arguments), **arguments)


ADAPTERS: dict[str, Callable[..., Any]] = {
    "_scaled_dot_product_cudnn_attention": _cudnn,
    "_scaled_dot_product_cudnn_attention_backward": _backward,
    "_scaled_dot_product_efficient_attention": _efficient,
    "_scaled_dot_product_efficient_attention_backward": _efficient_backward,
    "_scaled_dot_product_flash_attention": _flash,
    "_scaled_dot_product_flash_attention_backward": _flash_backward,
}
