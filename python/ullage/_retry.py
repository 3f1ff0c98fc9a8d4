"""Decorators that try again after an OOM, once the failed attempt's memory is free."""

# ruff: noqa: ANN401
import operator
from collections.abc import Callable
from typing import Any, overload

from ullage import _native
from ullage._cleanup import clean_up_after, cleanup_gpu_memory, logger
from ullage._decorating import Argument, Function, name_of, refuse_deferred, wrap
from ullage._oom import is_device_oom, is_oom, release_frames, text_of


@overload
def safe_gpu_operation(fallback_to_cpu: Function, /) -> Function: ...
@overload
def safe_gpu_operation(
    fallback_to_cpu: bool = True, cleanup_after: bool = True
) -> Callable[[Function], Function]: ...
def safe_gpu_operation(fallback_to_cpu: Any = True, cleanup_after: bool = True) -> Any:
    """Decorates a function so that, if the GPU runs out, it is called again with `use_gpu=False`.

    With `use_gpu` false, or no GPU, the function is only called. Otherwise `cleanup_gpu_memory()`
    follows the GPU's attempt: if `cleanup_after`, and always after the GPU's OOM. With no fallback,
    or no `use_gpu` to set, that OOM is raised, as every other error is.
    """
    if callable(fallback_to_cpu) or isinstance(fallback_to_cpu, classmethod):
        return safe_gpu_operation()(fallback_to_cpu)
    return lambda function: wrap(
        function, lambda plain: _with_fallback(plain, fallback_to_cpu, cleanup_after)
    )


@overload
def fit_batch(function: Function, /, *, argument: str = ..., minimum: int = ...) -> Function: ...
@overload
def fit_batch(*, argument: str = ..., minimum: int = ...) -> Callable[[Function], Function]: ...
def fit_batch(function: Any = None, /, *, argument: str = "batch_size", minimum: int = 1) -> Any:
    """Decorates a function so that, each time memory runs out, it is called with half the batch.

    The size is the function's own `argument`, as the caller or its default gives it. Each call
    starts from that size, so to keep the one that fitted, return it. The failed attempt's locals
    are freed before the next. An OOM at `minimum` is raised.
    """
    if operator.index(minimum) < 1:
        raise ValueError(f"minimum must be 1 or more, and it is {minimum}")
    if function is None:
        return lambda later: fit_batch(later, argument=argument, minimum=minimum)
    return wrap(function, lambda plain: _with_smaller_batches(plain, argument, minimum))


def _with_fallback(
    function: Callable[..., Any], fallback_to_cpu: bool, cleanup_after: bool
) -> Callable[..., Any]:
    refuse_deferred("safe_gpu_operation", function)
    use_gpu = Argument(function, "use_gpu")
    can_fall_back = fallback_to_cpu and use_gpu.is_accepted

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if not use_gpu.read(args, kwargs, absent=True) or not _has_gpu():
            return function(*args, **kwargs)
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            ran_out = is_device_oom(error)
            if not (ran_out and can_fall_back):
                if ran_out or cleanup_after:
                    clean_up_after(error)
                raise
            logger.warning(
                "%s ran out of GPU memory, so falling back to the CPU%s: %s",
                name_of(function),
                _native.fallback_caveat(),
                text_of(error),
            )
            release_frames(error)
            # A function that takes any keyword may pass it on to one that does not.
            in_case = None if use_gpu.is_declared or "use_gpu" in kwargs else error
        else:
            if cleanup_after:
                cleanup_gpu_memory()
            return result
        # Only out here has Python dropped the exception.
        cleanup_gpu_memory()
        args, kwargs = use_gpu.replace(args, kwargs, False)
        try:
            return function(*args, **kwargs)
        except TypeError as refusal:
            if in_case is None or "unexpected keyword argument 'use_gpu'" not in str(refusal):
                raise
        raise in_case

    return wrapper


def _with_smaller_batches(
    function: Callable[..., Any], argument: str, minimum: int
) -> Callable[..., Any]:
    refuse_deferred("fit_batch", function)
    batch = Argument(function, argument)
    name = name_of(function)
    if not batch.is_accepted:
        raise TypeError(
            f"fit_batch needs {name} to take an argument {argument!r}; "
            "if it has another name, give that, as in fit_batch(argument='size')"
        )

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        size = batch.read(args, kwargs, absent=None)
        if not hasattr(size, "__index__"):
            raise TypeError(f"fit_batch needs a whole number as {name}'s {argument}, not {size!r}")
        while True:
            try:
                return function(*args, **kwargs)
            except Exception as error:
                if not is_oom(error):
                    raise
                if size <= minimum:
                    clean_up_after(error)
                    raise
                smaller = max(size // 2, minimum)
                logger.warning(
                    "%s ran out of memory with %s=%d, so trying %d: %s",
                    *(name, argument, size, smaller, text_of(error)),
                )
                release_frames(error)
            # Only out here has Python dropped the exception.
            cleanup_gpu_memory()
            size = smaller
            args, kwargs = batch.replace(args, kwargs, size)

    return wrapper


def _has_gpu() -> bool:
    try:
        return _native.current_gpu() is not None
    except _native.Error:
        # The function will meet the same fault, and report it in its own words.
        return False
