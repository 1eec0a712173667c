"""Pickle a schema. Most constructs hold local functions, which plain pickle refuses."""

import io
from typing import Any

import construct
from cloudpickle import Pickler

from ..schema import constructs
from ..schema.constructs import Nested

_SINGLETONS = {
    id(value): (module, name)
    for module in (construct, constructs)
    for name, value in vars(module).items()
    if isinstance(value, construct.Construct)
}


class _SchemaPickler(Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if id(value) in _SINGLETONS:  # such as `Pass`, which is known by its identity
            return getattr, _SINGLETONS[id(value)]
        return (Nested, (value.record,)) if type(value) is Nested else super().reducer_override(value)


def dumps(value: Any) -> bytes:
    buffer = io.BytesIO()
    _SchemaPickler(buffer).dump(value)
    return buffer.getvalue()
