"""`rimm doctor` names each thing that is wrong, and its cure."""

import pytest

from harness import rimm
from inspector_socket import live_inspector


def troubles(*arguments, status, env=None):
    notes = rimm("doctor", *arguments, "--json", status=status, env=env).json["notes"]
    return {note["subject"]: note for note in notes if note["status"] != "ok"}


def test_a_machine_that_is_set_up_has_no_problem():
    assert troubles(status=0) == {}


def test_each_missing_tool_is_named_with_its_package(tmp_path):
    found = troubles(status=1, env={"PATH": tmp_path})
    assert "qemu-system-x86" in found["lab: emulator"]["cure"]
    assert "acpica-tools" in found["firmware: iasl"]["cure"]
    assert found["fetching"]["status"] == "warning"


def test_a_folder_with_no_node_is_a_problem(tmp_path):
    assert "no node is running" in troubles("--node", tmp_path, status=1)["HCM"]["detail"]


@pytest.mark.lab
def test_a_node_is_healthy_even_while_it_has_an_owner(node):
    assert "rimm/memory" in rimm("doctor", "--node", node.folder).stdout
    with live_inspector(node.folder):
        assert troubles("--node", node.folder, status=0)["Inspector"]["status"] == "warning"
