"""Imports point one way."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest

from .helpers import ROOT

LAYERS = [
    ["errors", "lazy"],
    ["schema"],
    ["codec"],
    ["framing"],
    ["protocol"],
    ["registry"],
    ["session"],
    ["net"],
    ["testing", "fuzz"],
    ["terminal", "traffic", "export"],
    ["cli"],
    ["games", "__main__"],
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names}
MODULES = [path.relative_to(ROOT) for path in sorted((ROOT / "wireproto").rglob("*.py"))]


def name_of(path):
    return ".".join(path.with_suffix("").parts).removesuffix(".__init__")


def imports(path):
    """Even those inside a function, or for type checking only."""
    for node in ast.walk(ast.parse((ROOT / path).read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), ".".join(path.parts[:-1]))
            yield from (full if (full := f"{module}.{alias.name}") in NAMES else module for alias in node.names)


NAMES = set(map(name_of, MODULES))


def test_no_files_import_each_other():
    graph = {name_of(path): NAMES.intersection(imports(path)) for path in MODULES}
    assert set(TopologicalSorter(graph).static_order()) == NAMES  # it raises CycleError, which names the files


@pytest.mark.parametrize("layer", LEVELS)
def test_a_layer_imports_nothing_above_it(layer):
    for path in (path for path in MODULES if path.with_suffix("").parts[1] == layer):
        for package, *inside in (name.split(".") for name in imports(path)):
            assert package not in ("wireproto_servers", "wireproto_clients"), path
            assert package != "wireproto" or not inside or LEVELS[inside[0]] <= LEVELS[layer], (path, inside)
            assert package not in ("asyncio", "socket", "time") or LEVELS[layer] > LEVELS["session"], path


def test_every_module_has_a_layer():
    assert {path.with_suffix("").parts[1] for path in MODULES} == {*LEVELS, "__init__"}
