"""Aim the fuzzer at one of the servers in targets/."""

import shlex
import sys

from wireproto.fuzz import Referee
from wireproto.fuzz.campaign import Campaign
from wireproto.fuzz.targets import ProcessTarget, SocketTarget
from wireproto.net.address import Url
from wireproto.registry import find

from ..helpers import ROOT, free_port
from ..targets import STYLES

REFERENCES = {"store": "tests.store:Store"}
CORRECT = [
    (name, text, style)
    for style, servers in STYLES.items()
    for name in servers
    for text in find(REFERENCES.get(name, name)).protocol.wires()
]


def command(name, port, text, *options):
    words = [
        sys.executable,
        "-S",
        "-m",
        "tests.targets",
        name,
        "--port",
        str(port),
        *["--text"] * text,
        *options,
    ]
    return f"cd {shlex.quote(str(ROOT))} && exec {shlex.join(words)}"


def campaign(name, text, *options, **settings):
    found, port = find(REFERENCES.get(name, name)), free_port()
    target = ProcessTarget(SocketTarget(Url("tcp", "127.0.0.1", port)), command(name, port, text, *options))
    return Campaign(found.protocol, target, text=text, referee=found.companion(Referee, "referees"), **settings)
