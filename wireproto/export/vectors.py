"""JSON test vectors: bytes that any implementation must read as given, and bytes that it must refuse."""

from collections.abc import Iterator
from random import Random
from typing import Any

import msgspec

from ..errors import DecodeError
from ..fuzz import mutations
from ..protocol.declaration import AnyProtocol
from ..protocol.wire import Channel, channel
from ..schema.message import Message
from ..traffic.json_values import to_json
from .outline import outline

FORMAT = 1
MUTATIONS = (mutations.out_of_range, mutations.empty, mutations.cut, mutations.bad_utf8, mutations.other_type)


def export(protocol: AnyProtocol) -> str:
    valid, invalid = [], {}
    messages = outline(protocol)
    for text in protocol.wires():
        for message, side in [(each, side) for each in messages for side in each.sides]:
            sender = channel(protocol, side, text).for_message(message.cls)
            place = {"wire": "text" if text else "framed", "from": side}
            if protocol.table.declared and not sender.phases.is_stateless:
                place["state"] = sender.phases.point_for(message.cls).states[0]
            for example in message.examples:
                data = sender.encode(example)
                fields = to_json(sender.decode(data))
                valid.append({**place, "hex": data.hex(), "message": message.name, "fields": fields})
            for data, error in _refused(sender, message.examples[:1]):
                invalid[text, side, data] = {**place, "hex": data.hex(), "why": str(error)}
    header = f'{{\n"format": {FORMAT},\n"protocol": {msgspec.json.encode(protocol.name).decode()},\n'
    return f'{header}"valid": {_listed(valid)},\n"invalid": {_listed(list(invalid.values()))}\n}}\n'


def _refused(sender: Channel[Any], examples: list[Message]) -> Iterator[tuple[bytes, DecodeError]]:
    for example in examples if sender.framing.detects_corruption else ():
        specimen = mutations.MutationInput(sender, example, Random(type(example).__name__))
        for data in [*(mutate(specimen) for mutate in MUTATIONS), sender.encode(example)[:-1]]:
            decoder = sender.decoder()
            match decoder.feed(data) + decoder.finish():
                case [DecodeError() as error]:
                    yield data, error


def _listed(vectors: list[Any]) -> str:
    """One on each line, so that a change is easy to see."""
    return "[\n" + ",\n".join(f"  {msgspec.json.encode(vector).decode()}" for vector in vectors) + "\n]"
