"""Moves the values of tensors between the simulated device and the host."""

from __future__ import annotations

from typing import NamedTuple

import torch

from . import runtime

CPU = torch.device("cpu")


class DeviceView(NamedTuple):
    """Where a CUDA tensor's elements are. Like a kernel's pointer, it keeps no memory alive."""

    device: int
    address: int
    dtype: torch.dtype
    shape: torch.Size
    strides: tuple[int, ...]
    is_conjugate: bool
    is_negative: bool

    @classmethod
    def of(cls, tensor: torch.Tensor) -> DeviceView:
        layout = (tensor.dtype, tensor.shape, tensor.stride(), tensor.is_conj(), tensor.is_neg())
        return cls(tensor.get_device(), tensor.data_ptr(), *layout)

    @property
    def span(self) -> int:
        """How many elements lie between the first and the last, with both and with any gaps."""
        if 0 in self.shape:
            return 0
        return 1 + sum(
            (size - 1) * step for size, step in zip(self.shape, self.strides, strict=True)
        )

    @property
    def is_dense(self) -> bool:
        return self.span == self.shape.numel()

    def blank(self) -> torch.Tensor:
        """A host tensor of the same layout, whose values are not set."""
        return self._arrange(self._blank_span())

    def read(self) -> torch.Tensor:
        return self._arrange(self._read_span())

    def write(self, values: torch.Tensor) -> None:
        span = self._blank_span() if self.is_dense else self._read_span()
        self._arrange(span).copy_(values)
        if span.numel():
            runtime.write(self.device, self.address, span)

    def _blank_span(self) -> torch.Tensor:
        return torch.empty(self.span, dtype=self.dtype, device=CPU)

    def _read_span(self) -> torch.Tensor:
        span = self._blank_span()
        if span.numel():
            runtime.read(self.device, self.address, span)
        return span

    def _arrange(self, span: torch.Tensor) -> torch.Tensor:
        tensor = span.as_strided(self.shape, self.strides)
        torch._C._set_conj(tensor, self.is_conjugate)
        torch._C._set_neg(tensor, self.is_negative)
        return tensor
