"""What lines and prose have in common: only its text shows which message something is."""

from collections.abc import Hashable
from typing import Any

from ..codec.codec import Codec
from ..errors import DecodeError
from ..schema.message import Message, Unknown
from ..schema.template import Template
from .base import MessageSet


def template_of(cls: type[Message]) -> Template | None:
    return body if isinstance(body := cls.__layout__.body, Template) else None


def why_unfit_for_text(cls: type[Message], needs_template: bool) -> str | None:
    if cls.__layout__.header:
        return f"{cls.__name__}.{cls.__layout__.header[0]} needs a frame to travel in"
    if needs_template and not template_of(cls):
        return f"{cls.__name__} needs `text=`: on this wire, only text tells messages apart"
    return None


def shape_of(cls: type[Message]) -> Hashable:
    """The literal text of a message's first form, which serves as its tag."""
    template = template_of(cls)
    return tuple(literal.lower() for literal in template.spellings[0].literals) if template else None


def codecs_for(message_set: MessageSet) -> dict[type[Message], Codec[Any]]:
    return {cls: Codec(cls) for cls in message_set.messages}


def unrecognised(message_set: MessageSet, text: bytes) -> Message | DecodeError:
    if message_set.delivers_unknown:
        return Unknown(None, text)
    forms = [template.spellings[0].text.strip() for cls in message_set.messages if (template := template_of(cls))]
    return DecodeError("expected " + (" or ".join(map(repr, forms)) or "nothing"), text)
