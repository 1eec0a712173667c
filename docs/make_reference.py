"""Write the reference, from the docstrings of the public names: python docs/make_reference.py > docs/reference.md"""

import ast
import re
import textwrap
from pathlib import Path

import griffe
from griffe2md import render_object_docs

MODULES = ["wireproto", "wireproto.testing", "wireproto.fuzz", "wireproto.terminal"]
HEADING = "# Reference\n\n<!-- Written by `make reference`. Change the docstrings, not this file. -->"
INTERNAL = {  # members that other parts of the library use, and users do not
    "Protocol": "framing_for phases_for heartbeat_of is_refusal wires table exchanges sequence_size error_types",
    "Channel": "for_message at framer_for",
    "Decoder": "set_link peek_whole record restart discard min_missing tracker is_strict is_lossy",
    "Stuffing": "dissection",
    "MemoryServer": "pipe",
    "Escaping": "dissection",
}
INHERITS = ("Client", "AsyncClient", "MemoryClient")  # from private bases
STYLE = {
    "heading_level": 3,
    "summary": False,
    "show_bases": False,
    "show_root_full_path": False,
    "show_root_members_full_path": False,
    "show_object_full_path": False,
    "show_signature_annotations": True,
    "line_length": 10_000,  # so that it does not depend on which formatter is installed
    "members_order": "source",
}


def document_fields(cls):
    """`Limits` has its notes in `Annotated`, and an enum's members speak for themselves."""
    for member in cls.attributes.values():
        if note := re.fullmatch(r"Annotated\[(\w+), ('.*')\]", str(member.annotation)):
            member.annotation, member.docstring = note[1], griffe.Docstring(ast.literal_eval(note[2]))
        elif any("Enum" in str(base) for base in cls.bases) and member.name.isupper():
            member.docstring = member.docstring or griffe.Docstring("")
        elif "class-attribute" not in member.labels:  # its value is only a line of `__init__`
            member.value = None


def members_of(cls):
    if any(base.name in ("Framing", "TextField") for base in cls.mro()):
        return []
    document_fields(cls)
    members = cls.all_members if cls.name in INHERITS else cls.members
    return [
        name
        for name, member in members.items()
        if member.docstring is not None and name[0] != "_" and name not in INTERNAL.get(cls.name, "").split()
    ]


def entry(name, target):
    assert target.has_docstring, f"{name} needs a docstring"
    members = members_of(target) if target.is_class else []
    text = render_object_docs(target, {**STYLE, "members": members or None, "filters": [] if members else ["!."]})
    text = re.sub(r"^### `.*`", f"### `{name}`", text, count=1)
    for member in members:
        if "async" in target.all_members[member].labels:
            text = text.replace(f"```python\n{member}(", f"```python\nasync {member}(")
    return re.sub(r"(?m)(?:^#### .*\n\n)?^```python\n(.*)\n```", signature, text)


def signature(match):
    """A member is a line in bold, and not a heading and a block, so that a class fits on a screen."""
    if match[0].startswith("#"):
        return f"**`{match[1]}`**"
    return "```py\n" + textwrap.fill(match[1].removesuffix(" -> None"), 110, subsequent_indent="    ") + "\n```"


def reference():
    package = griffe.load("wireproto", search_paths=[Path(__file__).parent.parent], allow_inspection=False)
    blocks = [HEADING]
    for path in MODULES:
        module = package.modules_collection[path]
        names = sorted(map(str, module.exports), key=lambda name: (name.lower(), name))
        blocks += [f"## `{path}`", module.docstring.value, *(entry(name, module[name].final_target) for name in names)]
    return re.sub(r"\n{3,}", "\n\n", "\n\n".join(blocks)).strip() + "\n"


if __name__ == "__main__":
    print(reference(), end="")
