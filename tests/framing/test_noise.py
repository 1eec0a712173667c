"""Noise costs only the frames that it touches, with one error for each burst."""

from random import Random

import pytest
from construct import Bytes, Checksum, Const, If, Int8ub, Int16ub, RawCopy, Rebuild, Struct, len_, this

from wireproto import COBS, FRAME, HDLC, SLIP, DecodeError, Delimited, Escaped, Frames, Lines, Message, Mixed, Unknown

from ..helpers import bytewise, decode_all
from .samples import BARE, Blob, Reading, channel, checked, crc

SYNC = Const(b"\xaa\x55")


def checked_unless_empty(*sync):
    return Struct(
        *sync, "body" / RawCopy(FRAME), "crc" / If(this.body.length > 3, Checksum(Int16ub, crc, this.body.data))
    )


CHECKED = {
    "sync": Frames(checked(SYNC)),
    "no sync": Frames(checked()),
    "no length": Frames(checked(body=BARE), max_size=300),
    "no length, sync": Frames(checked(SYNC, body=BARE)),
    "slip": Delimited(checked(body=BARE), SLIP),
    "hdlc": Delimited(checked(body=BARE), HDLC),
    "escaped": Escaped(Frames(checked()), HDLC),
    "checksum if not empty": Frames(checked_unless_empty(SYNC)),
    "mixed": Mixed(Frames(checked(SYNC)), Lines(start=b"$")),
}
each_framing = pytest.mark.parametrize("framing", CHECKED.values(), ids=CHECKED)


def messages_in(items):
    return [item for item in items if isinstance(item, Message)]


@each_framing
@pytest.mark.parametrize("seed", range(12))
def test_bursts_between_and_inside_frames(framing, seed):
    sender, random, stream, untouched, bursts = channel(framing), Random(seed), b"", [], 0
    for number in range(60):
        message = Blob(random.randbytes(random.randrange(30))) if number % 3 else Reading(number)
        frame = sender.encode(message)
        if number % 5 == 2:
            at = random.randrange(1, len(frame) - 1)
            frame = frame[:at] + random.choice([b"", bytes([frame[at] ^ 1 << random.randrange(8)])]) + frame[at + 1 :]
        else:
            untouched.append(message)
        noise = random.randbytes(random.randrange(1, 40)) * (number % 5 == 4)
        stream, bursts = stream + noise + frame, bursts + (number % 5 in (2, 4))
    items = decode_all(sender, [stream])
    assert messages_in(items) == untouched
    assert 12 <= len(items) - len(untouched) <= bursts
    assert decode_all(sender, bytewise(stream)) == items


@each_framing
def test_one_stray_byte(framing):
    sender, sent = channel(framing), [Reading(number) for number in range(1000)]
    items = sender.decoder().feed(b"\7" + b"".join(map(sender.encode, sent)))
    assert (messages_in(items), len(items) <= 1001) == (sent, True)


@pytest.mark.parametrize("name", ["sync", "no sync"])
def test_a_false_length_holds_nothing_back_when_the_size_is_known(name):
    sender = channel(CHECKED[name], Reading)
    frame = sender.encode(Reading(7))
    error, after = sender.decoder().feed(frame.replace(b"\1\0\4", b"\1\x80\4") + frame)
    assert (error.is_noise, after) == (True, Reading(7))


@pytest.mark.parametrize("name", ["sync", "no sync", "no length, sync"])
def test_silence_ends_a_false_start_but_not_a_slow_frame(name):
    sender = channel(CHECKED[name])
    large, small, decoder = sender.encode(Blob(bytes(5000))), sender.encode(Reading(7)), sender.decoder()
    assert decoder.feed(large[:20]) + decoder.flush() + decoder.feed(large[20:]) == [Blob(bytes(5000))]
    assert (decoder.feed(large[:20] + small), decoder.patience > 0) == ([], True)
    error, after = decoder.flush()
    assert (type(error), after, decoder.missing) == (DecodeError, Reading(7), 0)


@pytest.mark.parametrize("read_size", [1 << 20, 100])
def test_false_starts_that_claim_to_be_large_cost_linear_work(read_size):
    def work(size):
        checked_bytes.clear()
        stream = b"\xaa\x55\x02\xff\xff" * (size // 5) + bytes(70_000) + sender.encode(Reading(1))
        items = decode_all(sender, [stream[at : at + read_size] for at in range(0, len(stream), read_size)])
        assert (len(items), items[-1]) == (2, Reading(1))
        return sum(checked_bytes)

    checked_bytes, frame = [], checked(SYNC)
    frame.crc.subcon.hashfunc = lambda data: checked_bytes.append(len(data)) or crc(data)
    sender = channel(Frames(frame))
    assert work(200_000) - work(100_000) < 600 * 100_000


def test_without_a_checksum_a_stored_frame_is_never_a_message():
    frame = Struct(
        Const(b"\x81"), "type" / Int8ub, "size" / Rebuild(Int16ub, len_(this.payload)), "payload" / Bytes(this.size)
    )
    roomy, strict = channel(Frames(frame)), channel(Frames(frame, max_size=20))
    stream = roomy.encode(Blob(roomy.encode(Reading(666)) + bytes(30))) + roomy.encode(Reading(1))
    (error,) = strict.decoder().feed(stream)
    assert error.fatal


def test_a_sync_word_alone_recovers_only_when_asked():
    frame = Struct(SYNC) + FRAME
    good = channel(Frames(frame)).encode(Reading(1))
    assert channel(Frames(frame)).decoder().feed(b"x" + good)[0].fatal
    assert channel(Frames(frame, resync=True)).decoder().feed(b"x" + good) == [Reading(1)]


@pytest.mark.parametrize("framing", [Lines(20, end=b"\xc0"), Delimited(BARE, SLIP, 20), Delimited(BARE, COBS, 20)])
def test_an_overlong_burst_ends_at_the_next_delimiter(framing):
    sender = channel(framing, Reading)
    frame = sender.encode(Reading(0x01020304))
    for chunks in [b"x" * 5000 + frame * 2], bytewise(b"x" * 5000 + frame * 2):
        error, *rest = decode_all(sender, chunks)
        assert ("over the limit" in error, rest[-1]) == (True, Reading(0x01020304))


def test_a_sound_frame_of_an_unknown_type_is_no_noise():
    frame = channel(CHECKED["sync"]).encode(Blob(b"\xaa\x55\x01"))
    (error,) = channel(CHECKED["sync"], Reading).decoder().feed(frame)
    assert (error.is_noise, error.reason) == (False, "unknown type 0x02")
    assert channel(CHECKED["sync"], Reading | Unknown).decoder().feed(frame) == [Unknown(2, b"\0\3\xaa\x55\x01")]
