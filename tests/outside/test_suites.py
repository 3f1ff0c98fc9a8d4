"""Other projects' own tests give the same results with and without `ullage run`."""

import re
from xml.etree import ElementTree

import pytest

from harness import ROOT, succeeded

# For each package: the short sample, and what `--whole` adds.
PACKAGES = {
    "numpy": (
        "_core.tests.test_mem_overlap _core.tests.test_regression lib.tests.test_loadtxt",
        "_core",
    ),
    "pandas": (
        "tests.test_algos tests.test_sorting",
        "tests.reshape tests.io.parser.common tests.io.test_pickle tests.groupby.test_groupby "
        "tests.frame.test_constructors tests.window.test_rolling tests.libs",
    ),
    "scipy": (
        "sparse.tests.test_sparsetools fft.tests.test_basic",
        "linalg.tests.test_decomp linalg.tests.test_basic ndimage.tests.test_filters "
        "signal.tests.test_signaltools spatial.tests.test_kdtree sparse.tests.test_construct",
    ),
}
CPYTHON = (
    "test_mmap test_ctypes test_os test_resource test_fork1",
    "test_subprocess test_threading test_multiprocessing_fork",
)


def sample_of(samples, request):
    short, more = samples
    return f"{short} {more}".split() if request.config.getoption("--whole") else short.split()


def assert_same_results(ullage, command, read_results):
    results = []
    for run in (ullage.plain, ullage.run):
        results.append(read_results(run(command, environment={"PYTHONHASHSEED": "0"})))
    alone, managed = results
    print(f"{len(alone)} results")
    assert len(alone) > 100
    assert managed == alone


@pytest.mark.parametrize("package", PACKAGES)
def test_a_packages_own_tests(ullage, request, package):
    def read_results(_outcome):
        report = ullage.folder / "results.xml"
        cases = list(ElementTree.parse(report).iter("testcase"))
        report.unlink()
        return {
            (case.get("classname"), case.get("name")): [part.tag for part in case] for case in cases
        }

    modules = [f"{package}.{name}" for name in sample_of(PACKAGES[package], request)]
    options = ["-q", "-p", "no:cacheprovider", "--junitxml=results.xml"]
    options += ["-m", "not slow and not network and not db"]
    command = [ullage.python, "-m", "pytest", *options, "--pyargs", *modules]
    assert_same_results(ullage, command, read_results)


def test_cpythons_own_tests(ullage, request):
    def read_results(outcome):
        return sorted(re.findall(r"^(test\S* \(\S+\)).* \.\.\. (\w+)", outcome.stdout, re.M))

    command = ["/usr/bin/python3", "-m", "test", "-v", *sample_of(CPYTHON, request)]
    assert_same_results(ullage, command, read_results)


def test_a_build_of_this_project_gives_the_same_files(ullage, request):
    target = "ullage" if request.config.getoption("--whole") else "ullage_placement"
    products = []
    for run in (ullage.plain, ullage.run):
        build = 'rm -rf build; cmake -S "$0" -B build -G Ninja && ninja -C build "$1"'
        succeeded(run(["sh", "-c", build, ROOT, target], environment={"CCACHE_DISABLE": "1"}))
        files = [*ullage.folder.glob("build/src/**/*.o"), *ullage.folder.glob("build/lib/*.so")]
        products.append({path: path.read_bytes() for path in files})
    assert products[0] == products[1] != {}
