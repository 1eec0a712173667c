"""Battleship's messages, for one player and for two."""

from enum import StrEnum
from typing import Annotated

from wireproto import (
    ANY,
    CLOSED,
    SAME,
    Duplex,
    Form,
    Grid,
    Letter,
    Lines,
    Message,
    Number,
    Prose,
    Protocol,
    Run,
    Unknown,
)

COLUMNS = "ABCDEFGHIJKLMNO"
ROWS = range(1, 16)
SOLO_BAR, DUEL_BAR = 12, 14


class Cell(StrEnum):
    UNKNOWN = " "
    HIT = "O"
    MISS = "X"
    SHIP = "S"


class Problem(StrEnum):
    OFF_BOARD = "Comando inválido, tente novamente"
    REPEATED = "Coordenadas já escolhidas, tente novamente"
    MALFORMED = "Formato inválido, use <letra> <número>"


class Pause(StrEnum):
    FOR_OPPONENT = "Aguardando o segundo jogador se conectar..."
    FOR_TURN = "Aguarde sua vez..."


class Farewell(StrEnum):
    """The reasons that our server gives."""

    QUIT = "Você saiu."
    FULL = "Servidor cheio."
    TIMED_OUT = "Tempo esgotado."
    BAD_INPUT = "Entradas inválidas demais."
    SHUTTING_DOWN = "O servidor está encerrando."


Cells = tuple[tuple[Cell, ...], ...]
EMPTY: Cells = ((Cell.UNKNOWN,) * len(COLUMNS),) * len(ROWS)
GRID = Grid(Cell, len(ROWS), len(COLUMNS), label="{:>2}  ")
HEADING = f"    {' '.join(COLUMNS)}\n"
Bar = Annotated[int, Run("="), "We send 12 in a solo game and 14 in a duel."]
Seat = Annotated[int, Number(1, 2)]


class Shot(Message, tag=0x01, text="{column} {row}"):
    """Fires at a cell."""

    column: Annotated[str, Letter(COLUMNS[0], COLUMNS[-1])]
    row: Annotated[int, Number(ROWS[0], ROWS[-1])]


class Quit(Message, tag=0x02, text="sair"):
    """Gives up."""


class Welcome(
    Message,
    tag=0x81,
    text=[
        "\nBem-vindo ao jogo Batalha Naval!\n",
        Form("Bem-vindo ao jogo de Batalha Naval!", read_only=True),
    ],
):
    """Sent on connecting."""


class Result(
    Message,
    tag=0x82,
    text=[
        Form("\n{top}\nAcertou!\n{bottom}\n", hit=True),
        Form("\n{top}\nErrou!\n{bottom}\n", hit=False),
        Form("Acertou!", hit=True, read_only=True),
        Form("Errou!", hit=False, read_only=True),
    ],
):
    """Whether the shot hit."""

    hit: bool
    top: Bar = SOLO_BAR
    bottom: Bar = SOLO_BAR


class Board(Message, tag=0x83, text=HEADING + "{cells}"):
    """The reader's shots so far: 544 bytes. It shows no ship that has not been hit."""

    cells: Annotated[Cells, GRID]


class Attempts(Message, tag=0x84, text="Você já tentou: {count} vezes\n"):
    """How many attempts the reader has used."""

    count: int


class Rejected(
    Message,
    tag=0x85,
    text=[
        "\n{problem}\n",
        Form("Comando Inválido, Tente novamente", problem=Problem.OFF_BOARD, read_only=True),
    ],
):
    """The input cost no attempt: off the board (`P 1`, `A 0`, `A 16`), a repeat, or anything else."""

    problem: Problem


class GameOver(
    Message,
    tag=0x86,
    text=[
        "\nFim de jogo! Aqui está o campo completo:\n" + HEADING + "{cells}Navios derrubados: {hits}\n",
        Form(
            "\nFim de jogo!\n\nNavios derrubados pelo cliente: {hits}\n\nCampo do cliente:\n\n"
            f"{HEADING}{{shots}}\nCampo completo:\n\n{HEADING}{{cells}}",
            read_only=True,
        ),
    ],
):
    """The end of a solo game. The server closes."""

    cells: Annotated[Cells, GRID, "The full board, with the ships that were not hit."]
    hits: int
    shots: Annotated[Cells | None, GRID, "The board without them; only the earlier server sends it."] = None


class Waiting(Message, tag=0x87, text="{pause}\n"):
    """It is not the reader's turn. This also answers a shot out of turn."""

    pause: Pause


class YourTurn(Message, tag=0x88, text="Sua vez! Informe a jogada (ex: A 1): "):
    """Asks for a shot, with no newline. It comes once for each input wanted, so again after a rejection."""


_END = "\n============= Fim de jogo! ==============\n"
_VERDICTS = ("Jogador {winner} venceu!\n", "\n{top}\nEmpate!\n{bottom}\n")
_SCORES = "Jogador {first} - Navios derrubados: {first_hits}\nJogador {second} - Navios derrubados: {second_hits}\n"


class DuelOver(
    Message,
    tag=0x89,
    kw_only=True,
    text=[
        *(_END + verdict + _SCORES + HEADING + "{cells}" for verdict in _VERDICTS),
        *(Form(_END + verdict + _SCORES, read_only=True) for verdict in _VERDICTS),
    ],
):
    """The end of a duel, with the best score first, or player 1 on a tie. The server closes."""

    winner: Seat | None = None
    first: Seat
    first_hits: int
    second: Seat
    second_hits: int
    cells: Annotated[Cells | None, GRID, "The reader's own full board."] = None
    top: Bar = DUEL_BAR
    bottom: Bar = DUEL_BAR


class Closing(Message, tag=0x8A, text=["\nFim de jogo! {reason}\n", Form("\nFim de jogo!\n", read_only=True)]):
    """The server is about to close, before the game's own end."""

    reason: Annotated[str, Farewell] = ""


_PLAIN = Duplex(client=Lines(quiet=0.03), server=Prose())
_ANSWER = {"fired": {Result: "answered", Rejected: "aiming"}}
_ANYTIME = {"leaving": {}, ANY: {Rejected: SAME, Quit: "leaving", Closing: CLOSED}}
_RULES = """
    - The board is 15 by 15: the letters A to O are columns, and 1 to 15 are rows. Ten ships of one cell are
      placed at random, and may touch.
    - A player has 20 attempts (`--attempts`). Errors and repeats cost none.
    - A valid shot is answered by Result, Board and Attempts; the game's last, by Result, Attempts and the ending.
"""
_OTHERS = """
    ## What any server must do

    Keep to the message forms and the rules; answer a malformed or misplaced message with an error; and not
    keep waiting a player whose opponent has left (an ending or a close will do). Which error it sends, the
    number of attempts, tolerance of loose typing, and staying open after an error are our own choices.

    ## Where we differ from the earlier programs

    The plain wire is that of Naval-Battle, whose programs work with ours unmodified. Its **clients** need:

    - Silence to end a line. They send a shot or `sair` in one write with no newline, though the description
      has one, and `A 1` is a prefix of `A 10`.
    - All that answers one shot in one write of at most 1,024 bytes: they decode each `recv(1024)` alone.
    - Nothing unasked between the solo client's shots, except an ending: it shoots after every read.
    - `Fim de jogo` before every close: they stop only on that, and spin for ever on a bare end of stream.
    - `Sua vez` once for each input wanted: the duel client sends a line for each read that holds it.

    A client of its **servers** must:

    - Send each shot in one write and wait for the answer; send `sair` with no newline, and then close.
    - Expect no prompt from the solo server, whose ending is the read-only form of GameOver, in a write of its
      own, with the close 4 seconds later.
    - Expect 10 attempts in a duel (the description says 20), an ending with no board, `Aguardando...` again
      every second, and `Aguarde sua vez...` sometimes left out.
    - Read the description's own wordings, listed here as read-only forms, and show unknown text as it came.

    The description lists `Digite a letra:` and `Digite o número:` as server messages, but the programs show
    them locally and never send them. Our terminal client asks for the number when given only a letter.
"""
_MISSED_A1 = ((Cell.MISS, *EMPTY[0][1:]), *EMPTY[1:])


class Battleship(Protocol[Shot | Quit, Welcome | Result | Board | Attempts | Rejected | GameOver | Closing | Unknown]):
    __doc__ = f"""Battleship for one player, against a hidden fleet.

    ## Rules
    {_RULES}    - The game ends at the last attempt or the tenth hit.
    {_OTHERS}"""

    port, text_port = 8081, 8080
    text_framing = _PLAIN
    states = {
        "new": {Welcome: "aiming"},
        "aiming": {Shot: "fired", GameOver: CLOSED},
        **_ANSWER,
        "answered": {Board: SAME, Attempts: "aiming"},
        **_ANYTIME,
    }
    replies = {Shot: Result | Rejected}
    errors = Rejected | Closing
    goodbye = Quit()
    example = (
        Welcome(),
        Shot("A", 1),
        Result(hit=False),
        Board(_MISSED_A1),
        Attempts(1),
        Shot("A", 1),
        Rejected(Problem.REPEATED),
        Quit(),
        Closing(Farewell.QUIT),
    )


class BattleshipDuel(
    Protocol[
        Shot | Quit,
        Welcome | Result | Board | Attempts | Rejected | Waiting | YourTurn | DuelOver | Closing | Unknown,
    ]
):
    __doc__ = f"""Battleship for two players, each against a hidden fleet of their own.

    ## Rules
    {_RULES}    - Players pair in order of arrival, from either wire. The first is Jogador 1, and starts.
    - The turn passes after every valid shot.
    - The duel ends when both are out of attempts, or one has ten hits. More hits win.
    - Whoever stays wins when the other leaves or times out.
    - Our server starts a duel 0.1 s after the second player connects, so that a port scan starts none.
    {_OTHERS}"""

    name = "battleship-duel"
    port, text_port = 8083, 8082
    text_framing = _PLAIN
    states = {
        "new": {Welcome: "waiting"},
        "waiting": {Shot | Waiting: SAME, YourTurn: "aiming", DuelOver: CLOSED},
        "aiming": {Shot: "fired", YourTurn: SAME, DuelOver: CLOSED},
        **_ANSWER,
        "answered": {Board: SAME, Attempts: "waiting"},
        **_ANYTIME,
    }
    replies = {Shot: Result | Rejected | Waiting}
    errors = Rejected | Closing
    goodbye = Quit()
    example = (
        Welcome(),
        Waiting(Pause.FOR_OPPONENT),
        YourTurn(),
        Shot("A", 1),
        Result(False, DUEL_BAR, DUEL_BAR),
        Board(_MISSED_A1),
        Attempts(1),
        Waiting(Pause.FOR_TURN),
        Quit(),
        Closing(Farewell.QUIT),
    )
