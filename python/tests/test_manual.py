"""The manual's examples run, and print what their comments say."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import weft


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.M | re.S)


def check(source, command):
    claims = re.findall(r"(?:#|/\*) prints (.*?)(?: \*/)?$", source, re.M)
    assert claims
    assert subprocess.check_output(command, text=True).splitlines() == claims


@pytest.mark.parametrize("page", ["README.md", "docs/embedding.md", "docs/python.md", "docs/training.md"])
def test_python(pytestconfig, page):
    source = "\n".join(blocks(pytestconfig.rootpath / page, "python"))
    check(source, [sys.executable, "-c", source])


@pytest.mark.packaging
@pytest.mark.parametrize("page", ["README.md", "docs/graphs.md", "docs/training.md"])
def test_c(pytestconfig, page, tmp_path):
    (source,) = (block for block in blocks(pytestconfig.rootpath / page, "c") if "int main" in block)
    build = Path(weft.__file__).parents[2]
    flags = ["-Wall", "-Wextra", "-Werror", f"-I{pytestconfig.rootpath}/include", f"-L{build}", f"-Wl,-rpath,{build}"]
    subprocess.run(["cc", "-xc", "-", *flags, "-lweft", "-o", tmp_path / "main"], input=source, text=True, check=True)
    check(source, [tmp_path / "main"])


def test_links_lead_somewhere(pytestconfig):
    for page in [*pytestconfig.rootpath.glob("*.md"), *pytestconfig.rootpath.glob("docs/*.md")]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name} links to {name}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                assert anchor in (re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings), page.name
