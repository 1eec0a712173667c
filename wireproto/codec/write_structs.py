"""Generate the code that encodes a struct or a sequence."""

from contextlib import ExitStack

from ..schema import nodes as n
from ..schema.describe import stop_condition
from ..schema.expressions import Steps
from ..schema.reads import EVERYTHING
from ..schema.values import record_type
from .generator import stop_fields
from .interfaces import WritesNodes
from .scope import NONE, Value
from .source import as_tuple
from .text import attribute


def _inputs(writer: WritesNodes, node: n.Group, value: Value) -> dict[str, Value]:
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


def _write_fields(writer: WritesNodes, node: n.Group, inputs: list[Value], watched: list[Steps]) -> list[Value]:
    results = []
    for (field, paths), value in zip(writer.fields(node, watched), inputs, strict=True):
        if field.name:
            writer.scope.set(field.name, value)
        results.append(writer.write(field.node, value, paths or (watched if type(node) is not n.Group else [])))
        if field.name:
            writer.scope.set(field.name, results[-1])
    return results


def _defer_if_unnamed(writer: WritesNodes, node: n.Group) -> None:
    """A field that needs a value but has no name is left to the interpreter."""
    if any(not field.name and not field.optional for field in node.fields):
        writer.source.add("raise NeedsInterpreter")


def write_group(writer: WritesNodes, node: n.Group, value: Value, watched: list[Steps]) -> Value:
    if value.members is None:
        value = Value(writer.source.assign(value.code) if "." in value.code else writer.source.simple(value.code))
    if stop_fields(node):
        needs_interpreter = bool(watched) or writer.needs_stream(node)
        return writer.interpreted(node, value) if needs_interpreter else _write_until_stopped(writer, node, value)
    inputs = _inputs(writer, node, value)
    _defer_if_unnamed(writer, node)
    with writer.inner_scope(node, "None" if value.members or node.record else value.code) as scope:
        for name, given in inputs.items():
            scope.set(name, given)
        _write_fields(writer, node, [inputs.get(field.name or "", NONE) for field in node.fields], watched)
    return value if node.record else writer.container(scope.values)


def _write_until_stopped(writer: WritesNodes, node: n.Group, value: Value) -> Value:
    """The fields after a `StopIf` need not be given."""
    source, chunk = writer.source, writer.source.name("chunk")
    given = source.assign(f"{'fields_of' if node.record else 'as_fields'}({value.code})")
    _defer_if_unnamed(writer, node)
    with writer.inner_scope(node, given) as scope, writer.separate_output() as output, ExitStack() as blocks:
        for field, paths in writer.fields(node, []):
            key, result = source.bind(field.name, "key"), NONE
            if (condition := stop_condition(field.node)) is None:
                part = Value(source.assign(f"{given}.get({key})" if field.optional else f"{given}[{key}]"))
                result = writer.write(field.node, part, paths)
            else:
                so_far = output.join_into_local()
                source.add(f"if {scope.evaluate(condition)}: {chunk} = {so_far}")
                blocks.enter_context(source.block("else:"))
            if field.name:
                scope.set(field.name, result)
        source.add(f"{chunk} = {output.joined()}")
    writer.output.add(chunk)
    return value


def write_series(writer: WritesNodes, node: n.Series, value: Value, watched: list[Steps]) -> Value:
    writer.source.reject_if(f"len({value.code}) != {len(node.fields)}")
    names = [writer.source.name() for _ in node.fields]
    writer.source.add(f"{as_tuple(names)} = {value.code}")
    with writer.inner_scope(node):
        results = _write_fields(writer, node, [Value(name) for name in names], EVERYTHING if watched else [])
    return Value(f"ListContainer({as_tuple([result.code for result in results])})")


def write_focused(writer: WritesNodes, node: n.Focused, value: Value, watched: list[Steps]) -> Value:
    with writer.inner_scope(node) as scope:
        scope.set(node.focus, value)
        inputs = [value if field.name == node.focus else NONE for field in node.fields]
        _write_fields(writer, node, inputs, EVERYTHING if watched else [])
    return scope.values[node.focus]
