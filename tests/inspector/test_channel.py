"""The handshake and the seal. Tests that take `inspector` also run against real SMM."""

import struct

import pytest
from cryptography.exceptions import InvalidTag

from inspector_socket import live_inspector
from rimm_dsl.errors import RimmError
from rimm_firmware.wire import ENUMS, LAYOUTS
from rimm_firmware.wire.messages import Task, encode_bin
from wire_client import (
    Channel,
    Credentials,
    RefusedError,
    body_of,
    header,
    hello,
    new_key,
    point,
)

EMPTY = encode_bin([])


@pytest.fixture(scope="module")
def live(_node, tmp_path_factory):
    with live_inspector(_node.folder) as inspector:
        yield inspector
    pack = tmp_path_factory.mktemp("pack") / "small.rimm"
    pack.write_text("check small { measure register(idtr) }\n")
    _node.scan(pack, status=None)  # uses up the alerts
    _node.assert_alive()


@pytest.fixture(params=["hosted", pytest.param("smm", marks=pytest.mark.lab)])
def inspector(request):
    if request.param == "smm":
        return request.getfixturevalue("live")
    return request.getfixturevalue("start")(request.getfixturevalue("machine")).hosted


@pytest.fixture
def channel(inspector):
    """A confirmed channel, which must still work after the test."""
    opened = inspector.connect()
    opened.run([])
    yield opened
    assert opened.run([]).head["counter"] == opened.counter


def refusal(exchange, frame):
    with pytest.raises(RefusedError) as refused:
        body_of(exchange(frame), "result")
    return refused.value.reason


def flipped(frame, bit):
    return (int.from_bytes(frame, "little") ^ 1 << bit).to_bytes(len(frame), "little")


def test_a_flipped_bit_anywhere_is_refused_and_counted(channel):
    before = channel.run([]).head
    frame = channel.seal(EMPTY)
    bits = range(0, 8 * len(frame), 7)
    reasons = {refusal(channel.exchange, flipped(frame, bit)) for bit in bits}
    assert reasons >= {"malformed", "version", "unknown_channel", "bad_seal"}
    after = channel.open(channel.exchange(frame)).head
    assert after["rejects"] - before["rejects"] == len(bits)
    assert after["smis"] - before["smis"] == len(bits) + 1
    assert after["time_ns"] > before["time_ns"]


def test_a_replayed_or_overtaken_bin_is_refused(channel):
    overtaken, frame = channel.seal(EMPTY), channel.seal(EMPTY)
    channel.open(channel.exchange(frame))
    assert refusal(channel.exchange, frame) == "replay"
    assert refusal(channel.exchange, overtaken) == "replay"


def test_a_forged_high_counter_does_not_lock_the_bem_out(channel):
    frame = channel.seal(EMPTY)
    assert refusal(channel.exchange, frame[:16] + b"\xff" * 8 + frame[24:]) == "bad_seal"


def test_a_result_is_no_bin(channel):
    result = channel.exchange(channel.seal(EMPTY))
    head = LAYOUTS["header"].unpack(result)
    turned = header("bin", head["length"], channel=head["channel"], counter=head["counter"] + 1)
    assert refusal(channel.exchange, result) == "malformed"
    assert refusal(channel.exchange, turned + result[24:]) == "bad_seal"


def test_only_the_roots_certificate_opens_a_channel(inspector, channel):
    good = Credentials.issue(inspector.root)
    for credentials in [
        Credentials.issue(new_key()),
        Credentials(good.key, good.serial + 1, good.certificate),
        Credentials(new_key(), good.serial, good.certificate),
    ]:
        with pytest.raises(RefusedError, match="bad_certificate"):
            Channel(inspector.smi, inspector.identity, credentials)


def test_a_hello_for_another_inspector_or_altered_is_refused(inspector, channel):
    bem, ephemeral = Credentials.issue(inspector.root), point(new_key())
    elsewhere = hello(inspector.smi, point(new_key()), bem, ephemeral)
    assert refusal(inspector.smi, elsewhere) == "bad_signature"
    good = hello(inspector.smi, inspector.identity, bem, ephemeral)
    assert refusal(inspector.smi, flipped(good, 8 * (24 + 40))) == "bad_signature"
    assert body_of(inspector.smi(good), "welcome")


def test_a_point_off_the_curve_is_refused(inspector, channel):
    bem, off_curve = Credentials.issue(inspector.root), flipped(point(new_key()), 100)
    frame = hello(inspector.smi, inspector.identity, bem, off_curve)
    assert refusal(inspector.smi, frame) == "malformed"


def test_a_replayed_hello_is_stale(inspector, channel):
    assert refusal(inspector.smi, channel.hello) == "stale_challenge"


def test_a_new_channel_replaces_the_old_only_once_confirmed(inspector):
    old = inspector.connect()
    old.run([])
    new = inspector.connect()
    old.run([])
    assert refusal(inspector.smi, flipped(new.seal(EMPTY), 8 * 30)) == "bad_seal"
    old.run([])
    new.run([])
    assert refusal(inspector.smi, old.seal(EMPTY)) == "unknown_channel"


def test_a_signed_bin_needs_the_bems_own_signature(channel):
    assert channel.run([], signed=True).head["verify_ns"] > 0
    assert refusal(channel.exchange, channel.seal(EMPTY, signer=new_key())) == "bad_signature"


def test_a_malformed_bin_behind_a_good_seal_is_refused(channel):
    one = encode_bin([Task(0, parameters=b"abc")])
    too_many = struct.pack("<IHH", 100, 0xFFFF, 0)
    for text in [b"", one[:-1], one[:20], one + b"\0", too_many, encode_bin([], options=4)]:
        assert refusal(channel.exchange, channel.seal(text)) == "malformed"


def test_junk_is_refused(channel):
    for frame in [
        header("knock", 1) + b"x",
        header("knock", 0, counter=1),
        header("hello", 0),
        header("welcome", 0),
        header("bin", 0xFFFFFFFF),
    ]:
        assert refusal(channel.exchange, frame) == "malformed"


def test_the_largest_bin_is_answered(channel):
    tasks = [Task(0xFFFF)] * ((65536 - 24 - 16 - 8) // 36)
    statuses = [entry.status for entry in channel.run(tasks).entries]
    assert statuses == ["unknown_primitive"] * len(tasks)


def test_junk_does_not_use_up_the_rate_of_bins(start, machine):
    channel = start(machine, "--max-bins-per-minute", "1").channel
    for _ in range(50):
        assert refusal(channel.exchange, flipped(channel.seal(EMPTY), 8 * 30)) == "bad_seal"
    channel.run([])
    held_back = channel.seal(EMPTY)
    with pytest.raises(RefusedError, match="throttled"):
        channel.open(channel.exchange(held_back))
    assert refusal(channel.exchange, held_back) == "replay"


def test_only_the_inspector_can_say_that_it_held_a_bin_back(channel):
    result = channel.exchange(channel.seal(EMPTY))
    relabelled = result[:6] + bytes([ENUMS["kind"]["throttled"]]) + result[7:]
    with pytest.raises(InvalidTag):
        channel.open(relabelled)


def test_a_clock_that_the_os_moves_on_does_not_lift_the_rate_limits(start, machine):
    probed = start(machine, "--max-bins-per-minute", "1", "--max-handshakes-per-minute", "1")
    probed.hosted.ask("fault", bytes([ENUMS["fault"]["clock_leaps"]]))
    assert probed.channel.run([]).head["time_ns"] > 60 * 10**9
    with pytest.raises(RefusedError, match="throttled"):
        probed.channel.run([])
    with pytest.raises(RefusedError, match="rate_limit"):
        probed.hosted.connect()


def test_handshakes_have_a_rate_of_their_own(start, machine):
    probed = start(machine, "--max-handshakes-per-minute", "1")
    with pytest.raises(RefusedError, match="rate_limit"):
        probed.hosted.connect()
    assert probed.channel.run([]).head["rejects"] == 0


def test_a_revoked_serial_is_refused(start, machine):
    hosted = start(machine, "--min-serial", "1").hosted
    with pytest.raises(RefusedError, match="revoked"):
        Channel(hosted.smi, hosted.identity, Credentials.issue(hosted.root, serial=0))


def test_a_handshake_with_a_newer_key_revokes_the_older_ones(start, machine):
    probed = start(machine)
    hosted, old = probed.hosted, probed.channel

    def connect(credentials):
        return Channel(hosted.smi, hosted.identity, credentials)

    old.run([])
    newer = Credentials.issue(hosted.root, serial=2)
    for unproven in (Credentials.issue(new_key(), serial=9), Credentials.issue(hosted.root, 9)):
        frame = hello(hosted.smi, hosted.identity, unproven, point(new_key()))
        assert refusal(hosted.smi, flipped(frame, 8 * 60)) in ("bad_certificate", "bad_signature")
    old.run([])

    connect(newer)
    assert refusal(hosted.smi, old.seal(EMPTY)) == "unknown_channel"
    with pytest.raises(RefusedError, match="revoked"):
        connect(Credentials.issue(hosted.root, serial=1))
    connect(newer).run([])


def test_handshakes_and_signatures_do_not_use_up_the_arena(start, machine):
    hosted = start(machine).hosted
    for _ in range(400):  # a kilobyte or two leaked in each would fill it
        assert hosted.connect().run([], signed=True).head["rejects"] == 0


def test_each_start_has_a_new_identity(start, machine):
    assert start(machine).hosted.identity != start(machine).hosted.identity


def test_it_refuses_to_work_without_the_cpus_randomness(start, machine):
    with pytest.raises(RimmError, match="no RDSEED or RDRAND"):
        start(machine, "--without", "random")
