"""`ullage explain`."""

import textwrap

import click

from ullage._cli.files import open_input, say_warnings
from ullage._cli.options import FILE, json_option
from ullage._cli.output import Document, print_json, progress_bar, text_width
from ullage._commands import Recording, format_size


@click.command("explain")
@click.argument("path", type=FILE, metavar="FILE")
@json_option
def command(path: str, as_json: bool) -> None:
    """Say why a job ran out of memory, and what would help.

    FILE is an error, a log, a ullage trace or a PyTorch memory snapshot; - is standard input.
    In a log, the last failure counts. From a trace or a snapshot, it also names the lines to blame.
    """
    with open_input(path) as data:
        found = data.read_recording() if data.looks_like_recording() else data.explain_log()
    if isinstance(found, Recording):
        _explain_recording(found, as_json)
    elif as_json:
        print_json(found)
    else:
        _print_explanation(found)


def _explain_recording(recording: Recording, as_json: bool) -> None:
    say_warnings(recording)
    with progress_bar() as progress:
        progress("trying the cures", 0, None)
        verdict = recording.explain() if as_json else recording.verdict_text(text_width())
    if isinstance(verdict, str):
        print(verdict, end="")
    else:
        print_json(verdict)


def _print_explanation(explanation: Document) -> None:
    if not explanation["oom"]:
        print("No out-of-memory error: the text has none, or its last failure is of another kind.")
        return
    place = explanation["place"]
    print(f"Out of memory on the {place}.\n" if place else "Out of memory.\n")
    facts = {
        "source": explanation["source"],
        "requested": explanation["requested_bytes"],
        "capacity": explanation["capacity_bytes"],
        "cause": explanation["cause"],
    }
    for name, fact in facts.items():
        if fact is not None:
            print(f"{name:9}  {format_size(fact) if isinstance(fact, int) else fact}")
    print()
    # A setting that is to be typed stays in one piece.
    wrapper = textwrap.TextWrapper(
        text_width(), subsequent_indent="   ", break_long_words=False, break_on_hyphens=False
    )
    for number, advice in enumerate(explanation["advice"], 1):
        print(wrapper.fill(f"{number}. {advice}"))
