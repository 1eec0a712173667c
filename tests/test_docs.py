"""The docs' code runs as written: each page's blocks in order, in an empty folder.

A Python block that starts with `# name.py` is saved as that file, and the others are run as one program. In a console
block, each line after a command must appear in its output. A command that ends in `&` keeps running.
"""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

import pytest

from wireproto import Limits

from .helpers import ROOT, running

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "".join(page.read_text(encoding="utf-8") for page in PAGES if page.name != "reference.md")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code(page, tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    place, program = {"cwd": tmp_path, "env": {**os.environ, "PATH": path}, "text": True}, ""
    with ExitStack() as stack:
        for language, code in re.findall(r"(?ms)^```(python|console)\n(.*?)^```", page.read_text(encoding="utf-8")):
            if name := re.match(r"# (\w+\.py)\n", code):
                (tmp_path / name[1]).write_text(code, encoding="utf-8")
            elif language == "python":
                program += code
                subprocess.run([sys.executable, "-c", program], check=True, timeout=60, **place)
            for command, expected in re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n)*)", code * (language == "console")):
                if command.endswith("&"):
                    output = stack.enter_context(running("sh", "-c", f"exec {command[:-1]}", **place)).stdout.readline()
                else:
                    result = subprocess.run(command, shell=True, capture_output=True, timeout=60, **place)
                    output = result.stdout + result.stderr
                    assert result.returncode == 0 or (expected and result.returncode == 1), output
                assert all(line in output for line in expected.splitlines()), output


@pytest.mark.parametrize("page", [*PAGES, ROOT / "specs/README.md"], ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        assert (linked := page.parent / target).exists(), target
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in linked.read_text(encoding="utf-8").lower(), anchor


@pytest.mark.parametrize("module", ["wireproto", "wireproto.testing", "wireproto.fuzz", "wireproto.terminal"])
def test_every_public_name_exists_and_is_in_the_manual(module):
    package = import_module(module)
    assert [name for name in package.__all__ if not re.search(rf"\b{name}\b", MANUAL)] == []
    assert all(getattr(package, name) is not None for name in package.__all__)


def test_the_reference_has_not_drifted():
    made = subprocess.run([sys.executable, "-X", "utf8", ROOT / "docs/make_reference.py"], capture_output=True)
    assert made.stdout == (ROOT / "docs/reference.md").read_bytes(), f"run `make reference` {made.stderr.decode()}"


def test_the_table_of_limits_has_the_real_defaults():
    for name in Limits.__struct_fields__:
        assert f"| `--{name.replace('_', '-')}` | {getattr(Limits(), name):,} " in MANUAL
