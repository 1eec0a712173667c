"""Sort a capture's packets into conversations, and decode those of one protocol."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

import msgspec

from ..protocol.declaration import AnyProtocol
from ..protocol.wire import Channel, Wire
from ..schema.message import Message, Unknown
from .account import CaptureStats
from .capture_files import Packet
from .conversation import Conversation
from .packets import ACK, FIN, PUSH, RST, SYN, Address, Decapsulator, Route, Segment
from .reassembly import REORDER_TIMEOUT, Reassembly
from .transcript import Observed

MAX_OPEN, MAX_CLOSED = 20_000, 2048  # connections that are remembered, so that memory stays flat
ELSEWHERE = "on other ports"
FOREIGN = "of connections that do not begin with this protocol"


class _Flow(msgspec.Struct, eq=False):
    route: Route
    """From the client."""
    conversation: Conversation
    tcp: Reassembly | None
    packets: int = 0


class Capture:
    def __init__(self, protocol: AnyProtocol, text: bool, port: int | None, account: CaptureStats) -> None:
        self._protocol, self._text, self._port, self._account = protocol, text, port, account
        self._ports = {port} if port else {protocol.port, protocol.text_port}
        self._heard: list[Observed] = []
        self._exchanges = count(1)
        self._time = 0.0
        self._flows: dict[Route, tuple[_Flow, bool]] = {}
        """By the route of either direction: the flow, and whether that direction is the server's."""
        self._open: OrderedDict[_Flow, None] = OrderedDict()
        self._closed: OrderedDict[_Flow, None] = OrderedDict()
        self._waiting: dict[Reassembly, None] = {}

    def decode(self, batches: Iterable[list[Packet]]) -> Iterator[list[Observed]]:
        """What each batch completes; and last, what the end of the capture does."""
        decapsulator = Decapsulator(self._account)
        checked_at = 0.0
        for packets in batches:
            for time, link, data in packets:
                self._time = time = time or self._time
                if self._waiting and not 0 <= time - checked_at < REORDER_TIMEOUT / 4:
                    checked_at = time
                    self._advance(is_paused=False)
                if segment := decapsulator.unwrap(time, link, data):
                    self._add(segment)
            if not packets:
                self._advance(is_paused=True)
            yield self._take()
        decapsulator.finish()
        for flow in [*self._closed, *self._open]:
            self._end(flow)
        yield sorted(self._take(), key=lambda heard: heard.time or 0)

    def _take(self) -> list[Observed]:
        heard = self._heard.copy()
        self._heard.clear()  # in place, since each conversation appends to this list
        return heard

    def _advance(self, is_paused: bool) -> None:
        for tcp in self._waiting:
            if is_paused:
                tcp.pause()
            else:
                tcp.advance(self._time)
        self._waiting = {tcp: None for tcp in self._waiting if tcp.is_waiting}

    def _add(self, segment: Segment) -> None:
        route, sequence, acknowledged, flags, data, size, packets = segment
        flow, is_server = self._flows.get(route) or (None, False)
        is_usual = flags | PUSH == PUSH | ACK and size == len(data) > 0 and flow in self._open
        if is_usual and flow and flow.tcp and flow.tcp.add_in_turn(is_server, self._time, sequence, acknowledged, data):
            flow.packets += packets
            self._open.move_to_end(flow)
            return
        if flow and flow.tcp and flow.tcp.is_new_connection(is_server, self._time, sequence, flags, size):
            self._end(flow)
            is_known = not flags & SYN and flow.conversation.is_ours
            flow, is_server = self._begin(route, is_server, True) if is_known else self._recognise(segment)
        elif flow is None:
            flow, is_server = self._recognise(segment)
        if flow is None:
            self._pass_over(route, ELSEWHERE, packets)
            return
        flow.packets += packets
        if (tcp := flow.tcp) is None:
            if len(data) < size:
                flow.conversation.note_cut(is_server, len(data), size)
            else:
                flow.conversation.take(is_server, self._time, data)
        elif flow.conversation.is_ours is not False:
            tcp.add(is_server, self._time, sequence, acknowledged, flags, data, size)
            if tcp.is_waiting:
                self._waiting[tcp] = None
        if flow in self._open:
            self._open.move_to_end(flow)
            if flags & (FIN | RST) and tcp and (tcp.is_closed or flow.conversation.is_ours is False):
                self._closed[flow] = self._open.pop(flow)
                if len(self._closed) > MAX_CLOSED:
                    self._end(next(iter(self._closed)))

    def _recognise(self, segment: Segment) -> tuple[_Flow | None, bool]:
        """A new conversation, if this may be one of ours; and whether it is the server that sends."""
        route, _, _, flags, data, _, _ = segment
        is_from_port, is_to_port, is_udp = route[1] in self._ports, route[3] in self._ports, route[4]
        framing = self._protocol.framing_for("client", self._text)
        if (self._port and not (is_from_port or is_to_port)) or (framing.needs_datagrams and not is_udp):
            return None, False
        if flags & SYN:
            is_server = bool(flags & ACK)
            is_on_our_port = bool(self._port) or (is_from_port if is_server else is_to_port)
            return self._begin(route, is_server, is_on_our_port or None)
        if is_from_port != is_to_port:
            return self._begin(route, is_from_port, True)
        # The ports do not show who sends, so see whose messages the data holds. A server's port is usually the lower.
        wire = Wire(self._protocol, text=self._text)
        is_from_lower = route[1] < route[3]
        guesses = [wire.from_server, wire.from_client] if is_from_lower else [wire.from_client, wire.from_server]
        is_distinctive = not framing.needs_datagrams or bool(framing.envelope and framing.envelope.is_checked)
        if not (is_to_port or is_distinctive):  # too many foreign datagrams would fit
            return None, False
        for channel in guesses if is_udp or is_to_port else guesses[:1]:
            if _holds_only_messages(data, channel):
                return self._begin(route, channel is wire.from_server, True)
        return self._begin(route, False, True) if is_to_port and data else (None, False)

    def _begin(self, route: Route, is_server: bool, is_ours: bool | None) -> tuple[_Flow, bool]:
        if len(self._open) >= MAX_OPEN:
            self._end(next(iter(self._open)))
        protocol = self._protocol
        route = _reversed(route) if is_server else route
        is_text = self._text or (route[3] == protocol.text_port and protocol.text_framing is not None)
        label = f"{Address(*route[:2])} > {Address(*route[2:4])}"
        wire = Wire(protocol, text=is_text)
        conversation = Conversation(wire, label, self._heard, self._exchanges, is_ours, is_datagram=route[4])
        flow = _Flow(route, conversation, None if route[4] else Reassembly(conversation, self._time))
        self._flows[_reversed(route)] = flow, True
        self._flows[route] = flow, False
        self._open[flow] = None
        return flow, is_server

    def _end(self, flow: _Flow) -> None:
        conversation, passed = flow.conversation, self._account.passed
        for route in flow.route, _reversed(flow.route):
            self._flows.pop(route, None)
        del (self._open if flow in self._open else self._closed)[flow]
        if flow.tcp:
            flow.tcp.finish(self._time)
        if not conversation.is_ours:
            self._pass_over(flow.route, FOREIGN, flow.packets)
            return
        passed["inside frames whose start is not in the capture"] += conversation.skipped
        passed.update(conversation.passed)

    def _pass_over(self, route: Route, why: str, packets: int) -> None:
        self._account.passed[why] += packets
        self._account.note_ports("UDP" if route[4] else "TCP", route[1], route[3], count=packets)


def _reversed(route: Route) -> Route:
    return route[2], route[3], route[0], route[1], route[4]


def _holds_only_messages(data: bytes, channel: Channel[Any]) -> bool:
    decoder = channel.at(channel.phases.midstream).decoder(max_errors=1)
    items = decoder.feed(data)
    is_valid = all(isinstance(item, Message) and not isinstance(item, Unknown) for item in items)
    return bool(items) and is_valid and not (decoder.missing or decoder.skipped or decoder.backlog)
