"""The MAVLink and GPS examples, against pymavlink and pyubx2."""

import socket

from pymavlink.dialects.v20 import common
from pyubx2 import GET, POLL, SET, UBXMessage

from examples import gps, mavlink
from wireproto import Client, Unknown, Wire

from ..helpers import TIMEOUT, bytewise, decode_all


def test_mavlink_over_udp():
    with socket.socket(type=socket.SOCK_DGRAM) as radio:
        radio.bind(("127.0.0.1", 0))
        radio.settimeout(TIMEOUT)
        vehicle = common.MAVLink(None, srcSystem=7, srcComponent=1)
        with Client(mavlink.Mavlink, "udp://{}:{}".format(*radio.getsockname()), timeout=TIMEOUT) as station:
            station.send(mavlink.Command(command=400, parameters=(1.0, *[0.0] * 6)))
            (first, address), (second, _) = radio.recvfrom(300), radio.recvfrom(300)
            command, beat = vehicle.parse_buffer(first + second)
            assert (command.command, command.param1, beat.get_type(), beat.get_seq()) == (400, 1, "HEARTBEAT", 1)
            for message in [
                vehicle.attitude_encode(5, 0.5, 0, 0, 0, 0, 0),
                vehicle.system_time_encode(1, 2),
                vehicle.command_ack_encode(400, 0, target_system=255),  # with fields that came later
                vehicle.statustext_encode(6, b"Armed"),
            ]:
                radio.sendto(message.pack(vehicle), address)
            assert [station.receive() for _ in range(4)] == [
                mavlink.Attitude(5, 0.5, 0, 0, system=7),
                Unknown(2, bytes([1, 0, 0, 0, 0, 0, 0, 0, 2])),
                mavlink.CommandAck(400, system=7),
                mavlink.StatusText(6, "Armed", system=7),
            ]


def test_mavlink_frames_are_pymavlinks():
    vehicle = common.MAVLink(None, srcSystem=255, srcComponent=1)
    for ours, theirs in [
        (mavlink.CommandAck(), vehicle.command_ack_encode(0, 0)),
        (
            mavlink.Position(1, -2, 3, 4, 5, (6, -7, 0), 0),
            vehicle.global_position_int_encode(1, -2, 3, 4, 5, 6, -7, 0, 0),
        ),
    ]:
        assert Wire(mavlink.Mavlink).from_server.encode(ours) == theirs.pack(vehicle)


def test_gps_lines_between_frames():
    position = UBXMessage("NAV", "NAV-POSLLH", GET, iTOW=0x0A0D24, lon=-1.5, lat=52.25).serialize()
    empty = b"$GNGGA,,,,,,0,00,99.99,,,,,,*56\r\n"
    fix = b"$GPGGA,123519,4807.038,N,01131.000,E,1,08,0.9,545.4,M,46.9,M,,*47\r\n"
    stream, receiver = empty + position + fix + b"$GPVTG,,,,,,,,,N*30\r\n", Wire(gps.Gps).from_server
    assert decode_all(receiver, [stream]) == decode_all(receiver, bytewise(stream))
    first, second, third, fourth = decode_all(receiver, [stream])
    assert (first.latitude, first.satellites, receiver.encode(first)) == (None, 0, empty)
    assert (second, receiver.encode(second)) == (gps.Position(0x0A0D24, -15_000_000, 522_500_000, 0, 0, 0, 0), position)
    assert (third.latitude, third.east, third.age, fourth) == (4807.038, "E", None, Unknown(None, b"GPVTG,,,,,,,,,N"))


def test_a_poll_and_its_full_form_share_a_type():
    poll, rate = UBXMessage("CFG", "CFG-RATE", POLL), UBXMessage("CFG", "CFG-RATE", SET, measRate=200, navRate=1)
    stream = poll.serialize() + rate.serialize()
    assert decode_all(Wire(gps.Gps).from_client, [stream]) == [gps.PollRate(), gps.Rate(200, 1, 0)]
