"""`rimm-hcm`, built for this machine, with the hosted Inspector in the place of a board."""

import subprocess

import pytest

from bmc_relay import KEY_SIZE, PIN, RIMM_HCM, Board, Redfish, Relay, configure
from harness import ROOT, rimm
from hcm_process import serving
from lab_nodes import Node

pytestmark = pytest.mark.lab

OTHER_KEY = b"\4" + b"\7" * 64
WRITE_PROTECT = "check write_protect { measure register(cr0, mask: bit(16)) expect bit(16) }"


@pytest.fixture
def board(tmp_path, snapshot):
    with Board(tmp_path, snapshot) as made:
        yield made


@pytest.fixture
def config(tmp_path, board):
    return configure(tmp_path, **board.settings, state="boot.json")


def check(config, status=0):
    done = subprocess.run([RIMM_HCM, "check", config], capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def flip_write_protect(board):
    record = bytearray(board.inspector.ask("get_cpu", bytes(4)))
    record[2] ^= 1
    board.inspector.ask("set_cpu", bytes(4) + record)


def test_it_conforms_and_carries_a_scan_that_finds_a_drill(board, config, kernel, tmp_path):
    (pack := tmp_path / "own.rimm").write_text(WRITE_PROTECT)
    node = Node(tmp_path / "remote", kernel)
    with Relay(config) as relay:
        board.boot()
        assert relay.settled() == {"kind": "ready", "key": board.inspector.identity.hex()}
        assert relay.failures("--reset") == []
        place = relay.address, "--credentials", relay.operator
        with serving("connect", node.folder, *place, "--json"):
            assert node.scan(pack).statuses == {"write_protect": "unchanged"}
            flip_write_protect(board)
            assert node.scan(pack, status=1).statuses == {"write_protect": "changed"}
            flip_write_protect(board)
            assert node.scan(pack).statuses == {"write_protect": "unchanged"}
    assert relay.process.returncode == 0
    assert set(board.memory[: board.OFFSET] + board.memory[-board.OFFSET :]) == {0xA5}
    assert "cannot reach the HCM" in rimm("hcm", "connect", node.folder, *place, status=2).stderr


def test_only_a_key_from_before_post_complete_is_pinned(board, config):
    with Relay(config) as relay:
        board.reset()
        board.signal(post_complete=True)
        # What the OS could do on a board whose Inspector did not start.
        board.signal(post_complete=False)
        board.publish("waiting", OTHER_KEY)
        board.signal()
        assert "no key pinned by POST-complete" in relay.state()["reason"]
        assert relay.ask("exchange", frame="00")["error"]["kind"] == "unmeasured"
        assert board.read(PIN, KEY_SIZE) == bytes(KEY_SIZE)

        board.reset()
        assert (board.read(0, 4), relay.state()) == (bytes(4), {"kind": "booting"})
        assert "booting" in relay.ask("exchange", frame="00")["error"]["cause"]

        board.boot()
        ready = relay.settled()
        assert (ready["kind"], relay.ask("status")["ok"]["alerts"]) == ("ready", [])
        board.publish("waiting", OTHER_KEY)
        status = relay.ask("status")["ok"]
        assert status["alerts"] == ["a key appeared in the mailbox outside the boot window"]
        assert status["state"] == ready


def test_post_complete_is_asked_for_again_after_the_key_is_read(board, config):
    def hand_over_right_after_this_look():
        levels = board.levels
        board.levels, board.sense = levels | {"post_complete": True}, sense
        board.publish("waiting", OTHER_KEY)
        return levels

    with Relay(config) as relay:
        board.reset()
        sense, board.sense = board.sense, hand_over_right_after_this_look
        assert "after the firmware had handed over" in relay.settled()["reason"]
        assert board.read(PIN, KEY_SIZE) == bytes(KEY_SIZE)


def test_a_boot_outlives_a_restart_of_the_relay_but_not_a_crash(board, config):
    with Relay(config) as relay:
        board.boot()
        relay.settled()
        assert relay.failures() == []
        before = relay.ask("status")
    with Relay(config) as relay:
        assert relay.ask("status") == before
        # One rule is that the count of SMIs is the Inspector's own.
        assert relay.failures() == []
        relay.process.kill()
    # The OS can lower POST-complete and offer a key, so neither shows that the host is booting.
    board.levels = board.levels | {"post_complete": False}
    board.publish("waiting", OTHER_KEY)
    with Relay(config) as relay:
        assert "was not running when the host was last reset" in relay.state()["reason"]
        assert relay.ask("reset") == {"ok": {}}
        assert relay.state()["kind"] == "ready"
    board.publish("missed", OTHER_KEY)
    with Relay(config) as relay:
        assert relay.state()["kind"] == "failed"


def test_no_smi_is_raised_while_the_os_settles(board, tmp_path):
    with Relay(configure(tmp_path, **board.settings, settle_s=600)) as relay:
        board.boot()
        board.signal()
        assert "booting" in relay.ask("exchange", frame="00")["error"]["cause"]


def test_a_reset_goes_through_redfish(board, tmp_path):
    press, board.press_reset = board.press_reset, None
    with Redfish(tmp_path, press) as redfish:
        config = configure(tmp_path, **board.settings, redfish=redfish.settings)
        assert "send ForceRestart to https://127.0.0.1:" in check(config)
        with Relay(config) as relay, relay.owned() as ask:
            redfish.system["PowerState"] = "Off"
            assert ask("reset") == {"ok": {}}
            first, redfish.system["PowerState"] = ask("status")["ok"], "On"
            assert ask("reset") == {"ok": {}}
            second = ask("status")["ok"]
            assert first["state"]["kind"] == second["state"]["kind"] == "ready"
            assert first["state"] != second["state"] and first["boot_id"] != second["boot_id"]

            def cause():
                return ask("reset")["error"]["cause"]

            redfish.refusal = "The system is being updated."
            assert "503 Service Unavailable: The system is being updated." in cause()
            redfish.action["ResetType@Redfish.AllowableValues"] = ["PowerCycle"]
            assert 'has no ForceRestart, but only ["PowerCycle"]' in cause()
            del redfish.system["Actions"]
            assert "offers no ComputerSystem.Reset" in cause()
            redfish.password = "another"
            assert ask("reset")["error"]["kind"] == "denied"
            assert (redfish.resets, ask("status")["ok"]) == (["On", "ForceRestart"], second)

        stranger = redfish.settings | {"ca": "tls/ca.pem"}
        assert "certificate" in check(configure(tmp_path, **board.settings, redfish=stranger), 2)
        (tmp_path / "password").chmod(0o644)
        assert "chmod 600" in check(config, 2)


def test_check_shows_the_lines_and_names_what_is_wrong(board, config, tmp_path):
    before = board.memory[:]
    assert "the platform's reset is asserted, and POST-complete is not asserted" in check(config)
    assert board.memory[:] == before
    line = {"chip": "device", "line": 1, "active_low": False}
    gpio = dict.fromkeys(("smi", "platform_reset", "post_complete"), line)
    mailbox = board.settings["mailbox"]
    for settings, named in [
        (board.settings | {"lines_socket": "none.sock"}, "cannot reach the host's lines"),
        (board.settings | {"mailbox": mailbox | {"device": "none"}}, "cannot map"),
        (board.settings | {"credentials": "none"}, "ca.pem"),
        (board.settings | {"format": 2}, "its format is 2"),
        ({"mailbox": mailbox, "gpio": gpio}, "cannot use gpio.smi on"),
    ]:
        assert named in check(configure(tmp_path, **settings), 2)


def test_it_needs_none_of_the_daemons_libraries():
    command = ["cargo", "tree", "--locked", "-p", "rimm-relay", "-e", "normal", "--prefix", "none"]
    tree = subprocess.check_output(command, cwd=ROOT / "runtime", text=True)
    own = {line.split()[0] for line in tree.splitlines() if line.startswith("rimm")}
    assert own == {f"rimm-{x}" for x in ("relay", "hcm", "inband", "wire", "files", "error")}
