"""The Python package as a whole: importing it, its types, its manual and its exit."""

import json
import re

import pytest

from harness import ROOT, needs_linux, succeeded


@needs_linux("/proc")
def test_importing_it_loads_no_framework_no_driver_and_nothing_of_the_command(ullage):
    command = ullage.script("""
        import sys
        from ullage import *
        others = "torch numpy cupy IPython click rich xopen ullage._commands".split()
        print([name for name in others if name in sys.modules])
        print([name for name in ("libcuda", "libOpenCL") if name in open("/proc/self/maps").read()])
    """)
    assert succeeded(ullage.plain(command)).stdout == "[]\n[]\n"


def test_pytorch_still_loads_after_the_toolkit_and_shares_its_pool(ullage):
    command = ullage.script("""
        import ullage
        buffer = ullage.GpuMemoryAllocator("cpu").allocate([2**20], "uint8")
        import torch
        tensor = torch.ones(2**20)
        print(ullage.get_gpu_memory_info(device="cpu")["allocated_mb"])
    """)
    assert succeeded(ullage.run(command)).result == 5


def test_the_process_can_end_with_the_toolkit_in_use(ullage, doubles):
    command = ullage.script("""
        import threading, time, numpy, ullage
        allocator = ullage.GpuMemoryAllocator("cuda:0")
        buffer = allocator.allocate([64], "uint8")
        ullage.copy_host_to_device_async(bytes(64), buffer)
        array = numpy.from_dlpack(ullage.GpuMemoryAllocator("cpu").allocate([64], "uint8"))

        def watch():
            while True:
                ullage.get_gpu_memory_info(device="cpu")

        for _ in range(3):
            threading.Thread(target=watch, daemon=True).start()
        time.sleep(0.05)
    """)
    for _ in range(5):
        assert succeeded(ullage.plain(command, environment=doubles())).stderr == ""


def test_the_reference_and_the_package_have_the_same_names(ullage):
    command = ullage.script("""
        import json, ullage
        print(json.dumps({name: bool(getattr(ullage, name).__doc__) for name in ullage.__all__}))
    """)
    has_docstring = succeeded(ullage.plain(command)).result
    assert all(has_docstring.values()), json.dumps(has_docstring)
    first_cells = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/reference.md").read_text(), re.M)
    assert set(re.findall(r"(?:^|, )`(\w+)", "\n".join(first_cells), re.M)) == set(has_docstring)


def test_the_demo_recovers_from_a_real_oom(ullage):
    outcome = succeeded(ullage.run([ullage.python, ROOT / "examples" / "out_of_memory.py"]))
    assert "Trained with batches of 2048" in outcome.stdout and outcome.pool["refusals"] == 2


def test_every_required_behaviour_has_a_test_that_names_it():
    sources = "".join(
        path.read_text() for path in (ROOT / "tests/python/toolkit").glob("test_*.py")
    )
    prefixes = re.findall(r"^def test_((?:b\d+_)+)", sources, re.MULTILINE)
    assert {int(number) for number in re.findall(r"\d+", "".join(prefixes))} == set(range(1, 66))


@pytest.mark.parametrize("module", ["_native", "_commands"])
def test_a_native_modules_stub_names_all_that_it_has(ullage, module):
    command = ullage.script("""
        import ast, enum, importlib, pathlib, sys
        native = importlib.import_module(f"ullage.{sys.argv[1]}")

        def declared(body):
            for node in body:
                target = node.targets[0] if isinstance(node, ast.Assign) else None
                target = getattr(node, "target", target)
                name = getattr(node, "name", getattr(target, "id", "_"))
                if not name.startswith("_") and name != "View":
                    yield name, node

        def compare(body, real):
            names = dict(declared(body))
            public = {name for name in dir(real) if not name.startswith("_")}
            assert set(names) == public - inherited(real), real
            for name, node in names.items():
                if isinstance(node, ast.ClassDef) and name != "DType":
                    compare(node.body, getattr(real, name))

        def inherited(real):
            is_enum = isinstance(real, type) and issubclass(real, enum.Enum)
            of_classes = set(dir(Exception)) | ({"name", "value"} if is_enum else set())
            return of_classes if isinstance(real, type) else set()

        stub = pathlib.Path(native.__file__).with_name(f"{sys.argv[1]}.pyi")
        compare(ast.parse(stub.read_text()).body, native)
    """)
    succeeded(ullage.plain([*command, module]))
