"""Computes the values of one call of an operator, on the CPU."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from . import adapters, runtime
from .errors import NotModelledError
from .memory import CPU, DeviceView
from .signature import Arguments, Signature, tensors_in

_HALF_PRECISION = (torch.float16, torch.bfloat16)


class Computation:
    """It holds views of CUDA tensors and not the tensors, since a graph keeps it for replays."""

    def __init__(self, signature: Signature, arguments: Arguments) -> None:
        self._signature = signature
        self.device = _device_of(arguments)
        is_captured = runtime.is_capturing(self.device)
        self._draw = runtime.number_captured_draw() if is_captured and signature.is_random else 0
        self._arguments = {name: _describe(value, is_captured) for name, value in arguments.items()}
        self._results: list[Any] = []
        self._on_host: dict[DeviceView, torch.Tensor] = {}
        self._seed = 0

    def read_inputs(self) -> None:
        """Call it before the host code, which may overwrite inputs and advances the generator."""
        for name, value in self._arguments.items():
            if name not in self._signature.overwritten:
                for view in _views_in(value):
                    self._on_host[view] = self._widen(view.read())
        if self._signature.is_random:
            source = self._arguments.get("generator") or torch.cuda.default_generators[self.device]
            self._seed = hash((source.initial_seed(), source.get_offset(), self._draw))

    def note_outputs(self, arguments: Arguments, result: Any) -> None:
        """Call it after the host code, which allocates the results and may resize `out`."""
        for name in self._signature.overwritten:
            self._arguments[name] = _describe(arguments[name])
        self._results = [_describe(each) for each in self._signature.split(result)]

    def compute(self) -> list[Any]:
        """Gives the results as host tensors."""
        return self._call_on_cpu(self._host_arguments())

    def finish(self) -> None:
        """Computes, and writes to every tensor that the kernel would have written."""
        arguments = self._host_arguments()
        values = self._call_on_cpu(arguments)
        for name in self._signature.written:
            if _views_in(self._arguments.get(name)):
                self._write(self._arguments[name], arguments[name])
        for result, value, name in zip(
            self._results, values, self._signature.returned, strict=False
        ):
            if name is None:
                self._write(result, value)

    def finish_by_allocating(self, arguments: Arguments) -> Any:
        """Stands in for the host code too: it gives each result the size that the CPU's has."""
        results = []
        for value, name in zip(self.compute(), self._signature.returned, strict=True):
            if name is None:
                results.append(torch.empty_like(value, device=self.device))
            else:
                results.append(arguments[name].resize_(value.shape))
            DeviceView.of(results[-1]).write(value)
        return self._signature.join(results)

    def _host_arguments(self) -> Arguments:
        arguments = {name: _map(self._to_host, value) for name, value in self._arguments.items()}
        self._on_host = {}
        if self._signature.is_random:
            arguments["generator"] = torch.Generator(CPU).manual_seed(self._seed)
        return self._signature.as_python_takes(arguments)

    def _to_host(self, value: Any) -> Any:
        if isinstance(value, DeviceView):
            return self._on_host[value] if value in self._on_host else self._widen(value.blank())
        return CPU if isinstance(value, torch.device) else value

    def _widen(self, tensor: torch.Tensor) -> torch.Tensor:
        is_widened = tensor.dtype in _HALF_PRECISION and self._signature.name in adapters.IN_FLOAT32
        return tensor.float() if is_widened else tensor

    def _call_on_cpu(self, arguments: Arguments) -> list[Any]:
        function = adapters.find(self._signature)
        with torch._C._DisableAutocast(), torch._C._AutoDispatchBelowAutograd():
            return self._signature.split(function(**arguments))

    def _write(self, target: Any, value: Any) -> None:
        if value is adapters.UNUSED:
            return
        if isinstance(target, list):
            for pair in zip(target, value, strict=True):
                self._write(*pair)
        elif isinstance(target, DeviceView | torch.Tensor) and target.shape.numel():
            if value is None or value.numel() != target.shape.numel():
                operator = self._signature.operator
                raise NotModelledError(f"{operator}, whose results have other sizes on the CPU")
            write = target.write if isinstance(target, DeviceView) else target.copy_
            write(value.reshape(target.shape))


def _device_of(arguments: Arguments) -> int:
    for tensor in tensors_in(arguments.values()):
        if tensor.is_cuda:
            return tensor.get_device()
    return torch.cuda._utils._get_device_index(arguments.get("device"), optional=True)


def _map(function: Callable[[Any], Any], value: Any) -> Any:
    return [function(item) for item in value] if isinstance(value, list) else function(value)


def _describe(value: Any, is_captured: bool = False) -> Any:
    """Replaces CUDA tensors with views. A graph keeps the values that host tensors have now."""

    def describe(item: Any) -> Any:
        if not isinstance(item, torch.Tensor):
            return item
        if item.is_cuda:
            return DeviceView.of(item)
        return item.clone() if is_captured else item

    return _map(describe, value)


def _views_in(value: Any) -> list[DeviceView]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, DeviceView)]
