"""Tic-tac-toe's messages."""

from enum import IntEnum, StrEnum
from typing import Annotated

from wireproto import ANY, CLOSED, SAME, Lines, Message, Number, Protocol

Cell = Annotated[int, Number(0, 8), "Row by row, from the top left."]


class Mark(StrEnum):
    X = "X"
    O = "O"  # noqa: E741


class Outcome(StrEnum):
    WIN = "WIN"
    LOSE = "LOSE"
    DRAW = "DRAW"


class ErrorId(IntEnum):
    """The ids that our server sends. Only 2 is in the original description, so others may use any."""

    MALFORMED = 1
    NOT_YOUR_TURN = 2
    CELL_TAKEN = 3
    WRONG_CONTEXT = 4
    SERVER_FULL = 5
    TIMED_OUT = 6
    SHUTTING_DOWN = 7


class Hello(Message, tag=0x01, text="HELLO"):
    """Asks for a seat."""


class Move(Message, tag=0x02, text="MOVE {cell}"):
    """Marks a cell."""

    cell: Cell


class Bye(Message, tag=0x03, text=["BYE", "BYE {reason}"]):
    """Leaves. There is no reply: the server closes."""

    reason: str = ""


class Seated(Message, tag=0x81, text="HELLO {mark}"):
    """Gives the player a seat and a mark."""

    mark: Mark


class Moved(Message, tag=0x82, text="MOVE {mark} {cell}"):
    """A move was made. Both players get it."""

    mark: Mark
    cell: Cell


class Invalid(Message, tag=0x83, text=["INVALID {id}", "INVALID {id} {reason}"]):
    """The last message was malformed, misplaced or against the rules. The session goes on."""

    id: Annotated[int, ErrorId]
    reason: str = ""


class Disconnect(
    Message,
    tag=0x84,
    text=["DISCONNECT", "DISCONNECT {id}", "DISCONNECT {id} {reason}", "DISCONNECT {reason}"],
):
    """The server is about to close. Ours always sends an id; when reading, a leading number is the id."""

    id: Annotated[int | None, ErrorId] = None
    reason: str = ""


class GameOver(Message, tag=0x85, text="GAMEOVER {outcome}"):
    """The game has ended, with this result for the reader. The server closes."""

    outcome: Outcome


class TicTacToe(Protocol[Hello | Move | Bye, Seated | Moved | Invalid | Disconnect | GameOver]):
    """Tic-tac-toe for two players, on a server that referees.

    ## Rules

    - The cells are numbered 0 to 8, row by row from the top left. Three marks in a row, a column or a
      diagonal win; a full board with no such line is a draw.
    - The first to say `HELLO` is X, and waits. The second is O, and **O moves first**. There is no start
      message: O knows from its mark that the game is on, and X from O's first move.
    - A move while waiting for an opponent is refused as out of turn.
    - A player whose opponent leaves or times out gets `GAMEOVER WIN`. One who leaves while waiting frees
      the seat.
    - Both wires feed one lobby, so a netcat player can face a framed one.

    ## What any server must do

    Keep to the message forms and the rules; answer a malformed or misplaced message with an error; and not
    keep waiting a player whose opponent has left (an ending or a close will do). The error ids and their
    wording, tolerance of loose typing, who is X, and staying open after an error are our own choices.

    ## Where we differ from the earlier programs

    The protocol is that of TTToTCP, whose description has only the plain wire, and whose server is a person
    typing into netcat. So our client allows for slow replies, an `INVALID` with no text, and a `DISCONNECT`
    with no id, which the description spells both ways. Its example conversation replays line for line,
    except that we add a reason after `INVALID 2`.
    """

    port, text_port = 1235, 1234
    text_framing = Lines()
    states = {
        "new": {Hello: "greeting"},
        "greeting": {Seated: "playing"},
        "playing": {Move | Moved: SAME, GameOver: CLOSED},
        ANY: {Invalid: SAME, Bye | Disconnect: CLOSED},
    }
    replies = {Hello: Seated | Disconnect, Move: Moved | Invalid}
    errors = Invalid | Disconnect
    goodbye = Bye()
    example = (
        Hello(),
        Seated(Mark.X),
        Move(4),
        Invalid(ErrorId.NOT_YOUR_TURN, "not your turn"),
        Moved(Mark.O, 8),
        Move(4),
        Moved(Mark.X, 4),
        Bye("User closed the window."),
    )
