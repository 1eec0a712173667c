"""MQTT's example, against mosquitto and paho."""

from contextlib import ExitStack

import paho.mqtt.publish
import pytest

from examples.mqtt import (
    ConnAck,
    Connect,
    Mqtt,
    PubAck,
    PubComp,
    Publish,
    PublishAtLeastOnce,
    PublishExactlyOnce,
    PubRec,
    PubRel,
    Subscribe,
    Subscription,
    UnsubAck,
    Unsubscribe,
    Will,
)
from wireproto import Client, Wire
from wireproto.fuzz.campaign import Campaign
from wireproto.fuzz.process import ProcessTarget
from wireproto.fuzz.targets import RemoteTarget
from wireproto.net.address import Url

from ..helpers import TIMEOUT, accepts, eventually, free_port, program, running


@pytest.fixture
def broker():
    port = free_port()
    with running(program("mosquitto"), "-v", "-p", port) as process:
        eventually(lambda: accepts(port))
        process.address = "127.0.0.1", port
        yield process


@pytest.fixture
def join(broker):
    def join(pattern=None, **fields):
        client = stack.enter_context(Client(Mqtt, broker.address, timeout=TIMEOUT))
        assert client.request(Connect(client_id="", **fields)) == ConnAck(False, 0)
        if pattern:
            assert client.request(Subscribe(subscriptions=(Subscription(pattern, 2),))).granted == (2,)
        return client

    with ExitStack() as stack:
        yield join


def test_each_quality_of_service_both_ways(join):
    client, large = join("house/#", user="ana", password=b"pw"), bytes(range(256)) * 300
    client.send(Publish(topic="house/door", data=b"open"))
    client.request(PublishAtLeastOnce(topic="house/sótão", data=large), expect=PubAck)
    received = client.request(PublishExactlyOnce(topic="house/gas", data=b"off"), expect=PubRec)
    assert client.request(PubRel(received.packet_id)) == PubComp(received.packet_id)
    first, second, third = (client.receive() for _ in range(3))
    assert first == Publish(topic="house/door", data=b"open")
    assert (type(second), second.data, type(third), third.data) == (
        PublishAtLeastOnce,
        large,
        PublishExactlyOnce,
        b"off",
    )
    client.send(PubAck(second.packet_id), PubRec(third.packet_id))
    assert client.receive() == PubRel(third.packet_id)
    client.send(PubComp(third.packet_id))
    client.request(Unsubscribe(patterns=("house/#",)), expect=UnsubAck)


def test_a_last_will_and_what_paho_publishes(join, broker):
    reader, doomed = join("#"), join(will=Will("gone", b"away", qos=1))
    doomed._connection.abandon(OSError())
    will = reader.receive()
    assert (will.topic, will.data, will.qos) == ("gone", b"away", 1)
    paho.mqtt.publish.single("news", "hello", hostname=broker.address[0], port=broker.address[1])
    assert reader.receive() == Publish(topic="news", data=b"hello")


def test_an_idle_blocking_client_keeps_the_promise_that_it_made(join, broker):
    client = join("#", keep_alive=1)
    answers = (line for line in broker.stderr if "Sending PINGRESP" in line)
    next(answers), next(answers)
    client.send(Publish(topic="still", data=b"here"))
    assert (client.receive().data, client.unread) == (b"here", 0)


def test_the_broker_has_no_findings_and_grants_most_subscriptions():
    wire, port = Wire(Mqtt), free_port()
    target = ProcessTarget(RemoteTarget(Url("tcp", "127.0.0.1", port), wire), f"exec {program('mosquitto')} -p {port}")
    run = Campaign(wire, target, seconds=60, seed=1)
    run.run(lambda: run.messages > 2000 and not run.gaps)
    assert not run.findings, str(run.findings[0])
    assert run.tally.accepted[Subscribe] > 4 * run.tally.refused[Subscribe]
