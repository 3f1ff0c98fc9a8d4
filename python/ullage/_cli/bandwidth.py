"""`ullage bandwidth`."""

import click

from ullage import _commands
from ullage._cli.options import SIZE, device_option, json_option
from ullage._cli.output import FAILURE, Document, print_json, print_table, progress_bar, say

# In the order of each size's copies in the document.
_ROUTES = ["pinned up", "pinned down", "pageable up", "pageable down", "on device"]


@click.command("bandwidth")
@device_option
@click.option(
    "--size",
    "sizes",
    type=SIZE,
    metavar="SIZE",
    multiple=True,
    help="In place of the usual 4KiB to 256MiB. May be repeated.",
)
@json_option
def command(devices: list[str], sizes: tuple[int, ...], as_json: bool) -> int:
    """Time verified copies to, from and within each device.

    It checks every byte. A GB/s is 10^9 bytes a second.
    """
    with progress_bar() as progress:
        document = _commands.bandwidth(devices, sizes, progress)
    if as_json:
        print_json(document)
    else:
        for index, device in enumerate(each for each in document["devices"] if each["copies"]):
            print("\n" if index else "", end="")
            _print_rates(device)
    failed = [device for device in document["devices"] if device["error"]]
    for device in failed:
        say(f"{device['name']}: {device['error']}")
    return FAILURE if failed else 0


def _print_rates(device: Document) -> None:
    rows = []
    for first in range(0, len(device["copies"]), len(_ROUTES)):
        copies = device["copies"][first : first + len(_ROUTES)]
        rates = [copy["bytes_per_second"] for copy in copies]
        size = _commands.format_size(copies[0]["size_bytes"])
        rows.append([size, *("-" if rate is None else f"{rate / 1e9:.2f}" for rate in rates)])
    print(f"{device['name']}: {_commands.printable(device['_model'])}, in GB/s")
    print_table(rows, ">>>>>>", ["size", *_ROUTES])
