"""`wireproto play`."""

import asyncio
import ssl
from contextlib import ExitStack, suppress
from random import Random
from typing import Any

import click
from click.core import ParameterSource

from ..net.address import Url
from ..net.async_client import AsyncClient
from ..net.server import Server
from ..registry import Found, find
from ..session.limits import Limits
from ..terminal.game import WatchedClient, new_view, play_by_bot, play_by_hand, seat_opponent
from ..terminal.view import View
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
@click.option("--seed", type=int, help="Make the bots and a private server repeatable.")
@options.tls_options
def play(
    found: Found,
    address: str | None,
    text: bool,
    name: str,
    bot: bool,
    seed: int | None,
    tls: ssl.SSLContext | bool,
    **values: Any,
) -> None:
    """Play a game. With no address, against a private server and any opponent that it needs.

    Name a GAME before --help to see its own options.
    """
    protocol, view_type, random = found.protocol, view_of(found), Random(seed)
    view = new_view(view_type, name, pick(values, view_type))
    protocol.framing_for("client", text)
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        if address is None:
            if tls:
                raise Failure("--tls needs the address of a server")
            shared = options.make_shared(found, values)
            server = Server(options.require_handler(found), port=0, shared=shared, limits=UNHURRIED, seed=seed)
            stack.enter_context(server)
            target: Any = Url("tcp", *(server.text_address if text else server.address))
            for _ in range(view.opponents):
                rival = new_view(view_type, "", pick(values, view_type))
                seat_opponent(rival, WatchedClient(protocol, server.address), Random(random.random()))
        else:
            _refuse_server_options(pick(values, shared_type_of(found)).keys() - pick(values, view_type).keys())
            tls = options.tls_for(tls, target := options.resolve(found, address, text)) or False
        with options.reaching(target):
            if bot:
                play_by_bot(view, WatchedClient(protocol, target, text=text, tls=tls), random)
            else:
                asyncio.run(play_by_hand(view, AsyncClient(protocol, target, text=text, tls=tls)))
    if view.failure:
        raise Failure(view.failure)


def _refuse_server_options(names: set[str]) -> None:
    for name in sorted(names):
        if click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise Failure(f"--{name.replace('_', '-')} is the server's to choose: give it to `wireproto serve`")
