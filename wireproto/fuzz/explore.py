"""Choose a case's steps, one at a time, from where its conversation stands."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from random import Random
from typing import Any

from msgspec.structs import replace

from ..errors import EncodeError
from ..protocol.states import CLOSED
from ..schema.message import Message, Unknown
from ..testing.inventor import Dice, Supplied
from ..testing.samples import invent_message
from .conversation import Conversation
from .judge import Arena
from .mischief import MISCHIEF, Victim
from .player import Player
from .steps import Connect, Leave, Send, Step

POOL = 48  # messages kept of each kind: inventing one takes longer than sending it
TWISTS = ("spoil", "misplace", "wander", "split", "join", "leave", "large", "crowd")


class Explorer:
    def __init__(self, arena: Arena, seed: int, supply: Supplied) -> None:
        self.arena, self.random, self.supply = arena, Random(seed), supply
        self.channel = arena.wire.from_client
        self.classes = [cls for cls in self.channel.messages if cls is not Unknown]
        self.reached: Counter[tuple[str, type[Any]]] = Counter()
        self._pools: defaultdict[Any, list[Any]] = defaultdict(list)
        self._may_join = self.channel.phases.is_plain and arena.wire.from_server.phases.is_plain
        """Whether replies can be read before the messages ahead of them have been judged."""
        self._dice = Dice(self.random)
        self._earlier: list[Any] = []
        for cls in self.classes:  # so that a field that cannot be invented is named at once
            self._message(cls)

    def steps(self, conversation: Conversation, calm: bool) -> Iterator[Step]:
        """A calm case is short and valid throughout. Each other case has its own few twists, at its own rate."""
        random, referee = self.random, conversation.referee
        twists = [] if calm else random.sample(TWISTS, random.choice([1, 1, 2, 3, 4, len(TWISTS)]))
        rate, self._earlier = random.choice([0.03, 0.1, 0.25, 0.5]), []
        needed = referee.players if referee else 1
        has_one_peer = self.arena.target.traits.is_permanent
        wanted = 1 if has_one_peer else needed + ("crowd" in twists) * random.randint(1, needed + 1)
        spoilers = random.sample(MISCHIEF, random.randint(1, 4))
        for _ in range(2 * needed + 1 if calm else random.choice([12, 40, 100])):
            present, twist = (
                conversation.present,
                random.choice(twists) if twists and random.random() < rate else None,
            )
            has_room = len(conversation.players) < wanted + 2 and len(present) < wanted
            is_first_seat = len(conversation.players) < needed
            if not conversation.is_decidable or not (present or is_first_seat):
                return
            if has_room and (not present or (not twist if is_first_seat else random.random() < 0.3)):
                yield Connect(len(conversation.players))
                continue
            player = random.choice(present)
            if twists and player.state == self.arena.protocol.table.start and random.random() < 0.25:
                twist = random.choice(twists)  # a connection is new only once, so that state needs more than its share
            if twist == "leave" or (player.as_server_reads.missing and random.random() < 0.6):
                yield self._leaving(player)
            elif twist == "spoil" and self.classes:
                yield Send(player.number, (self._spoiled(random.choice(spoilers), player),))
            elif twist == "misplace" and self.classes:
                yield Send(player.number, (self._encode(self._message(random.choice(self.classes)), player.state),))
            elif step := self._valid(conversation, player, twist):
                yield step

    def _valid(self, conversation: Conversation, player: Player, twist: str | None) -> Step | None:
        random, referee = self.random, conversation.referee
        is_guided = referee and twist not in ("wander", "large")
        if referee and is_guided and (move := referee.suggest(random, [p.number for p in conversation.present])):
            player, message = conversation.players[move[0]], move[1]
        elif cls := self._next_class(player.state):
            message = self._message(cls, large=twist == "large")
        else:
            return Leave(player.number) if random.random() < 0.3 else None
        parts = [self._encode(message, player.state)]
        state = self.arena.protocol.table.moves[player.state].get(type(message), CLOSED)
        for _ in range(random.randint(1, 3) if twist == "join" and state != CLOSED and self._may_join else 0):
            parts.append(self._encode(self._message(self._next_class(state) or type(message)), state))
        cuts: list[int] = []
        if twist == "split" and len(parts[0]) > 1 and not self._silence_ends_lines(player):
            size = len(parts[0])
            cuts = random.sample(range(1, size), min(size - 1, random.choice([1, 1, 2, 6])))
            cuts[0] = random.choice([cuts[0], size - 1, min(size - 1, random.randint(1, 4))])
        return Send(player.number, tuple(parts), tuple(sorted(set(cuts))))

    def _encode(self, message: Message, state: str) -> bytes:
        return self.channel.in_state(state).encode(message)

    def _silence_ends_lines(self, player: Player) -> bool:
        return bool(self.channel.framing.bare_ending) and not player.as_server_reads.position

    def _next_class(self, state: str) -> type[Message] | None:
        """A message that `state` allows and that does not end it, favouring the less tried."""
        moves, goodbye = self.arena.protocol.table.moves[state], type(self.arena.protocol.goodbye)
        options = [cls for cls in self.arena.demands.sendable[state] if moves[cls] != CLOSED and cls is not goodbye]
        if not options:
            return None
        first, second = self.random.choice(options), self.random.choice(options)
        return first if self.reached[state, first] <= self.reached[state, second] else second

    def _leaving(self, player: Player) -> Step:
        moves, goodbye = self.arena.protocol.table.moves[player.state], type(self.arena.protocol.goodbye)
        polite = [cls for cls in self.arena.demands.sendable[player.state] if moves[cls] == CLOSED or cls is goodbye]
        if polite and not player.as_server_reads.missing and self.random.random() < 0.4:
            return Send(player.number, (self._encode(self._message(self.random.choice(polite)), player.state),))
        return Leave(player.number, "reset" if self.random.random() < 0.5 else "half-close")

    def _message(self, cls: type[Message], large: bool = False) -> Any:
        self._dice.generous = large
        message = self._pooled((cls, large), lambda: invent_message(self.channel, cls, self._dice, self.supply))
        self._dice.generous = False
        earlier, self._earlier = self._earlier, [*self._earlier[-7:], message]
        if earlier and self.random.random() < 0.3:  # asking for the key just stored, say
            other = self.random.choice(earlier)
            if shared := [name for name in message.__struct_fields__ if name in other.__struct_fields__]:
                with suppress(EncodeError):
                    name = self.random.choice(shared)
                    echo = replace(message, **{name: other[name]})
                    self.channel.suiting(cls).encode(echo)
                    return echo
        return message

    def _spoiled(self, spoil: Any, player: Player) -> bytes:
        cls = (self.random.random() < 0.8 and self._next_class(player.state)) or self.random.choice(self.classes)
        data: bytes = self._pooled((spoil, cls), lambda: spoil(Victim(self.channel, self._message(cls), self.random)))
        return data

    def _pooled(self, kind: Any, make: Any) -> Any:
        pool, slot = self._pools[kind], self.random.randrange(POOL + 3)
        if slot >= len(pool):
            pool.append(make())
            if len(pool) > POOL:
                del pool[0]
            return pool[-1]
        return pool[slot]
