"""Generate the code that encodes a struct or a sequence."""

from typing import TYPE_CHECKING

from ..schema import nodes as n
from ..schema.reads import EVERYTHING, Steps
from ..schema.values import record_type
from .scope import NONE, Value
from .source import as_tuple
from .text import attribute

if TYPE_CHECKING:
    from .writer import Writer


def _inputs(writer: "Writer", node: n.Group, value: Value) -> dict[str, Value]:
    """The value given for each field of a struct."""
    source, names = writer.source, tuple(node.named)
    if value.members is not None:
        return {name: value.members.get(name, NONE) for name in names}
    if node.record:
        declared = node.record.__struct_fields__
        return {name: Value(attribute(source, value.code, name)) if name in declared else NONE for name in names}
    inputs = {name: Value(source.name()) for name in names}
    with source.block(f"if type({value.code}) is {source.bind(record_type(names), 'record')}:"):
        for name in names:
            source.add(f"{inputs[name].code} = {attribute(source, value.code, name)}")
    with source.block("else:"):
        given = source.assign(f"{value.code} if type({value.code}) is dict else as_fields({value.code})")
        for field in node.fields:
            if field.name:
                key = source.bind(field.name, "key")
                source.add(f"{inputs[field.name].code} = {given}{f'.get({key})' if field.optional else f'[{key}]'}")
    return inputs


def _write_fields(writer: "Writer", node: n.Group, inputs: list[Value], watched: list[Steps]) -> list[Value]:
    results = []
    for (field, paths), value in zip(writer.fields(node, watched), inputs, strict=True):
        if field.name:
            writer.scope.values[field.name] = value
        results.append(writer.write(field.node, value, paths or (watched if type(node) is not n.Group else [])))
        if field.name:
            writer.scope.values[field.name] = results[-1]
    return results


def write_group(writer: "Writer", node: n.Group, value: Value, watched: list[Steps]) -> Value:
    if value.members is None:
        value = Value(writer.source.assign(value.code) if "." in value.code else writer.source.simple(value.code))
    inputs = _inputs(writer, node, value)
    if any(not field.name and not field.optional for field in node.fields):
        writer.source.add("raise Unsure")
    with writer.inner_scope() as scope:
        scope.values.update(inputs)
        scope.given = "None" if value.members or node.record else value.code
        _write_fields(writer, node, [inputs.get(field.name or "", NONE) for field in node.fields], watched)
    return value if node.record else writer.container(scope.values)


def write_series(writer: "Writer", node: n.Series, value: Value, watched: list[Steps]) -> Value:
    writer.source.reject_if(f"len({value.code}) != {len(node.fields)}")
    names = [writer.source.name() for _ in node.fields]
    writer.source.add(f"{as_tuple(names)} = {value.code}")
    with writer.inner_scope():
        results = _write_fields(writer, node, [Value(name) for name in names], EVERYTHING if watched else [])
    return Value(f"ListContainer({as_tuple([result.code for result in results])})")


def write_focused(writer: "Writer", node: n.Focused, value: Value, watched: list[Steps]) -> Value:
    with writer.inner_scope() as scope:
        scope.values[node.focus] = value
        inputs = [value if field.name == node.focus else NONE for field in node.fields]
        _write_fields(writer, node, inputs, EVERYTHING if watched else [])
    return scope.values[node.focus]
