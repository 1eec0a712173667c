"""Work that is put off until it is first needed."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, TypeVar, cast

from .errors import MissingExtra

F = TypeVar("F", bound=Callable[..., Any])


def once(function: F) -> F:
    """`functools.cache`, keeping the signature: mypy does not take a protocol class for hashable."""
    return cast(F, cache(function))


def late_imports(package: str, modules: dict[str, list[str]]) -> Callable[[str], Any]:
    """A `__getattr__` for `package`, given the names that each of some relative modules holds."""
    homes = {name: module for module, names in modules.items() for name in names}

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(homes[name], package), name)

    return find


def import_extra(module: str, feature: str, extra: str) -> Any:
    """Import a library that one of our extras installs."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtra(f"{feature} needs the extra {extra!r}: pip install '/path/to/wireproto[{extra}]'") from error
