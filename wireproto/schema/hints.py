"""A class's annotations, evaluated where they were written."""

import inspect
import sys
import typing
from functools import reduce
from operator import or_
from types import FrameType, UnionType
from typing import Annotated, Any, ClassVar, Union, get_args, get_origin, get_type_hints


def own_annotations(cls: type[Any]) -> dict[str, Any]:
    """A name that only a type checker knows is left as a forward reference."""
    if sys.version_info >= (3, 14):
        import annotationlib

        return annotationlib.get_annotations(cls, format=annotationlib.Format.FORWARDREF)
    return inspect.get_annotations(cls)


def evaluated(annotations: dict[str, Any], module: str, names: dict[str, Any]) -> dict[str, Any]:
    """`names` come before the module's. Raises `NameError`."""
    holder = type("_", (), {"__annotations__": annotations, "__module__": module})
    home = vars(sys.modules[module]) if module in sys.modules else {}
    return {
        name: _without_aliases(hint) for name, hint in get_type_hints(holder, home, names, include_extras=True).items()
    }


def record_hints(cls: Any, frame: FrameType | None) -> dict[str, Any]:
    """Those of `cls`, which `frame` is declaring, after those of its bases."""
    hints: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        if (own := vars(base).get("__own_hints__")) is None:
            annotations = {name: hint for name, hint in own_annotations(base).items() if not name.startswith("__")}
            nested = {name: value for name, value in vars(base).items() if not inspect.ismemberdescriptor(value)}
            around = _names_around(base, frame) if base is cls else {}
            own = evaluated(annotations, base.__module__, {**around, base.__name__: base, **nested})
        hints |= own
    cls.__own_hints__ = own
    return hints


def _names_around(cls: type[Any], frame: FrameType | None) -> dict[str, Any]:
    """The locals of the function or class that declares it, and of those around that which are still running."""
    names = {**frame.f_globals, **frame.f_locals} if frame else {}
    own = dict(frame.f_locals) if frame and frame.f_locals is not frame.f_globals else {}
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__") == cls.__module__ and cls.__qualname__.startswith(
            f"{frame.f_code.co_qualname}."
        ):
            own = {**frame.f_locals, **own}
    return names | own


def _without_aliases(hint: Any) -> Any:
    """With each `type` statement's alias replaced by what it stands for."""
    origin, arguments = get_origin(hint), get_args(hint)
    if _is_alias(hint) or _is_alias(origin):
        value = (origin or hint).__value__
        return _without_aliases(value[arguments] if origin and getattr(value, "__parameters__", None) else value)
    if origin is Annotated:
        return Annotated[(_without_aliases(arguments[0]), *arguments[1:])]
    if (
        origin not in (Union, UnionType, ClassVar, tuple)
        or (plain := tuple(map(_without_aliases, arguments))) == arguments
    ):
        return hint
    return reduce(or_, plain) if origin in (Union, UnionType) else origin[plain[0] if origin is ClassVar else plain]


def _is_alias(hint: Any) -> bool:
    return type(hint).__name__ == "TypeAliasType" and type(hint).__module__ in (typing.__name__, "typing_extensions")
