"""What the fuzzer says when it plays the server: what the protocol's handler would, or else invented replies."""

from contextlib import suppress
from random import Random
from typing import Any

from msgspec.structs import replace

from ..errors import WireError
from ..protocol.wire import Wire
from ..schema.message import Message, Unknown
from ..testing.inventor import RandomSource, Supplied
from ..testing.samples import invent_message
from .conversation import Conversation, RunContext
from .memory_target import MemoryTarget
from .oracle import OracleConfig
from .referee import Referee
from .requirements import Requirements
from .steps import Connect, Leave, Part, Send, Step
from .timing import Timing, WaitMode
from .violations import Violation

TRIES = 20  # at inventing a message that is not a refusal


class MockServer:
    """Chooses the server's messages. Methods return those for connection `number`, in `state`; None is a close."""

    def greet(self, number: int, state: str) -> list[Any]:
        raise NotImplementedError

    def answer(self, number: int, message: Message, state: str) -> list[Any]:
        raise NotImplementedError

    def prompt(self, number: int, state: str) -> list[Any]:
        """What to send unasked, when the client is silent."""
        raise NotImplementedError

    def push(self, state: str) -> list[Any]:
        """Something that may come at any time."""
        return []

    def disconnected(self, number: int) -> None:
        pass

    def close(self) -> None:
        pass


class HandlerMock(MockServer):
    """Runs the protocol's own handler in memory. The referee's suggestions play any opponents."""

    def __init__(
        self, wire: Wire[Any, Any], target: MemoryTarget, referee: type[Referee[Any]] | None, seed: int
    ) -> None:
        self._wire, self._target, self._random = wire, target, Random(seed)
        target.start()
        self._conversation = Conversation(
            RunContext(OracleConfig(wire, referee, target.traits), target, Timing(1)), WaitMode.FULL
        )
        self._opponents = [-seat for seat in range(1, referee.players if referee else 1)]
        self._told: dict[int, int] = {}

    def greet(self, number: int, state: str) -> list[Any]:
        for player in (number, *self._opponents):
            self._take(Connect(player))
        return self._new_messages(number)

    def answer(self, number: int, message: Message, state: str) -> list[Any]:
        self._send(number, message)
        return self._new_messages(number)

    def prompt(self, number: int, state: str) -> list[Any]:
        oracle = self._conversation.oracle
        for _ in range(TRIES):
            present = [peer.number for peer in oracle.present if peer.number in self._opponents]
            if (news := self._new_messages(number)) or not (oracle.referee and present):
                return news
            if move := oracle.referee.suggest(self._random, present):
                self._send(*move)
        return []

    def disconnected(self, number: int) -> None:
        self._take(Leave(number))

    def close(self) -> None:
        self._target.stop()

    def _send(self, number: int, message: Message) -> None:
        self._take(Send(number, (Part(self._wire.from_client.for_message(type(message)).encode(message)),)))

    def _take(self, step: Step) -> None:
        try:
            for deadline in self._conversation.take(step):
                self._target.poll(self._conversation.links.values(), deadline - self._target.now())
        except Violation:  # it is not the server that is being tested
            self._conversation.oracle.abstain()

    def _new_messages(self, number: int) -> list[Any]:
        oracle = self._conversation.oracle
        start, self._told[number] = self._told.get(number, 0), len(oracle.events)
        events = [event for player, event in oracle.events[start:] if player == number]
        return [event for event in events if event is None or isinstance(event, Message)]


class InventingMock(MockServer):
    """Invents replies that are valid by the declaration, repeating the client's values where field names match."""

    def __init__(self, wire: Wire[Any, Any], supply: Supplied, seed: int) -> None:
        self._channel, self._protocol, self._requirements = wire.from_server, wire.protocol, Requirements(wire.protocol)
        self._supply, self._random, self._is_plainest = supply, Random(seed), seed % 3 == 0
        self._dice = RandomSource(self._random)
        self._dice.prefers_large = seed % 3 == 2
        self._said: dict[str, Any] = {}

    def greet(self, number: int, state: str) -> list[Any]:
        return self.prompt(number, state)

    def answer(self, number: int, message: Message, state: str) -> list[Any]:
        self._said |= {name: message[name] for name in message.__struct_fields__}
        answer, exchange = self._requirements.answer_to(type(message), state), self._protocol.exchanges[type(message)]
        replies: list[Any] = []
        while answer and not (replies and exchange.ends_with(replies[-1])) and len(replies) < TRIES:
            options = answer.types if len(replies) < 3 or not exchange.parts else exchange.parts.last or answer.types
            if (reply := self._invent(options, state, answer.repeated)) is None:
                break
            replies.append(reply)
            state = self._protocol.table.moves[state][type(reply)]
        return replies

    def prompt(self, number: int, state: str) -> list[Any]:
        return list(filter(None, [self._invent(self._requirements.servers_turn.get(state, ()), state)]))

    def push(self, state: str) -> list[Any]:
        listed = {cls for exchange in self._protocol.exchanges.values() for cls in exchange.listed}
        row = self._protocol.table.moves[state] if listed else {}
        options = [cls for cls in self._channel.messages if row.get(cls) == state and cls not in listed]
        return list(filter(None, [self._invent(options, state)]))

    def refusal(self, message: Message, state: str) -> list[Any]:
        answer = self._requirements.answer_to(type(message), state)
        for cls in (cls for cls in self._protocol.error_types if cls in self._protocol.table.moves[state]):
            return [self._echoing(self._new(cls), answer.repeated if answer else ())]
        return []

    def _invent(self, classes: Any, state: str, repeated: tuple[str, ...] = ()) -> Any:
        allowed = [cls for cls in classes if cls in self._protocol.table.moves[state] and cls is not Unknown]
        options = [cls for cls in allowed if cls not in self._protocol.error_types]
        for attempt in range(TRIES if options else 0):
            message = self._new(
                options[0] if self._is_plainest and attempt < TRIES / 2 else self._random.choice(options)
            )
            names = [name for name in self._said if not any(key.rpartition(".")[2] == name for key in self._supply)]
            message = self._echoing(self._echoing(message, names if not self._dice.prefers_large else ()), repeated)
            if not self._requirements.protocol.is_refusal(message):
                return message
        return None

    def _new(self, cls: type[Message]) -> Any:
        is_generous = self._dice.prefers_large
        message = invent_message(self._channel, cls, self._dice, self._supply)
        self._dice.prefers_large = is_generous
        return message

    def _echoing(self, message: Any, names: Any) -> Any:
        for name in names:
            if name in message.__struct_fields__ and name in self._said and name not in message.__layout__.derived:
                with suppress(WireError):
                    channel = self._channel.for_message(type(message))
                    message = channel.decode(channel.encode(replace(message, **{name: self._said[name]})))
        return message
