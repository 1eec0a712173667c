"""`wireproto play`."""

import asyncio
import signal
import ssl
from contextlib import ExitStack, suppress
from functools import partial
from random import Random
from typing import Any

import click
from click.core import ParameterSource

from ..net.address import Url
from ..net.async_client import AsyncClient
from ..net.server import Server
from ..protocol.declaration import AnyProtocol
from ..registry import Found, find
from ..session.limits import Limits
from ..terminal.bot import WatchedClient, play_by_bot, seat_opponent
from ..terminal.person import play_by_hand
from ..terminal.view import View, new_view
from . import options
from .options import Failure, pick, shared_type_of

UNHURRIED = Limits(first_message_timeout=0, idle_timeout=0, turn_timeout=0)


def view_of(found: Found) -> type[View[Any]]:
    if (view := found.companion(View, "views")) is None:
        raise Failure(f"{found.protocol.name} is not a game that has a view: try `wireproto connect`")
    return view


@click.command(cls=options.with_options_of(shared_type_of, view_of))
@click.argument("found", metavar="GAME", type=find)
@click.argument("address", required=False, metavar="[ADDRESS]")
@options.text_option
@click.option("--name", default="", help="Your name, in a game that has names.")
@click.option("--bot", is_flag=True, help="Let the bot play one game.")
@click.option(
    "--turn-timeout",
    type=click.FloatRange(0, 1e9),
    default=Limits().turn_timeout,
    show_default=True,
    help="The seconds that the server gives for a turn, for the clock that you see. 0 hides it.",
)
@click.option("--seed", type=int, help="Make the bots and a private server repeatable.")
@options.tls_options
def play(
    found: Found,
    address: str | None,
    text: bool,
    name: str,
    bot: bool,
    turn_timeout: float,
    seed: int | None,
    tls: ssl.SSLContext | bool,
    **values: Any,
) -> None:
    """Play a game. With no address, against a private server and any opponent that it needs.

    Name a GAME before --help to see its own options.
    """
    protocol, view_type, random = found.protocol, view_of(found), Random(seed)
    make_view = partial(new_view, view_type, pick(values, view_type), turn_timeout=turn_timeout if address else 0)
    opponents = 0 if address else make_view().opponents
    protocol.framing_for("client", text)

    for number in signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM):  # or the server would keep our seat
        signal.signal(number, lambda *_: signal.raise_signal(signal.SIGINT))

    def connect(client_type: Any) -> Any:
        for _ in range(opponents):
            seat_opponent(make_view(), WatchedClient(protocol, server.address), Random(random.random()))
        return client_type(protocol, target, text=text, tls=tls)

    with ExitStack() as stack, suppress(KeyboardInterrupt):
        if address is None:
            if tls:
                raise Failure("--tls needs the address of a server")
            shared = options.make_shared(found, values)
            server = Server(options.require_handler(found), port=0, shared=shared, limits=UNHURRIED, seed=seed)
            stack.enter_context(server)
            target = Url("tcp", *(server.text_address if text else server.address))
        else:
            _refuse_server_options(pick(values, shared_type_of(found)).keys() - pick(values, view_type).keys())
            tls = options.tls_for(tls, target := options.resolve(found, address, text)) or False
        advice = _advice(protocol, target, text) if address else ""
        with options.reaching(target):
            if bot:
                failure = play_by_bot(make_view(name), connect(WatchedClient), random, advice)
            else:
                failure = asyncio.run(play_by_hand(make_view, name, partial(connect, AsyncClient), advice))
        if failure:
            raise Failure(failure)


def _advice(protocol: AnyProtocol, url: Url, text: bool) -> str:
    """What to try when a server does not answer."""
    tries = [f"Check that it serves {protocol.name}, and not another game."]
    if text:
        tries.append(f"If that is a framed port (usually {protocol.port}), leave out --text.")
    elif protocol.text_framing:
        tries.append(f"If that is a plain port (usually {protocol.text_port}), add --text.")
    if url.scheme == "tcp":
        tries.append("A WebSocket needs ws://.")
    return f"No answer from {url.name} yet. {' '.join(tries)}"


def _refuse_server_options(names: set[str]) -> None:
    for name in sorted(names):
        if click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise Failure(f"--{name.replace('_', '-')} is the server's to choose: give it to `wireproto serve`")
