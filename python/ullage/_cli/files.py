"""Opens logs, traces and snapshots, compressed or not, for the readers in C++."""

import contextlib
import os
from collections.abc import Iterator

from ullage._cli.output import progress_bar, say
from ullage._commands import Error, Input, Recording


@contextlib.contextmanager
def open_input(path: str) -> Iterator[Input]:
    """Shows progress while it is read. `-` is standard input. Any failure is an `Error`."""
    # Only the commands that read files pay for importing the decompressors.
    from xopen import xopen

    name = "standard input" if path == "-" else f"'{path}'"
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(open(0 if path == "-" else path, "rb"))  # noqa: PTH123
            stream = stack.enter_context(xopen(file, "rb", threads=0))
        except OSError as error:
            raise Error(f"cannot read {name}: {error.strerror}") from error
        # A bar would draw over an error that is being pasted.
        progress = stack.enter_context(progress_bar(hidden=file.isatty()))
        size = os.fstat(file.fileno()).st_size if file.seekable() else 0
        offset = 0

        def read_into(buffer: memoryview) -> int:
            nonlocal offset
            progress(f"reading {name}", file.tell() if size else 0, size or None)
            try:
                # Unlike `readinto`, this lets one Ctrl-D end what is typed.
                chunk: bytes = stream.read1(len(buffer))  # type: ignore[attr-defined]
            except Exception as error:  # Each decompressor has a type of its own.
                state = "is truncated" if isinstance(error, EOFError) else "cannot be read"
                data = "" if stream is file else " of its decompressed data"
                raise Error(f"{name} {state} after byte {offset}{data}: {error}") from error
            buffer[: len(chunk)] = chunk
            offset += len(chunk)
            return len(chunk)

        yield Input(read_into, name, stream is not file)


def read_recording(path: str) -> Recording:
    """Reads a trace or a snapshot, and tells the user of any flaws in it."""
    with open_input(path) as data:
        recording = data.read_recording()
    say_warnings(recording)
    return recording


def say_warnings(recording: Recording) -> None:
    for warning in recording.warnings:
        say(f"{recording.name}: {warning}")
