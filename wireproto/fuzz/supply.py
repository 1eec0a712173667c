"""The fields that values can be supplied for."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from ..protocol.declaration import AnyProtocol, Side
from ..schema import nodes as n
from ..schema.constructs import Nested
from ..schema.describe import describe
from ..schema.message import Unknown
from ..testing.inventor import Supplied
from .targets import CannotFuzz


def fields_named(name: str, protocol: AnyProtocol, side: Side = "client") -> dict[str, Any]:
    """The fields whose paths end in `name`, each with its class, or else its node. Raises `CannotFuzz` if none."""
    classes = [cls for cls in protocol.messages[side] if cls is not Unknown]
    fields = dict(field for cls in classes for field in _fields(describe(Nested(cls)), cls.__name__))
    if found := {path: owner for path, owner in fields.items() if f".{path}".endswith(f".{name}")}:
        return found
    endings = [*fields, *(path.rpartition(".")[2] for path in fields)]
    close = [ending for ending in endings if ending.lower() == name.lower()] or get_close_matches(name, endings, 1)
    hint = f"did you mean {close[0]}?" if close else f"it has {', '.join(fields) or 'none'}"
    raise CannotFuzz(f"no message of the {side}'s has a field {name}: {hint}")


def check_names(supply: Supplied, protocol: AnyProtocol) -> None:
    for name, values in supply.items():
        fields_named(name, protocol)
        if isinstance(values, str | bytes) or not values:
            raise CannotFuzz(f"supply a list of values for {name}, as in {{{name!r}: [{values!r}]}}")


def _fields(node: n.Node, prefix: str) -> Iterator[tuple[str, Any]]:
    if isinstance(node, n.Text):
        yield from ((f"{prefix}.{name}", node.record) for name in node.template.fields)
    elif isinstance(node, n.Group):
        for field in node.fields:
            path = f"{prefix}.{field.name}" if field.name else prefix
            if field.name and (node.record is None or field.name in node.record.__struct_fields__):
                yield path, node.record or field.node
            yield from _fields(field.node, path)
    else:
        for child in n.children(node):
            yield from _fields(child, prefix)
