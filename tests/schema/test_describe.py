"""What construct's objects hold is read only where the docstring of `describe.py` says."""

import re

import pytest

from ..helpers import ROOT

ATTRIBUTES = (
    "subcons?|_subcons|subconfunc|thensubcon|elsesubcon|lengthfield|condfunc|keyfunc|padfunc|flagbuildnone|parsed"
    "|encmapping|decmapping|lhs|rhs|op|operand|_parse|_parsereport|_build|_decode|_encode"
)
USE = re.compile(rf"(?<!\bself)(?<!\bscope)\.({ATTRIBUTES})\b|(_Path__|_FuncPath__)")
MAY_READ = {"describe.py", "expressions.py", "constructs.py", "template.py", "guards.py"}
MAY_RUN = {"interpreter.py", "runtime.py", "arriving.py", "budget.py", "envelope.py", "inventor.py"}


@pytest.mark.parametrize("folder", ["schema", "codec", "framing", "protocol", "export", "traffic", "fuzz", "testing"])
def test_only_the_listed_files_look_inside_constructs(folder):
    for path in (ROOT / "wireproto" / folder).glob("*.py"):
        used = {"".join(groups) for groups in USE.findall(path.read_text(encoding="utf-8"))}
        allowed = {"_parsereport", "_build", "_decode"} if path.name in MAY_RUN else set()
        assert path.name in MAY_READ or used <= allowed, path.name
