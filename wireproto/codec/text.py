"""Generate the reader and the writer of a text message."""

from functools import cache
from itertools import product
from math import prod
from typing import Any

from ..schema.template import BEFORE_BODY, BLANKS, Template
from ..schema.text import Body, Choice, OrEmpty, Real, TextField
from ..schema.values import Frozen, is_plain_name
from .source import Source, as_tuple

MAX_LISTED = 512  # a message with at most this many possible values is coded by table look-up


class TextCodec:
    def __init__(self, record: Any) -> None:
        self.record = record
        self.template: Template = record.__layout__.body
        self.read = self._reader()
        """From bytes to a record, or to None if they have the shape of no form."""
        self.write = self._writer()
        self.encoded = self._list_values()
        self.decoded = {data: self.read(data) for data in self.encoded.values()}

    def reading(self, source: Source, data: str) -> str:
        code = f"{source.bind(self.read, 'read_text')}({data})"
        return f"{source.bind(self.decoded.get, 'known')}({data}) or {code}" if self.decoded else code

    def writing(self, source: Source, value: str) -> str:
        code = f"{source.bind(self.write, 'write_text')}({value})"
        return f"{source.bind(self.encoded.get, 'known')}({value}) or {code}" if self.encoded else code

    def _reader(self) -> Any:
        source, template = Source(), self.template
        with source.block("def read_text(data):"):
            errors = "" if template.errors == "strict" else f"'utf-8', {source.bind(template.errors)}"
            if template.counted:
                source.add(f"data, _, body = data.partition({source.bind(BEFORE_BODY)})")
            source.add(f"text = data.decode({errors})")
            if any(spelling.loose for spelling in template.spellings):
                source.add(f"line = text.strip({source.bind(BLANKS, 'blanks')})")
            for spelling in template.spellings:
                matcher = source.bind(spelling.matcher.fullmatch, "match")
                with source.block(f"if match := {matcher}({'line' if spelling.loose else 'text'}):"):
                    codes = {name: source.bind(value) for name, value in spelling.fixed.items()}
                    words = [source.name("word") for _ in spelling.names]
                    if words:
                        source.add(f"{as_tuple(words)} = match.groups()")
                    for word, name, field in zip(words, spelling.names, spelling.fields, strict=True):
                        codes[name] = _reading(source, field, word)
                    source.add(f"return {instantiate(source, self.record, codes)}")
        return source.compile("read_text")

    def _writer(self) -> Any:
        source = Source()
        with source.block("def write_text(value):"):
            for spelling in self.template.spellings:
                if spelling.read_only:
                    continue
                codes = {name: attribute(source, "value", name) for name in self.template.fields}
                tests = [f"{codes[name]} == {source.bind(fixed)}" for name, fixed in spelling.fixed.items()]
                tests += [f"{codes[name]} is not None" for name in spelling.required]
                parts = [source.bind(spelling.literals[0], "literal")]
                for name, field, literal in zip(spelling.names, spelling.fields, spelling.literals[1:], strict=True):
                    spell = "str" if type(field).write is TextField.write else source.bind(field.write, "write")
                    parts += [f"{spell}({codes[name]})", source.bind(literal, "literal")]
                with source.block(f"if {' and '.join(tests) or True}:"):
                    source.add(f"data = ''.join([{', '.join(parts)}]).encode()")
                    if counted := self.template.counted:
                        source.add(f"data = b''.join((data, {source.bind(BEFORE_BODY)}, {codes[counted]}))")
                    source.reject_if(f"{source.bind(self.read, 'read_text')}(data) != value")
                    source.add("return data")
            source.add("raise Rejected")
        return source.compile("write_text")

    def _list_values(self) -> dict[Any, bytes]:
        fields = self.template.fields
        choices = [(field.values or ())[: MAX_LISTED + 1] for field in fields.values()]
        encoded = {}
        for values in product(*choices) if prod(map(len, choices)) <= MAX_LISTED else ():
            try:
                value = self.record(**dict(zip(fields, values, strict=True)))
                encoded[value] = self.write(value)
            except Exception:  # no form can say this combination
                continue
        return encoded


text_codec = cache(TextCodec)


def _reading(source: Source, field: TextField, word: str) -> str:
    if isinstance(field, Body):
        return f"{source.bind(field.check, 'check')}({word}, body)"
    if isinstance(field, OrEmpty):
        return f"({_reading(source, field.field, word)} if {word} else None)"
    if type(field).read is TextField.read:
        return word
    read = f"{source.bind(field.read, 'read')}({word})"
    if type(field) is Choice:
        return f"({source.bind(field.by_word.get, 'known')}({word}) or {read})"
    if type(field) is Real:
        # x - x is 0 only if x is finite. For any other, `read` raises the error.
        return f"(number if (number := float({word})) - number == 0 else {read})"
    return read


def attribute(source: Source, value: str, name: str) -> str:
    """Code for a record's field. A name is written out only if it is a plain identifier."""
    return f"{value}.{name}" if is_plain_name(name) else f"{value}[{source.bind(name, 'key')}]"


def instantiate(source: Source, cls: type[Frozen], codes: dict[str, str]) -> str:
    """Code that makes a declared record."""
    keywords = [name for name in cls.__struct_fields__ if name not in cls.__match_args__]
    arguments = [codes[name] for name in cls.__match_args__]
    arguments += [f"{name}={codes[name]}" for name in keywords if is_plain_name(name)]
    arguments += [f"**{{{source.bind(name, 'key')}: {codes[name]}}}" for name in keywords if not is_plain_name(name)]
    return f"{source.bind(cls, 'record')}({', '.join(arguments)})"
