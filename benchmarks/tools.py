"""Each command, from start to exit: on a small input, on large ones, and `decode` beside tshark."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random

from examples.modbus import Modbus, Read, Registers
from examples.mqtt import Connect, Mqtt, PubAck, PublishAtLeastOnce
from tests.captures import Flow, write_capture
from wireproto import Wire
from wireproto.export import wireshark
from wireproto.games.tictactoe import Mark, Move, Moved, TicTacToe

from .measure import ratio, table

WIREPROTO = str(Path(sys.executable).with_name("wireproto"))
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
MODBUS, MQTT = "examples/modbus.py", "examples/mqtt.py"


def run(*command, tries=1):
    """Seconds, peak memory in MiB, and the lines written."""
    results = []
    for _ in range(tries):
        start = time.perf_counter()
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            lines, peak = 0, 0
            while chunk := os.read(process.stdout.fileno(), 1 << 20):
                lines += chunk.count(b"\n")
                status = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2]
                peak = max(peak, int(status.split()[0]) if status else 0)
        assert process.returncode == 0, command
        results.append((time.perf_counter() - start, peak / 1024, lines))
    return min(results)


def exchanges(protocol, count):
    random, wire = Random(0), Wire(protocol)
    for number in range(count):
        if protocol is Modbus:
            values, header = tuple(random.choices(range(65536), k=10)), {"transaction": number % 65536}
            request, reply = Read(random.randrange(999), 10, **header), Registers(values, **header)
        elif protocol is Mqtt:
            topic, packet_id = f"plant/{random.randrange(99)}/temperature", number % 65535 + 1
            request = PublishAtLeastOnce(topic=topic, packet_id=packet_id, data=random.randbytes(20))
            reply = PubAck(packet_id)
        else:
            request, reply = Move(cell := random.randrange(9)), Moved(Mark.X, cell)
        yield wire.from_client.encode(request), wire.from_server.encode(reply)


def conversation(protocol, count):
    flows = [Flow(protocol.port, 40000 + number) for number in range(50)]
    yield from (packet for flow in flows for packet in flow.handshake())
    for flow in flows if protocol is Mqtt else ():  # tshark learns the version from this
        yield flow.packet("client", Wire(Mqtt).from_client.encode(Connect(client_id="sensor")))
    for number, (request, reply) in enumerate(exchanges(protocol, count)):
        yield flows[number % 50].packet("client", request)
        yield flows[number % 50].packet("server", reply)


def start_up(folder):
    (small := folder / "small").write_bytes(b"\2\0\6MOVE 4")
    (line := folder / "line").write_text('{"message":"Move","fields":{"cell":4}}\n')
    floor = run(sys.executable, "-c", "import construct, msgspec, click", tries=15)[0]
    commands = [
        ["decode", "tictactoe", small],
        ["encode", "tictactoe", line],
        ["play", "battleship-duel", "--bot"],
    ]
    commands += [["export", "battleship-duel", "--format", kind] for kind in ("markdown", "vectors", "wireshark")]
    for command in commands:
        seconds = run(WIREPROTO, *command, tries=15 if command[0] == "decode" else 5)[0]
        yield (
            f"`{' '.join(word for word in command if isinstance(word, str))}`",
            f"{seconds * 1e3:.0f}",
            ratio(seconds, floor),
        )


def beside_tshark(folder):
    """tshark prints one field of each message, and we print them all."""
    for protocol, reference, dissector, field in [
        (Modbus, MODBUS, "its own", "modbus.func_code"),
        (Mqtt, MQTT, "its own", "mqtt.msgtype"),
        (Modbus, MODBUS, "ours, in Lua", "modbus_wireproto.message"),
        (TicTacToe, "tictactoe", "ours, in Lua", "tictactoe.message"),
    ]:
        (script := folder / "dissector.lua").write_text(wireshark.export(protocol))
        capture = write_capture(folder / "capture", conversation(protocol, 100_000))
        lua = ["-X", f"lua_script:{script}"] if "Lua" in dissector else ["-o", f"mbtcp.tcp.port:{Modbus.port}"]
        tshark = ["tshark", "-n", *lua, "-r", capture, "-T", "fields", "-e", field]
        assert run(*tshark, "-c", 2000, "-Y", field)[2] >= 1800  # it does dissect them; to filter all would slow it
        ours, theirs = run(WIREPROTO, "decode", reference, capture, tries=2), run(*tshark, tries=2)
        assert min(ours[2], theirs[2]) >= 200_000
        yield protocol.name, dissector, f"{ours[0]:.2f}", f"{theirs[0]:.2f}", ratio(theirs[0], ours[0])


def sizes(folder):
    block = Wire(Modbus).from_server.encode(Registers(tuple(range(1000, 1120)))) * 4000  # 1 MB
    for megabytes in (10, 100, 1000):
        with open(stream := folder / "stream", "wb") as file:
            file.writelines([block] * megabytes)
        seconds, peak, lines = run(WIREPROTO, "decode", MODBUS, stream, "--from", "server")
        assert lines == 4000 * megabytes
        yield (
            f"`decode`, {megabytes} MB of frames",
            f"{seconds:.1f}",
            f"{lines / seconds:,.0f}",
            f"{peak:.0f}",
        )
    for count in (20_000, 200_000):
        (lines := folder / "lines").write_text('{"message":"Read","fields":{"address":1,"count":2,"unit":3}}\n' * count)
        seconds, peak, written = run(WIREPROTO, "encode", MODBUS, lines, "--hex")
        assert written == count
        yield f"`encode`, {count:,} lines", f"{seconds:.1f}", f"{count / seconds:,.0f}", f"{peak:.0f}"


def main():
    with tempfile.TemporaryDirectory() as name:
        table(
            "Start-up",
            ["command", "ms", "against importing construct, msgspec and click"],
            start_up(Path(name)),
        )
        table(
            "A capture of 200,000 packets",
            ["protocol", "tshark's dissector", "`decode`, s", "tshark, s", "ratio"],
            beside_tshark(Path(name)),
        )
        table("Large inputs", ["job", "seconds", "messages a second", "peak MiB"], sizes(Path(name)))
