"""Each folder of src may use only those before it."""

import re

from harness import ROOT


def test_no_layer_includes_a_later_one():
    source = ROOT / "src"
    layers = re.findall(r"^ullage_layer\((\w+)", (source / "CMakeLists.txt").read_text(), re.M)
    assert sorted(layers) == sorted(path.name for path in source.iterdir() if path.is_dir())
    for index, layer in enumerate(layers):
        for path in (source / layer).rglob("*.[ch]pp"):
            used = set(re.findall(r'#include "(\w+)/', path.read_text()))
            assert used <= {"ullage", *layers[: index + 1]}, path
