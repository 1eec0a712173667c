"""Whatever a server sends, a client's decoder and view survive it, and no control character is shown."""

from random import Random

import pytest

from wireproto import Unknown
from wireproto.fuzz.mutations import MUTATIONS, MutationInput
from wireproto.protocol.wire import channel
from wireproto.registry import find
from wireproto.terminal import View
from wireproto.terminal.view import interpret, new_view, take_in
from wireproto.testing.inventor import RandomSource
from wireproto.testing.samples import invent_message


def hostile_session(game, seed):
    found, random = find(game), Random(seed)
    sender = channel(found.protocol, "server", random.choice(found.protocol.wires()))
    classes, decoder = [cls for cls in sender.messages if cls is not Unknown], sender.decoder()
    view = new_view(found.companion(View, "views"), {}, "a", 5)
    for _ in range(30):
        message = invent_message(sender, random.choice(classes), RandomSource(random))
        is_spoiled = random.random() < 0.3
        data = (
            random.choice(MUTATIONS)(MutationInput(sender, message, random)) if is_spoiled else sender.encode(message)
        )
        cut = random.randint(0, len(data))
        for item in decoder.feed(data[:cut]) + decoder.feed(data[cut:]):
            take_in(view, item)
        if typed := interpret(view, random.choice(["4", "b2", "b", "7", "?", "\x1b"])):
            view.sent(typed)
        shown = [view.picture(), view.status(), *view.notes]
        assert all(text.plain.replace("\n", "").isprintable() for text in shown)
        view.notes.clear()


@pytest.mark.parametrize("game", ["tictactoe", "battleship", "battleship-duel", "hangman"])
def test_a_hostile_server(game):
    for seed in range(25):
        hostile_session(game, seed)
