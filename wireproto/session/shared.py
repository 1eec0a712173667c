"""The object that a server's handlers share."""

from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack
from inspect import iscoroutine
from typing import Annotated, Any, get_origin

from ..schema.hints import evaluated, own_annotations
from .handler import Handler
from .methods import check_handler


def shared_type(handler: type[Handler[Any]]) -> type[Any] | None:
    """The class that `handler` annotates `shared` with."""
    check_handler(handler)
    for cls in handler.__mro__[: handler.__mro__.index(Handler)]:
        if "shared" in (annotations := own_annotations(cls)):
            hint = evaluated({"shared": annotations["shared"]}, cls.__module__, {})["shared"]
            return hint.__origin__ if get_origin(hint) is Annotated else hint  # type: ignore[no-any-return]
    return None


def make_shared(handler: type[Handler[Any]], given: Any) -> Any:
    """`given`; or what it makes, if it is a callable; or with None, a new one of the annotated class."""
    make: Any = shared_type(handler) if given is None else given
    is_factory = isinstance(make, type) or (callable(make) and not needs_entering(make) and not _fits(handler, make))
    return make() if is_factory else make


def needs_entering(shared: Any) -> bool:
    return isinstance(shared, AbstractAsyncContextManager | AbstractContextManager) or iscoroutine(shared)


async def enter_shared(handler: type[Handler[Any]], shared: Any, stack: AsyncExitStack) -> Any:
    """What the handlers get: the value that a context manager yields, which stays entered until `stack` closes."""
    if iscoroutine(shared):
        shared = await shared
    value = None
    if isinstance(shared, AbstractAsyncContextManager):
        value = await stack.enter_async_context(shared)
    elif isinstance(shared, AbstractContextManager):
        value = stack.enter_context(shared)
    # Many a class yields nothing, or only a flag, and is itself what was meant.
    return shared if value is None or (isinstance(value, bool) and _fits(handler, shared)) else value


def _fits(handler: type[Handler[Any]], shared: Any) -> bool:
    try:
        return shared_type(handler) in type(shared).__mro__[:-1]
    except NameError:  # the annotation is only for a type checker
        return False
