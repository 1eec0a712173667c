"""The fuzzer in memory."""

from itertools import count
from typing import Annotated

import pytest
from construct import GreedyBytes, Int8ub, PascalString
from wireproto_servers import battleship, hangman, tictactoe

from examples import modbus
from wireproto import SAME, Handler, Message, Protocol, Valid, Wire
from wireproto.fuzz import Referee
from wireproto.fuzz.campaign import Campaign
from wireproto.fuzz.memory_target import MemoryTarget
from wireproto.fuzz.steps import length
from wireproto.fuzz.targets import CannotFuzz
from wireproto.games.battleship import Battleship, Board, Cell
from wireproto.games.battleship.referee import SoloReferee
from wireproto.games.hangman.referee import HangmanReferee
from wireproto.games.tictactoe import Invalid
from wireproto.testing import assert_fixed, assert_no_findings

GAMES = [tictactoe.Player, battleship.SoloPlayer, battleship.Duelist, hangman.Player]


def fuzzed(handler, cases=300, **settings):
    run = Campaign(Wire(handler.protocol), MemoryTarget(handler, False), **{"seconds": 60, **settings})
    run.run(lambda: run.has_findings or run.cases >= cases)
    return run


@pytest.mark.parametrize("handler", [*GAMES, modbus.Device])
def test_our_servers_have_no_findings(handler):
    assert_no_findings(handler, cases=150)


@pytest.mark.parametrize("handler", GAMES)
def test_nor_have_they_by_the_declaration_alone(handler):
    run = fuzzed(handler, 150)
    assert not run.findings, str(run.findings[0])


@pytest.mark.parametrize("seed", range(12))
def test_a_run_of_a_few_cases_says_goodbye_too(seed):  # a slow link allows no more
    assert not fuzzed(hangman.Player, 4, seed=seed, referee=HangmanReferee).gaps


def test_the_same_seed_gives_the_same_cases():
    def cases(seed):
        return fuzzed(modbus.Device, 40, seed=seed).triage.history

    assert cases(1) == cases(1) != cases(2)


class Fragile(tictactoe.Player):
    def on_move(self, move):
        self.send(Invalid(8 // (8 - move.cell))) if self.match.turn is not self else super().on_move(move)


def test_an_exception_in_a_handler_is_a_short_finding(tmp_path):
    with pytest.raises(AssertionError, match=r"(?s)Hello\(\).*Move\(cell=8\).*Traceback.*ZeroDivisionError") as caught:
        assert_no_findings(Fragile)
    assert str(caught.value).count(" -> ") == 2
    fuzzed(Fragile).findings[0].save(tmp_path)
    assert_fixed(tmp_path, tictactoe.Player)
    with pytest.raises(AssertionError, match="still fails"):
        assert_fixed(tmp_path, Fragile)


class Forgetful(modbus.Device):
    def on_read(self, read):
        assert not any(self.shared.values)
        super().on_read(read)


def test_a_finding_holds_the_earlier_steps_that_it_needs():
    (finding,) = fuzzed(Forgetful).findings
    assert length(finding.steps) == 2
    assert Campaign(Wire(modbus.Modbus), MemoryTarget(Forgetful, False)).replay(finding)


class Login(Message, tag=1):
    password: Annotated[str, PascalString(Int8ub, "utf8")]


class Store(Message, tag=2):
    slot: Annotated[int, Int8ub, Valid(range(4))]
    data: Annotated[bytes, GreedyBytes]


class Answer(Message, tag=3):
    code: Annotated[int, Int8ub]


class Locker(Protocol[Login | Store, Answer]):
    states = {"new": {Login: "asked"}, "asked": {Answer: "in"}, "in": {Store | Answer: SAME}}
    replies = {Login | Store: Answer}
    refusals = {Answer: lambda answer: answer.code}


SECRET = "".join(map(chr, range(112, 120)))  # as a literal, it would be found here
SUPPLY = {"password": [SECRET]}


class Keeper(Handler[Locker]):
    def on_login(self, login):
        self.send(Answer(int(login.password != SECRET)))
        if login.password != SECRET:
            self.close()

    def on_store(self, store):
        if store.slot < 4:
            self.send(Answer(0))


def test_a_refused_login_makes_the_run_incomplete(monkeypatch):
    monkeypatch.delitem(globals(), "SUPPLY")
    monkeypatch.setattr("wireproto.fuzz.explore.words_of_declaration", lambda protocol: [])
    with pytest.raises(
        AssertionError, match=r"(?s)incomplete.*Login was refused all.*--supply Login\.password=.*Store"
    ):
        assert_no_findings(Keeper, cases=5)
    with pytest.raises(CannotFuzz, match="did you mean password"):
        assert_no_findings(Keeper, supply={"pasword": ["x"]})


def test_only_valid_values_must_be_answered():
    assert_no_findings(Keeper, supply=SUPPLY, cases=100)


def test_a_crash_that_never_happens_again_is_a_finding_all_the_same():
    class Once(Keeper):
        def on_store(self, store):
            assert next(calls) != 50
            super().on_store(store)

    calls = count()
    (finding,) = fuzzed(Once, supply=SUPPLY).findings
    assert (finding.replayed, "assert next(calls)" in finding.output) == (False, True)


def test_coverage_leads_through_one_comparison_after_another():
    class Deep(Keeper):
        def on_store(self, store):
            super().on_store(store)
            if store.data[:1] == b"\x17":  # noqa: SIM102
                if store.data[1:2] == b"\x2b":
                    assert store.data[2:3] != b"\x3d"

    (finding,) = fuzzed(Deep, 20_000, supply=SUPPLY).findings
    assert r"data=b'\x17+='" in str(finding)


def test_an_accepted_finding_does_not_hide_a_new_one(tmp_path):
    class Once(Keeper):
        def on_store(self, store):
            assert store.slot != 2
            super().on_store(store)

    class Twice(Once):
        def on_store(self, store):
            assert store.slot != 3
            super().on_store(store)

    fuzzed(Once, supply=SUPPLY).findings[0].save(tmp_path)
    assert_no_findings(Once, supply=SUPPLY, accept=tmp_path, cases=30)
    with pytest.raises(AssertionError, match="slot != 3"):
        assert_no_findings(Twice, supply=SUPPLY, accept=tmp_path)


def test_a_referee_shows_the_value_that_differs():
    class Blotting(battleship.SoloPlayer):
        def send(self, message):
            if isinstance(message, Board):
                message = Board((*message.cells[:-1], (*message.cells[-1][:-1], Cell.SHIP)))
            super().send(message)

    (finding,) = fuzzed(Blotting, referee=SoloReferee).findings
    assert finding.happened == "got Board whose cells[14][14] is SHIP, not UNKNOWN"


def test_a_referee_with_no_rules_demands_nothing():
    class Hints(Referee[Battleship]):
        supply = {"letter": ["A"]}

    assert (Hints.has_rules(), SoloReferee.has_rules()) == (False, True)
