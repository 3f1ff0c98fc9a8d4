"""What an operator's schema says about its arguments and results."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch

from .memory import CPU

# An operator's arguments, by name. Those that have their default value may be absent.
Arguments = dict[str, Any]

# These update the running statistics, though their schemas do not say so.
_UPDATE_STATISTICS = {"batch_norm_update_stats", "cudnn_batch_norm", "native_batch_norm"}

# These set every element of `self`, whatever it held.
_OVERWRITE_SELF = {"copy_", "fill_", "normal_", "uniform_", "zero_"}


def tensors_in(values: Iterable[Any]) -> list[torch.Tensor]:
    """The tensors among some arguments or results, with those in lists."""
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return [item for item in items if isinstance(item, torch.Tensor)]


class Signature:
    def __init__(self, full_name: str) -> None:
        """The name is one such as "aten::add.Tensor"."""
        self.name, _, overload = full_name.removeprefix("aten::").partition(".")
        self.operator = getattr(getattr(torch.ops.aten, self.name), overload or "default")
        parameters, results = self.operator._schema.arguments, self.operator._schema.returns
        self.parameters = [each.name for each in parameters]
        self._tensors = [each.name for each in parameters if str(each.type) == "Tensor"]

        # The parameters that it writes, and those among them that it does not read.
        self.written = [each.name for each in parameters if _is_written(each)]
        self.overwritten = [each.name for each in parameters if each.is_out]
        if self.name in _UPDATE_STATISTICS:
            self.written += ["running_mean", "running_var"]
        if self.name in _OVERWRITE_SELF:
            self.overwritten.append("self")

        # For each result, the parameter that it is, or None if it is new.
        self.returned = [_parameter_returned(each, parameters) for each in results]
        self.gives_a_number = bool(results) and not any("Tensor" in str(r.type) for r in results)
        self.is_view = self.operator.is_view or torch.Tag.inplace_view in self.operator.tags
        self.is_random = torch.Tag.nondeterministic_seeded in self.operator.tags
        self._takes_numbers = torch._C._should_allow_numbers_as_tensors(self.name)

    def bind(self, positional: tuple[Any, ...], named: Arguments) -> Arguments:
        return dict(zip(self.parameters, positional, strict=False)) | named

    def split(self, result: Any) -> list[Any]:
        """A list of what the operator returned, with an item for each result in its schema."""
        return [result] if len(self.returned) == 1 else list(result or ())

    def join(self, results: list[Any]) -> Any:
        return results[0] if len(results) == 1 else tuple(results) or None

    def as_python_takes(self, arguments: Arguments) -> Arguments:
        """Arguments for `operator`. Only some operators take a number in place of a tensor."""
        return arguments if self._takes_numbers else self.wrap_numbers(arguments)

    def wrap_numbers(self, arguments: Arguments) -> Arguments:
        """The dispatcher gives Python the 2 of `x * 2` as a number, but wants a tensor back."""
        numbers = [
            name for name in self._tensors if isinstance(arguments[name], int | float | complex)
        ]
        if not numbers:
            return arguments
        inputs = (value for name, value in arguments.items() if name not in self.overwritten)
        other = (tensors_in(inputs) or tensors_in(arguments.values()))[-1]
        return arguments | {name: _wrap(arguments[name], other) for name in numbers}


def _is_written(parameter: Any) -> bool:
    return parameter.alias_info is not None and bool(parameter.alias_info.is_write)


def _parameter_returned(result: Any, parameters: list[Any]) -> str | None:
    if not _is_written(result):
        return None
    alias = result.alias_info.before_set
    return next(
        str(p.name) for p in parameters if _is_written(p) and p.alias_info.before_set == alias
    )


def _wrap(number: complex, other: torch.Tensor) -> torch.Tensor:
    """A tensor that leads to the type that the number would, and is rounded only if it must be."""
    dtype = {float: torch.float64, complex: torch.complex128}.get(type(number))
    exact = torch.tensor(number, dtype=dtype, device=CPU)
    promoted = torch.result_type(other, number)
    return exact if torch.result_type(other, exact) == promoted else exact.to(promoted)
