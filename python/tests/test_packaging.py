"""Each way to install gives a package that works outside the checkout."""

import os
import subprocess
import sys
import zipfile

import pytest

import weft

pytestmark = pytest.mark.packaging

PROGRAM = """
import importlib.metadata, numpy, sys, weft
assert weft.__file__.startswith(sys.prefix)
print(importlib.metadata.version("weft"), *importlib.metadata.requires("weft"))
print(weft.jit(lambda x: 2 * x + 1)(numpy.arange(3)).tolist())
"""


@pytest.fixture
def python(tmp_path):
    """Runs the Python of a new environment, in an empty folder."""
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "environment"], check=True)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return lambda *arguments: subprocess.check_output(
        [tmp_path / "environment/bin/python", *arguments], cwd=tmp_path, env=environment, text=True
    )


def check_install(python, source):
    python("-m", "pip", "install", source)
    assert python("-c", PROGRAM).splitlines() == [f"{weft.__version__} numpy>=2.0", "[1, 3, 5]"]


def test_from_the_folder(python, pytestconfig):
    check_install(python, pytestconfig.rootpath)


def test_from_git(python, pytestconfig):
    check_install(python, f"git+{pytestconfig.rootpath.as_uri()}")


def test_from_a_wheel(python, pytestconfig, tmp_path):
    python("-m", "pip", "wheel", "--no-deps", pytestconfig.rootpath)
    (wheel,) = tmp_path.glob("weft-*-cp311-abi3-*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert {"weft/_core.abi3.so", "weft/_core.pyi", "weft/py.typed"} <= set(names)
    assert [name for name in names if not name.startswith(("weft/", "weft-"))] == []
    check_install(python, wheel)
