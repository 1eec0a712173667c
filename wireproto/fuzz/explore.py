"""Choose a case's steps, one at a time, from where its conversation stands."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import cycle
from math import isqrt
from random import Random
from typing import Any

from msgspec.structs import replace

from ..errors import DecodeError, EncodeError
from ..protocol.states import CLOSED
from ..schema.message import Message, Unknown
from ..testing.inventor import Supplied
from .composer import POOL, Composer, Draft
from .conversation import Conversation, RunContext
from .corpus import Corpus
from .mutations import MUTATIONS, MutationInput
from .peer import Peer, Sent
from .recipes import Recipe, Seen, Source, Transcript
from .referee import Referee
from .steps import Case, Connect, Leave, Part, Send, Step
from .tally import Tally
from .words import words_of_declaration

TACTICS = (
    "mutate",  # send a malformed or invalid message
    "misplace",  # send a message of any class, whatever the state
    "unguided",  # ignore the referee's suggestion
    "split",  # send one message in several writes
    "join",  # send several messages in one write
    "leave",
    "large",  # fill fields to their limits
    "crowd",  # connect more clients than a game needs
    "stall",  # send only the start of a frame
)
# How many requests each long connection sends, in turn.
LONG_RUNS = (1200, 4400, 11_000, *[4400] * 6, 17_000, *[4400] * 6, 11_000, 66_000)
BURST = 20  # requests in one write, on a long connection


class Explorer:
    """Starts each case, and holds what is learnt from one to the next."""

    def __init__(self, context: RunContext, seed: int, supply: Supplied, skip: Collection[type[Message]]) -> None:
        self.context, self.random, self.tally, self.corpus = context, Random(seed), Tally(), Corpus()
        self.composer = Composer(context.requirements, context.wire.from_client, self.random, supply)
        self.classes = [cls for cls in context.wire.from_client.messages if cls is not Unknown and cls not in skip]
        self.sendable = {
            state: [cls for cls in classes if cls not in skip]
            for state, classes in context.requirements.sendable.items()
        }
        self.moves = {
            state: [cls for cls in classes if not context.requirements.is_goodbye(cls, state)]
            for state, classes in self.sendable.items()
        }
        self.may_join = context.wire.from_client.phases.is_stateless and context.wire.from_server.phases.is_stateless
        """Whether replies can be read before the messages ahead of them have been checked."""
        self.most_at_once = 1 if context.target.traits.is_permanent else 8
        self.most_in_all = 100
        self.suspect_refusals: list[Case] = []
        """Cases in which a message may have been refused only because of how it was split or joined."""
        self.mutated: defaultdict[Any, list[Part]] = defaultdict(list)
        self._long_runs, self._long_messages = cycle(LONG_RUNS), 0
        self._counted = Counter[type[Any]](), Counter[type[Any]]()
        self._best_shares: dict[type[Any], float] = {}
        table = context.protocol.table
        self._repeatable = [
            cls
            for cls in self.classes
            if any(
                cls in self.moves[state] and table.moves[state][cls] != CLOSED
                for state in table.rows
                if state != table.start or table.moves[state].get(cls) == state
            )
        ] or self.classes
        self._long_classes: list[type[Message]] = []
        self.composer.variations.add(words_of_declaration(context.protocol))
        self.composer.seed(message for message in context.protocol.example if type(message) in self.classes)
        for cls in self.classes:  # so that a field that cannot be invented is named at once
            self.composer.invent(cls)

    def steps(self, conversation: Conversation, is_baseline: bool) -> Iterator[Step]:
        walk, roll, referee = _Walk(self, conversation), self.random.random(), self.context.config.referee
        if is_baseline:
            steps = walk.baseline()
        elif self.corpus.inherited and roll < 0.5:
            steps = walk.retracing(self.corpus.inherited.pop(), goes_on=False)
        elif self.corpus.cases and roll > (0.95 if referee else 0.75):
            steps = walk.retracing(self.corpus.pick(self.random), goes_on=True)
        elif referee is None and roll < 0.08 and self.most_at_once > 1 and self.may_join:
            steps = walk.together()
        elif (referee is None or referee.suggest is Referee.suggest) and (long_run := self._long_run()):
            steps = walk.long(*long_run)
        else:
            steps = walk.exploratory(is_early=self.tally.messages < 400)
        try:
            for step in steps:
                yield step
                if not isinstance(step, Send) or step.waits:
                    walk.learn(step)
        finally:
            self._long_messages += walk.repeated

    def is_saturated(self) -> bool:
        """Whether a request that used to be accepted now hardly is, as when the server's store is full."""
        accepted, refused = self.tally.accepted - self._counted[0], self.tally.refused - self._counted[1]
        self._counted = self.tally.accepted.copy(), self.tally.refused.copy()
        is_saturated = False
        for cls in (cls for cls in self.classes if accepted[cls] + refused[cls] >= 30):
            share = accepted[cls] / (accepted[cls] + refused[cls])
            self._best_shares[cls] = max(share, self._best_shares.get(cls, 0))
            is_saturated |= share < self._best_shares[cls] / 4
        return is_saturated

    def _long_run(self) -> tuple[type[Message], int] | None:
        """The class and the number of requests for a long connection, or None if those have had their share."""
        if self.tally.messages < 1000 + 1.45 * self._long_messages or self.random.random() < 0.8:
            return None
        self._long_classes = self._long_classes or [cls for cls in self._repeatable if self.composer.accepted[cls]]
        self._long_messages += 100  # even if it fails to get going
        return (self._long_classes.pop(), next(self._long_runs)) if self._long_classes else None


class _Walk:
    """One case."""

    def __init__(self, explorer: Explorer, conversation: Conversation) -> None:
        self._explorer, self._conversation, self._oracle = explorer, conversation, conversation.oracle
        self._context, self._composer, self._random = explorer.context, explorer.composer, explorer.random
        self._transcript = Transcript()
        self._drafts: dict[int, Draft] = {}
        self._earlier: dict[int, tuple[type[Any], ...]] = {}
        self._favourites = self._random.sample(explorer.classes, min(len(explorer.classes), 3))
        self._variation_rate = self._random.choice((0.15, 0.4, 0.7))
        self._needed = referee.players if (referee := self._context.config.referee) else 1
        self.repeated = 0
        self._has_stalled = False
        self._accepted: Draft | None = None
        """What the last step sent, if it was accepted."""

    # Kinds of case

    def baseline(self) -> Iterator[Step]:
        """A short case that is valid throughout, which may become the health check."""
        self._variation_rate = 0
        return self._random_walk(2 * self._needed + (1 if self._context.config.referee else 3), (), 0)

    def exploratory(self, is_early: bool) -> Iterator[Step]:
        """The usual case: a random walk that uses a few of the tactics, at a random rate."""
        random = self._random
        tactics = random.sample(TACTICS, random.choice([1, 1, 2, 3, 4, len(TACTICS)]))
        if random.random() < 0.15:  # most bad messages are only refused, so it takes many
            return self._random_walk(40, ["mutate"], 0.7)
        if self._context.config.referee:
            return self._random_walk(random.choice([12, 40, 100]), tactics, random.choice([0.03, 0.1, 0.25, 0.5]))
        if is_early or random.random() < 0.5:  # much goes wrong only as a connection begins or ends
            return self._random_walk(random.randint(3, 10), tactics, random.choice([0.2, 0.5]))
        return self._random_walk(random.choice([12, 25, 60]), tactics, random.choice([0, 0, 0.03, 0.1]))

    def retracing(self, case: Case, goes_on: bool) -> Iterator[Step]:
        """Repeat a case from the corpus. With `goes_on`, vary some of its messages, and then walk further."""
        labels: dict[int, int] = defaultdict(self._composer.labels.__next__)
        for index, step in enumerate(case):
            if not self._oracle.is_decidable:
                return
            if isinstance(step, Connect):
                connect = replace(step, label=labels[step.label or -index - 1])
                if self._has_room():
                    yield connect
            elif isinstance(step, Send) and (peer := self._oracle.peers.get(step.player)) and peer.is_present:
                is_varied = goes_on and self._random.random() < (0.5 if step is case[-1] else 0.1)
                yield replace(step, parts=tuple(self._retraced(part, peer, labels, is_varied) for part in step.parts))
            else:
                yield step
        if goes_on:
            yield from self._random_walk(self._random.choice([4, 12, 30]), self._random.sample(TACTICS, 2), 0.05)

    def together(self) -> Iterator[Step]:
        """Several clients send at the same moment, often the same thing."""
        random, oracle, moves = self._random, self._oracle, self._explorer.moves
        self._variation_rate = 0.05
        for _ in range(random.randint(2, min(4, self._explorer.most_at_once))):
            connect = self._connect()
            if self._has_room():
                yield connect
        for _ in range(random.choice([4, 8])):
            if not (oracle.is_decidable and (peers := [peer for peer in oracle.present if moves[peer.state]])):
                return
            shared = self._composer.recipe_for(random.choice(moves[peers[0].state]), is_proven=True)
            recipes = {}
            for peer in (peer for peer in peers if moves[peer.state]):
                is_alike = type(shared.message) in moves[peer.state] and random.random() < 0.7
                recipes[peer] = (
                    shared if is_alike else self._composer.recipe_for(random.choice(moves[peer.state]), True)
                )
                yield from self._preparing(recipes[peer], peer)
            sends, names = [], dict[Any, Recipe]()
            for peer in (peer for peer in recipes if peer.is_present):
                draft = self._draft(names.get(recipes[peer], recipes[peer]), peer, 0)
                kept = {path: source for path, source in draft.recipe.sources.items() if source.is_reply}
                names.setdefault(recipes[peer], Recipe(draft.recipe.message, kept))  # the others use the same name
                sends.append(Send(peer.number, (draft.part,), waits=False))
            yield from (replace(send, waits=send is sends[-1]) for send in sends)

    def long(self, cls: type[Message], count: int) -> Iterator[Step]:
        """One connection, with thousands of requests: of `cls` alone, or now and then of a few classes."""
        oracle, explorer = self._oracle, self._explorer
        self._variation_rate = 0
        self._favourites = [cls, *self._favourites[:2]]
        yield from self._random_walk(4, (), 0)
        peer, before = next(iter(oracle.present), None), explorer.tally.messages
        try:
            for _ in range(6):  # until one is accepted twice in a row
                if not (peer and peer.is_present and oracle.is_decidable and (options := explorer.moves[peer.state])):
                    return
                kind = cls if cls in options else self._random.choice(options)
                recipes = [self._composer.recipe_for(kind, is_proven=True) for _ in range(4)]
                recipe = min(recipes, key=lambda recipe: len(repr(recipe.message)))
                yield from self._preparing(recipe, peer)
                part = self._draft(recipe, peer, 0)
                yield from [Send(peer.number, (part.part,))] * 2
                if peer.last_sent and not peer.last_sent.is_refused:
                    break
            if peer and peer.is_present:
                size = BURST if explorer.may_join and self._context.target.traits.is_reliable else 1
                yield Send(peer.number, self._composer.copies(part, size, peer.state), times=count // size)
                yield from self._random_walk(8 if self._random.random() < 0.9 else 1200, (), 0)
        finally:
            self.repeated = explorer.tally.messages - before

    def _probing(self, draft: Draft, peer: Peer) -> Iterator[Step]:
        """Vary a message that has just been accepted, since all else about it is known to be right."""
        cls, refusals = type(draft.recipe.message), 0
        for _ in range(min(12, 2 * len(draft.recipe.fields))):
            if refusals > 3 or not self._oracle.is_decidable or cls not in self._explorer.moves[peer.state]:
                return
            if varied := self._composer.again(draft, self._transcript, peer.state):
                self._drafts[varied.part.label] = varied
                yield Send(peer.number, (varied.part,))
                refusals = 0 if self._accepted else refusals + 1

    def _probing_limits(self, draft: Draft, peer: Peer) -> Iterator[Step]:
        """Bisect for the most that the server accepts in each field. Keep each, since an overflow may need them all."""
        cls, fields = type(draft.recipe.message), self._composer.resizable_fields(draft)
        for path, accepted, most in self._random.sample(fields, min(len(fields), 3)):
            refused, size = most + 1, most
            while accepted + 1 < refused and self._oracle.is_decidable and cls in self._explorer.moves[peer.state]:
                if larger := self._composer.resized(draft, path, size, peer.state):
                    self._drafts[larger.part.label] = larger
                    yield Send(peer.number, (larger.part,))
                if not (larger and self._accepted):
                    refused = size
                elif size == most:  # it has no limit of its own
                    break
                else:
                    draft, accepted = larger, size
                size = (accepted + refused) // 2 if refused < 4 * accepted + 8 else isqrt(max(1, accepted) * refused)

    def _preparing(self, recipe: Recipe, peer: Peer, depth: int = 3) -> Iterator[Step]:
        """The requests that give the values which `recipe` needs."""
        for _ in range(3 if depth else 0):
            if not (peer.is_present and (producer := self._producer_for(recipe, peer, peer.state))):
                return
            yield from self._preparing(earlier := self._composer.recipe_for(producer, is_proven=True), peer, depth - 1)
            yield Send(peer.number, (self._draft(earlier, peer, 0).part,))

    def _random_walk(self, count: int, tactics: Collection[str], rate: float) -> Iterator[Step]:
        """Take about `count` random steps, of which a share `rate` use one of `tactics`."""
        random, oracle, needed, tactics = self._random, self._oracle, self._needed, list(tactics)
        extra = random.randint(1, needed + 1)
        wanted = min(self._explorer.most_at_once, needed + extra if "crowd" in tactics else needed)
        mutations = random.sample(MUTATIONS, random.randint(1, 4))
        start = self._context.protocol.table.start
        last_tactic = None
        for _ in range(count):
            present = oracle.present
            tactic = random.choice(tactics) if rate and random.random() < rate else None
            needs_players = len(oracle.peers) < needed
            may_return = bool(rate) and not oracle.referee and len(oracle.peers) < 3
            if not oracle.is_decidable or not (present or needs_players or may_return):
                return
            has_room = len(present) < wanted and len(oracle.peers) < wanted + 2 and self._has_room()
            if has_room and (not present or (not tactic if needs_players else random.random() < 0.3)):
                yield self._connect()
                continue
            if not present:
                return
            peer = random.choice(present) if len(present) > 1 else present[0]
            if rate and peer.state == start and random.random() < max(rate / 2, 0.25 if oracle.referee else 0):
                tactic = random.choice(
                    tactics
                )  # a connection is new only once, so that state needs more than its share
            if last_tactic == "mutate" and random.random() < 0.3:  # a refused message may have moved the state on
                tactic = "misplace"
            last_tactic = tactic
            if (
                peer.is_in_frame
                and not oracle.referee
                and len(present) == 1
                and self._has_room()
                and random.randrange(2)
            ):
                yield self._connect()  # another talks meanwhile
            elif tactic == "stall" and not peer.is_in_frame and self._explorer.moves[peer.state]:
                data = self._draft(self._recipe(peer), peer, 0).part.data
                yield Send(peer.number, (Part(data[: random.randint(1, max(1, min(len(data) - 1, 12)))]),))
            elif peer.is_in_frame and len(present) > 1 and not oracle.referee and random.random() < 0.7:
                yield from filter(None, [self._valid(random.choice([p for p in present if p is not peer]), None)])
            elif tactic == "leave" or (peer.is_in_frame and random.random() < 0.6):
                yield self._leaving(peer)
            elif tactic in ("mutate", "misplace") and self._explorer.classes:
                yield Send(peer.number, (self._bad(peer, random.choice(mutations) if tactic == "mutate" else None),))
            elif step := self._valid(peer, tactic):
                yield step
                if self._accepted and not oracle.referee and random.random() < self._variation_rate / 3:
                    probe = self._probing_limits if random.random() < 0.1 else self._probing
                    yield from probe(self._accepted, peer)
        if tactics and oracle.present and oracle.is_decidable:
            peer, reached = random.choice(oracle.present), self._explorer.tally.reached
            if untried := [cls for cls in self._goodbyes(peer) if not reached[peer.state, cls]]:
                yield self._saying(random.choice(untried), peer)
            elif random.random() < 0.3:
                yield self._leaving(peer)

    # Steps

    def _has_room(self) -> bool:
        explorer, oracle = self._explorer, self._oracle
        return len(oracle.present) < explorer.most_at_once and len(oracle.peers) < explorer.most_in_all

    def _connect(self) -> Connect:
        return Connect(max(self._oracle.peers, default=-1) + 1, next(self._composer.labels))

    def _valid(self, peer: Peer, tactic: str | None) -> Step | None:
        random, oracle, explorer = self._random, self._oracle, self._explorer
        guide = None if tactic in ("unguided", "large") else oracle.referee
        if guide and (move := guide.suggest(random, [p.number for p in oracle.present])):
            peer, message = oracle.peers[move[0]], move[1]
            parts = [Part(self._context.wire.from_client.in_state(peer.state).encode(message))]
        elif explorer.moves[peer.state]:
            lead = self._composer.next_lead(explorer.moves[peer.state]) if self._variation_rate else None
            recipe = lead or self._recipe(peer, tactic == "split" or not self._variation_rate, tactic == "large")
            message, parts = recipe.message, [self._draft(recipe, peer, 0 if tactic or lead else None).part]
        else:
            return self._leaving(peer) if random.random() < 0.3 else None
        if tactic == "join" and explorer.may_join:
            state = self._context.protocol.table.moves[peer.state].get(type(message), CLOSED)
            for _ in range(random.randint(1, 3) if state != CLOSED else 0):
                recipe = (
                    self._recipe(peer, state=state)
                    if explorer.moves[state]
                    else self._composer.recipe_for(type(message))
                )
                parts.append(self._draft(recipe, peer, 0).part)
        size, cuts = len(parts[0].data), list[int]()
        silence_ends_it = self._context.wire.from_client.framing.bare_ending and not peer.server.decoder.position
        if tactic == "split" and size > 1 and not silence_ends_it:
            cuts = random.sample(range(1, size), min(size - 1, random.choice([1, 1, 2, 6])))
            cuts[0] = random.choice([cuts[0], size - 1, min(size - 1, random.randint(1, 8))])
        return Send(peer.number, tuple(parts), tuple(sorted(set(cuts))))

    def _recipe(self, peer: Peer, is_proven: bool = False, is_large: bool = False, state: str = "") -> Recipe:
        """A recipe that the state allows, favouring untried classes. If it lacks a value, one that gets that value."""
        state = state or peer.state
        random, options, reached = self._random, self._explorer.moves[state], self._explorer.tally.reached
        cls, other = random.choice(options), random.choice(options)
        if other in self._favourites or (cls not in self._favourites and not reached[state, other]):
            cls = other
        recipe = self._composer.recipe_for(cls, is_proven, is_large)
        for _ in range(3 if recipe.sources else 0):
            if (producer := self._producer_for(recipe, peer, state)) is None or random.random() < 0.1:
                break
            recipe = self._composer.recipe_for(producer, is_proven=True)
        return recipe

    def _producer_for(self, recipe: Recipe, peer: Peer, state: str) -> type[Message] | None:
        """A request that would give a value which `recipe` needs, and this case has not had."""
        for source in recipe.sources.values():
            if not self._transcript.has(source, peer.number):
                producers = self._composer.catalogue.producers[source.cls] if source.is_reply else [source.cls]
                allowed = self._explorer.moves[state]
                if options := [cls for cls in allowed if cls in producers and cls is not type(recipe.message)]:
                    return self._random.choice(options)
        return None

    def _draft(self, recipe: Recipe, peer: Peer, changes: int | None) -> Draft:
        if changes is None:
            is_gate = self._context.protocol.table.moves[peer.state].get(type(recipe.message)) != peer.state
            roll = self._random.random() / (self._variation_rate * (0.5 if is_gate else 1) or 1e-9)
            changes = 0 if roll > 1 else 1 if roll > 0.25 else 2 if roll > 0.05 else 3
        draft = self._composer.compose(recipe, self._transcript, peer.number, peer.state, changes)
        self._drafts[draft.part.label] = draft
        return draft

    def _retraced(self, part: Part, peer: Peer, labels: dict[int, int], is_varied: bool) -> Part:
        carried = tuple(replace(each, label=labels[each.label]) for each in part.carried)
        part = replace(part, label=labels[part.label] if part.label else next(self._composer.labels), carried=carried)
        with suppress(DecodeError):
            message = self._context.wire.from_client.in_state(peer.state).decode(part.data)
            classes = {cls.__name__: cls for cls in self._context.wire.from_server.messages}
            recipe = Recipe(
                message, {each.field: Source(True, classes.get(each.reply), each.source) for each in carried}
            )
            if type(message) not in self._explorer.classes:
                return replace(part, data=b"", carried=())
            if is_varied and type(message) in self._explorer.moves[peer.state]:
                draft = self._draft(recipe, peer, 1)
                part, recipe = replace(draft.part, label=part.label), draft.recipe
            self._drafts[part.label] = Draft(part, recipe)
        return part

    def _leaving(self, peer: Peer) -> Step:
        if (goodbyes := self._goodbyes(peer)) and self._random.random() < 0.4:
            return self._saying(self._random.choice(goodbyes), peer)
        return Leave(peer.number, "reset" if self._random.random() < 0.5 else "half-close")

    def _goodbyes(self, peer: Peer) -> list[type[Message]]:
        sendable, moves = self._explorer.sendable[peer.state], self._explorer.moves[peer.state]
        return [] if peer.is_in_frame else [cls for cls in sendable if cls not in moves]

    def _saying(self, cls: type[Message], peer: Peer) -> Send:
        return Send(peer.number, (self._draft(self._composer.recipe_for(cls), peer, 0).part,))

    def _bad(self, peer: Peer, mutation: Any) -> Part:
        """A message damaged by `mutation`, or with an invalid value. With no `mutation`, a valid one of any class."""
        random, explorer, channel = self._random, self._explorer, self._context.wire.from_client
        is_allowed = mutation and explorer.moves[peer.state] and random.random() < 0.8
        cls = random.choice(explorer.moves[peer.state] if is_allowed else explorer.classes)
        if is_allowed and random.random() < 0.2 and (part := self._composer.invalid(cls, peer.state)):
            return part
        recipe = self._composer.recipe_for(cls, is_proven=not self._oracle.referee)
        pool, slot = explorer.mutated[mutation, cls], random.randrange(POOL + 3)
        if mutation and slot < len(pool) and not any(source.is_reply for source in recipe.sources.values()):
            return pool[slot]
        part = self._draft(recipe, peer, 0).part
        if mutation:
            with suppress(DecodeError, EncodeError):
                data = mutation(MutationInput(channel, channel.for_message(cls).decode(part.data), random))
                part = Part(data, 0, part.carried, part.data if part.carried else b"")
                if not part.carried:
                    pool[:] = [*pool[1 - POOL :], part]
        return part

    # Feedback

    def learn(self, step: Step) -> None:
        oracle, explorer = self._oracle, self._explorer
        constants = self._context.target.new_code()
        is_new = constants is not None
        is_long = isinstance(step, Send) and step.times > 1
        self._accepted = None
        for sent in oracle.sent:
            explorer.tally.add(sent)
            is_new |= not is_long and self._learn_from(sent, constants)
        for label, player, reply in oracle.heard[-BURST:]:
            self._transcript.add(True, Seen(reply, player, label))
            self._composer.note(reply, is_reply=True)
        if isinstance(step, Send) and not is_long and not oracle.referee:
            self._note_suspect_refusal(step)
        oracle.sent.clear()
        oracle.heard.clear()
        if is_new and not self.repeated and oracle.is_decidable and not is_long:
            explorer.corpus.add([step for step in self._conversation.steps if not getattr(step, "times", 1) > 1])

    def _learn_from(self, sent: Sent, constants: list[Any] | None) -> bool:
        corpus, catalogue, cls = self._explorer.corpus, self._composer.catalogue, type(sent.message)
        is_novel, earlier = corpus.is_new_outcome(sent) or constants is not None, self._earlier.get(sent.player, ())
        if draft := self._drafts.pop(sent.part.label, None):
            self._composer.keep(draft, not sent.is_refused, is_novel)
            self._composer.follow(draft.recipe, constants or [])
        if not sent.is_refused:
            self._accepted = draft
            self._earlier[sent.player] = (*earlier[-1:], cls)
            self._transcript.add(False, Seen(sent.message, sent.player, sent.part.label))
            self._composer.note(sent.message, is_reply=False)
            catalogue.producers[type(sent.reply)][cls] = None
        return corpus.is_new_order(earlier, sent) or is_novel

    def _note_suspect_refusal(self, step: Send) -> None:
        """Note a refusal of a message that was split, or joined, or sent while another client was in mid-frame."""
        oracle = self._oracle
        self._has_stalled |= any(peer.is_in_frame for peer in oracle.peers.values())
        if not (step.cuts or len(step.parts) > 1 or self._has_stalled) or len(self._explorer.suspect_refusals) > 2:
            return
        for sent in oracle.sent:
            if (
                sent.is_refused
                and not oracle.peers[sent.player].is_tainted
                and self._composer.accepted[type(sent.message)]
            ):
                parts = tuple(replace(p, needs="success") if p.label == sent.part.label else p for p in step.parts)
                self._explorer.suspect_refusals.append([*self._conversation.steps[:-1], replace(step, parts=parts)])
                return
