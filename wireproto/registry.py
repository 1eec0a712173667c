"""Find a protocol by its name or its place, and the classes written for it."""

import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

from .errors import WireError, brief
from .protocol.declaration import AnyProtocol, Protocol, ProtocolBound

C = TypeVar("C", bound=ProtocolBound[Any])


class NotFound(WireError):
    """A protocol, or something for it, cannot be loaded."""


class Found(NamedTuple):
    protocol: AnyProtocol
    reference: str
    """How it was asked for."""
    named: type[Any]
    """What that names: the protocol, or a class written for it."""
    module: ModuleType

    def companion(self, base: type[C], group: str) -> type[C] | None:
        """The `base` for this protocol: the one named, one in the same module, or the one registered in `group`."""
        if issubclass(self.named, base):
            return self.named
        written = [
            cls for cls in _classes(self.module, base) if issubclass(self.protocol, getattr(cls, "protocol", ()))
        ]
        nearest = min((cls.protocol for cls in written), key=self.protocol.__mro__.index, default=None)
        local = [cls for cls in written if cls.protocol is nearest]
        leaves = [cls for cls in local if not any(other is not cls and issubclass(other, cls) for other in local)]
        if len(leaves) > 1:
            names = " or ".join(cls.__name__ for cls in leaves)
            raise NotFound(f"{self.reference} has more than one {base.__name__}: name {names} after the colon")
        found: type[C] | None = leaves[0] if leaves else registered_for(self.protocol, group)
        if found and found.protocol is not self.protocol:  # it was written for a base, in another framing
            return type(found.__name__, (found,), {"protocol": self.protocol, "__module__": found.__module__})
        return found


def registered(group: str) -> dict[str, Any]:
    from importlib.metadata import entry_points  # slow to import

    return {entry.name: entry for entry in entry_points(group=f"wireproto.{group}")}


def is_registered(reference: str) -> bool:
    """Whether `find` takes it for a registered name, and not for a place to load code from."""
    is_place = ":" in reference or reference.strip().endswith(".py")
    return not is_place and not {reference.strip(), reference.strip().lower()}.isdisjoint(registered("protocols"))


def registered_for(protocol: AnyProtocol, group: str) -> Any:
    entry = registered(group).get(protocol.name)
    cls = entry.load() if entry else None
    return cls if cls and issubclass(protocol, cls.protocol) else None


def find(reference: str) -> Found:
    """`reference` is a registered name, `module:attribute` or `file.py:attribute`."""
    place, colon, attribute = reference.strip().rpartition(":")
    if attribute.endswith(".py"):
        place, attribute = reference.strip(), ""
    elif not colon:
        names = registered("protocols")
        if (entry := names.get(attribute) or names.get(attribute.lower())) is None:
            known = ", ".join(sorted(names))
            raise NotFound(f"no protocol is named {reference!r}: use {known}, module:Name or file.py:Name")
        place, attribute = entry.module, entry.attr
    module = _load(place, from_here=bool(colon))
    protocols = list(_classes(module, Protocol))
    own = [cls for cls in protocols if cls.__module__ == module.__name__] or protocols
    named = own[0] if not attribute and len(own) == 1 else getattr(module, attribute, None)
    protocol = getattr(named, "protocol", named)
    if not (isinstance(named, type) and isinstance(protocol, type) and issubclass(protocol, Protocol)):
        options = " or ".join(f"{place}:{cls.__name__}" for cls in protocols) or "a Protocol subclass"
        raise NotFound(f"{reference} is not a protocol: name {options}")
    return Found(protocol, reference.strip(), named, module)


def _classes(module: ModuleType, base: type[Any]) -> Iterator[Any]:
    for value in dict.fromkeys(value for value in vars(module).values() if isinstance(value, type)):
        if issubclass(value, base) and value is not base:
            yield value


def _load(place: str, from_here: bool) -> ModuleType:
    if place.endswith(".py") and not Path(place).is_file():
        raise NotFound(f"there is no file {place}")
    try:
        if place.endswith(".py"):
            return _load_file(Path(place).resolve())
        if from_here and os.getcwd() not in sys.path:
            sys.path.append(os.getcwd())
        return importlib.import_module(place)
    except Exception as error:
        calls = [call for call in traceback.extract_tb(error.__traceback__) if call.name == "<module>"]
        where = f"{Path(calls[-1].filename).name}, line {calls[-1].lineno}" if calls else place
        kind = "" if isinstance(error, WireError) else f"{type(error).__name__}: "
        raise NotFound(f"cannot load {where}: {kind}{brief(str(error), 400)}") from error


def _load_file(path: Path) -> ModuleType:
    name = path.stem
    while name in sys.modules or name in sys.stdlib_module_names:
        if getattr(sys.modules.get(name), "__file__", None) == str(path):
            return sys.modules[name]
        name += "_"
    sys.path.append(str(path.parent))  # so that it can import its neighbours
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module
