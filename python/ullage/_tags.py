"""Tagged memory, which can be given back for a while and keeps its addresses."""

import contextlib
import threading
from collections.abc import Callable
from typing import Any

from ullage import _native
from ullage._decorating import Scope, deferred_kind, name_of
from ullage._frameworks import PYTORCH


def tag(name: str) -> Scope:
    """A `with` block, or a decorator, in which this thread's new tensors have that tag.

    Blocks nest, and the innermost holds. A `backward` inside one stays on this thread, so what it
    makes has the tag too. It raises `Error` if PyTorch's tensors are not in ullage's pools.
    Do not `yield` or `await` inside one: whatever ran meanwhile would get the tag.
    """
    return _Tag(_checked(name))


def pause(tag: str, *, keep: bool = True) -> int:
    """Gives back the memory of all that has the tag, and returns how many bytes that was.

    It waits for queued work. The tensors keep their addresses and may be freed, but touching one
    before `resume` crashes the process. With `keep`, a GPU's contents wait in the host's memory and
    the host's on a disk; without, they are unspecified afterwards. After an error, none is paused.
    """
    return _native.pause(_checked(tag), keep)


def resume(tag: str) -> None:
    """Gives all that was paused its memory again, or raises and leaves all of it paused."""
    _native.resume(_checked(tag))


def _checked(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"a tag is a str, not {type(name).__name__}")
    return name


class _Tag(Scope):
    def __init__(self, name: str) -> None:
        self.name = name

    def __enter__(self) -> None:
        PYTORCH.require_the_pool(
            "a tag would not reach",
            cure_on_gpu="Start the program with `ullage run --allocator ullage -- python ...`.",
        )
        _open_tags.add(self)

    def __exit__(self, *_exception: object) -> None:
        _open_tags.remove(self)

    def _make_wrapper(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if kind := deferred_kind(function):
            raise TypeError(
                f"a tag cannot decorate {name_of(function)}, which is {kind}: whatever ran while "
                "it waited would get the tag. Use `with` around the lines that make its tensors."
            )
        return super()._make_wrapper(function)


class _OpenTags(threading.local):
    """A thread's blocks, the newest first. Those of different tasks may end in any order."""

    def __init__(self) -> None:
        self._tags: list[_Tag] = []
        self._after_the_last = contextlib.ExitStack()
        self._holds_autograd = False

    def add(self, scope: _Tag) -> None:
        outer = _native.exchange_tag(scope.name)
        if not self._tags:
            self._after_the_last.callback(_native.exchange_tag, outer)
        self._tags.insert(0, scope)
        if PYTORCH.module is not None and not self._holds_autograd:
            # Autograd's own threads serve every caller, and cannot tell whose tag to use.
            on_this_thread = PYTORCH.module.autograd.set_multithreading_enabled(False)
            self._after_the_last.enter_context(on_this_thread)
            self._holds_autograd = True

    def remove(self, scope: _Tag) -> None:
        self._tags.remove(scope)
        if self._tags:
            _native.exchange_tag(self._tags[0].name)
        else:
            self._after_the_last.close()
            self._holds_autograd = False


_open_tags = _OpenTags()
