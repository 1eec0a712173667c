"""Names that a package offers, but imports only when they are first used."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def late_imports(package: str, modules: dict[str, list[str]]) -> Callable[[str], Any]:
    """A `__getattr__` for `package`, given the names that each of some relative modules holds."""
    homes = {name: module for module, names in modules.items() for name in names}

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(homes[name], package), name)

    return find
