"""Hangman's messages."""

from typing import Annotated

from construct import GreedyString

from wireproto import ANY, CLOSED, SAME, Characters, Message, Protocol, Text, Unknown

from .gallows import GALLOWS

Utf8 = Annotated[str, GreedyString("utf8")]
Mask = Annotated[str, Text(0), "The word, with `_` for each hidden letter."]
Tried = Annotated[tuple[str, ...], Characters(" "), "The letters tried so far."]
Picture = Annotated[str, Text(0, multiline=True), "The gallows: free text that starts and ends with a newline."]
_BODY = "{mask}\ntentativas: {tried}\n{picture}"
_LOST = "Acabaram as tentativas restantes..."


class Login(Message, tag=0x01):
    """Asks for a seat."""

    name: Utf8


class Guess(Message, tag=0x02):
    """Guesses one letter, or the whole word."""

    text: Utf8


class State(Message, tag=0x03, text=_BODY + "\nE a vez do(a): {turn}", errors="replace"):
    """The round as it stands. The earlier client prints it as it is, so it must read well raw."""

    mask: Mask
    tried: Tried
    picture: Picture
    turn: Annotated[str, Text(0, multiline=True), "The name of the player who may guess."]


class EndGame(
    Message,
    tag=0x04,
    text=["O(a) {winner} ganhou! " + _BODY, _LOST + _BODY + "A palavra era: {word}", _LOST + _BODY],
    errors="replace",
):
    """The round has ended. After a win, the mask is the whole word. A State starts the next round at once."""

    mask: Mask
    tried: Tried
    picture: Picture
    winner: Annotated[str | None, Text(0, 1024, multiline=True)] = None
    word: Annotated[str | None, Text(), "After a loss; the earlier server never tells."] = None


class Logout(Message, tag=0x05):
    """Leaves. The server closes."""


class Error(Message, tag=0x06):
    """The last message was refused. This type is ours alone; the earlier client ignores it."""

    reason: Utf8


class Renamed(Message, tag=0x07):
    """The name given instead of a taken one, before the first State. This type is ours alone too."""

    name: Utf8


class Hangman(Protocol[Login | Guess | Logout, State | EndGame | Error | Renamed | Unknown]):
    """Hangman for a table of players, who take turns at one word.

    ## Rules

    - Nothing is sent on connecting. Login is answered by a State. One player is enough to play, and others
      join in mid-round.
    - Every accepted guess sends a State or an EndGame to the whole table. So does a change of turn, when a
      player leaves or runs out of time.
    - The table shares 7 lives, and the gallows gains a step for each error. The turn passes after every
      guess. A repeated letter costs nothing.
    - Case and accents don't matter: `a` reveals `ã`, and `c` reveals `ç`. Tried letters are listed bare.
    - Connections stay open after EndGame.
    - A client ignores the types that it does not know.

    ## What any server must do

    Keep to the message forms and the rules, and not keep waiting a table whose player has left (a passed
    turn, an ending or a close will do). It may ignore a malformed or misplaced message. All in the right-hand
    column below is our own choice.

    ## Where we differ from the earlier programs

    The wire is that of "Jogo da Forca Distribuído", whose programs work with ours unmodified. They write type,
    length and payload separately; the client exits only once the server has closed; and the server works on
    bytes, so its mask can hold invalid UTF-8, which a client must survive.

    | The earlier server | Ours |
    |---|---|
    | takes `ç` for a word, and `A` for a miss | counts characters, composed or not, and ignores case and accents |
    | hides every byte | shows spaces and hyphens from the start |
    | ends the round for all on one wrong word | takes one life |
    | never shows the word after a loss | adds it as a last line, with no newline after it |
    | ignores a guess out of turn, an empty one, an unknown type | answers with Error |
    | gives turns to sockets that never logged in | seats only those logged in |
    | waits for a turn for ever | passes the turn on a timeout, and closes after three in a row |
    | lets silent players stall | gives 1/12 of the time to who missed a turn, and newcomers right after |
    | relays any name | refuses and closes on one that is empty, over 32 characters or has a control character |
    | allows one name twice | numbers a taken one (`ana 2`), cut to fit |
    | has one table | opens another past `--table-size` (8) |
    | has an operator type each word | draws from a built-in list, `--words FILE` or `--word WORD` |
    """

    port = 7777
    states = {
        "new": {Login: "joining", State | EndGame: SAME},  # the earlier server tells every socket
        "joining": {Renamed | EndGame: SAME, State: "playing"},
        "playing": {Guess | State | EndGame: SAME},
        ANY: {Error: SAME, Logout: CLOSED},
    }
    replies = {Login: State | Error, Guess: State | EndGame | Error}
    errors = Error
    must_refuse = False
    goodbye = Logout()
    example = (
        Login("ana"),
        State("______", (), GALLOWS[0], "ana"),
        Guess("a"),
        State("_a_a_a", ("a",), GALLOWS[0], "ana"),
        Guess("banana"),
        EndGame("banana", ("a",), GALLOWS[0], winner="ana"),
        State("____", (), GALLOWS[0], "ana"),
        Logout(),
    )
