"""Find a handler's method for each message, and the mistakes among them."""

import re
from collections.abc import Callable
from inspect import iscoroutinefunction
from typing import Any

from ..errors import DeclarationError
from ..protocol.states import CLOSED
from ..schema.message import Message
from .handler import Handler


class Methods:
    def __init__(self, handler: type[Handler[Any]]) -> None:
        check_handler(handler)
        protocol, title = handler.protocol, handler.__name__
        if iscoroutinefunction(handler.refuse):
            raise DeclarationError(f"{title}.refuse cannot be async: the connection may be closed right after")
        names = {cls: method_name(cls) for cls in protocol.messages["client"]}
        if stray := [name for name in dir(handler) if name.startswith("on_") and name not in names.values()]:
            raise DeclarationError(f"{title}.{stray[0]} handles no message; use {', '.join(names.values())}")
        for cls, name in names.items():
            if not hasattr(handler, name) and any(
                row.get(cls, CLOSED) != CLOSED for row in protocol.table.moves.values()
            ):
                raise DeclarationError(f"{title} needs a method {name}(self, message)")
        self.handler = handler
        self.by_message: dict[type[Any], Callable[[Any, Any], Any]] = {
            cls: getattr(handler, name, _just_close) for cls, name in names.items()
        }
        self.limits = {cls: limit for cls, method in self.by_message.items() if (limit := concurrency(method))}
        """For the concurrent methods: how many may run at once."""
        self.tracks_requests = bool(self.limits or protocol.request_id or protocol.echoed)


def concurrency(method: object) -> int:
    return getattr(method, "concurrency", 0)


def method_name(message_type: type[Message]) -> str:
    return "on_" + re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", message_type.__name__).lower()


def check_handler(handler: Any) -> None:
    if not (isinstance(handler, type) and issubclass(handler, Handler) and hasattr(handler, "protocol")):
        raise DeclarationError(f"a server needs a subclass of Handler[YourProtocol], not {handler!r}")


def _just_close(handler: Handler[Any], message: Message) -> None:
    pass
