"""A class's annotations, evaluated where they were written."""

import inspect
import sys
import typing
from contextlib import suppress
from functools import reduce
from operator import or_
from types import FrameType, MemberDescriptorType, UnionType
from typing import Annotated, Any, ClassVar, Union, get_args, get_origin, get_type_hints

from .values import Frozen


def own_annotations(cls: Any) -> dict[str, Any]:
    """Its annotations, without those of its bases. A name that only a type checker knows stays a forward reference."""
    if sys.version_info >= (3, 14):
        import annotationlib

        return annotationlib.get_annotations(cls, format=annotationlib.Format.FORWARDREF)
    return inspect.get_annotations(cls)


def evaluated(annotations: dict[str, Any], module: str, names: dict[str, Any]) -> dict[str, Any]:
    """The annotations as objects, looking each name up in `names` and then in the module. Raises `NameError`."""
    holder = type("_", (), {"__annotations__": annotations, "__module__": module})
    home = vars(sys.modules[module]) if module in sys.modules else {}
    return {
        name: without_aliases(hint) for name, hint in get_type_hints(holder, home, names, include_extras=True).items()
    }


def known_hints(owner: Any) -> dict[str, Any]:
    """The type hints of a function or a class, leaving out any that names what only a type checker imports."""
    hints: dict[str, Any] = {}
    for each in reversed(getattr(owner, "__mro__", [owner])):
        for name, hint in own_annotations(each).items():
            with suppress(NameError):
                hints |= evaluated({name: hint}, getattr(each, "__module__", ""), {})
    return hints


def record_hints(cls: Any, frame: FrameType | None) -> dict[str, Any]:
    """The type hints of the bases of `cls`, then its own. `frame` is the one that is declaring it."""
    hints: dict[str, Any] = {}
    for base in reversed(cls.__mro__[1:]):
        if base.__module__.partition(".")[0] not in ("builtins", "msgspec") and base is not Frozen:
            hints |= vars(base)["__own_hints__"] if "__own_hints__" in vars(base) else _class_hints(base, {})
    cls.__own_hints__ = _class_hints(cls, _names_around(cls, frame))
    return {**hints, **cls.__own_hints__}


def _class_hints(cls: type[Any], around: dict[str, Any]) -> dict[str, Any]:
    annotations = {name: hint for name, hint in own_annotations(cls).items() if not name.startswith("__")}
    nested = {name: value for name, value in vars(cls).items() if not isinstance(value, MemberDescriptorType)}
    return evaluated(annotations, cls.__module__, {**around, cls.__name__: cls, **nested})


def _names_around(cls: type[Any], frame: FrameType | None) -> dict[str, Any]:
    """The names that its annotations may use: the globals, and the locals of each running scope that encloses it."""
    names = {**frame.f_globals, **frame.f_locals} if frame else {}
    own = dict(frame.f_locals) if frame and frame.f_locals is not frame.f_globals else {}
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__") == cls.__module__ and cls.__qualname__.startswith(
            f"{frame.f_code.co_qualname}."
        ):
            own = {**frame.f_locals, **own}
    return names | own


def without_aliases(hint: Any) -> Any:
    """`hint`, with each alias from a `type` statement replaced by what it stands for."""
    if type(hint) is type:
        return hint
    origin, arguments = get_origin(hint), get_args(hint)
    if _is_alias(hint) or _is_alias(origin):
        value = (origin or hint).__value__
        return without_aliases(value[arguments] if origin and getattr(value, "__parameters__", None) else value)
    if origin is Annotated:
        inner = without_aliases(arguments[0])
        return hint if inner is arguments[0] else Annotated[(inner, *arguments[1:])]
    if origin not in (Union, UnionType, ClassVar, tuple):
        return hint
    plain = tuple(map(without_aliases, arguments))
    if plain == arguments:
        return hint
    if origin in (Union, UnionType):
        return reduce(or_, plain)
    return origin[plain[0] if origin is ClassVar else plain]


def signature_of(function: Any) -> inspect.Signature:
    """As `inspect.signature`, which from Python 3.14 would evaluate annotations and so might raise `NameError`."""
    if sys.version_info >= (3, 14):
        import annotationlib

        return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)
    return inspect.signature(function)


def _is_alias(hint: Any) -> bool:
    return type(hint).__name__ == "TypeAliasType" and type(hint).__module__ in (typing.__name__, "typing_extensions")
