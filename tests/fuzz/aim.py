"""Aim the fuzzer at one of the servers in targets/."""

import shlex
import sys

from wireproto import Wire
from wireproto.fuzz import Referee
from wireproto.fuzz.campaign import Campaign
from wireproto.fuzz.process import ProcessTarget
from wireproto.fuzz.targets import RemoteTarget
from wireproto.net.address import Url
from wireproto.registry import find

from ..helpers import ROOT, free_port
from ..targets import STYLES

REFERENCES = {"store": "tests.store:Store", "vault": "tests.vault:Vault", "broker": "tests.broker:Broker"}
PASSWORD = "correct horse"
CORRECT = [
    (name, text, style)
    for style, servers in STYLES.items()
    for name in servers
    for text in find(REFERENCES.get(name, name)).protocol.wires()
]


def command(name, port, text, *options):
    if name in STYLES["plain"]:
        words = ["-m", "tests.targets", name, *["--text"] * text]
    else:
        words = [f"tests/targets/{name}.py"]
    words = ["env", f"TARGET_PASSWORD={PASSWORD}", sys.executable, "-S", *words, "--port", str(port), *options]
    return f"cd {shlex.quote(str(ROOT))} && exec {shlex.join(words)}"


def campaign(name, text, *options, port=None, **settings):
    """With `port`, the server is running already."""
    found, own_port = find(REFERENCES.get(name, name)), port or free_port()
    wire = Wire(found.protocol, text=text)
    target = RemoteTarget(Url("tcp", "127.0.0.1", own_port), wire)
    target = target if port else ProcessTarget(target, command(name, own_port, text, *options))
    supply = {} if name in STYLES["plain"] else {"password": [PASSWORD]}
    return Campaign(wire, target, referee=found.companion(Referee, "referees"), supply=supply, **settings)
