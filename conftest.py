"""Kernels, lab nodes and snapshots that all tests share. Leave a node as you found it."""

import os
import signal

import pytest

from harness import rimm
from lab_nodes import booted
from rimm_compiler.fetch.sources import fetch_kernel


def pytest_configure():
    # A terminated run must still stop its nodes.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _own_state(tmp_path_factory):
    """Scans of snapshots keep their baselines in the user's state folder."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def kernel():
    return fetch_kernel("6.1-cloud")


@pytest.fixture(scope="session")
def kernel_612():
    return fetch_kernel("6.12-cloud")


@pytest.fixture(scope="session")
def _node(kernel):
    with booted(kernel, "--cpu", "max,la57=off") as running:
        yield running


@pytest.fixture(scope="session")
def _node_612(kernel_612):
    with booted(kernel_612, "--cpu", "max", "--append", "pti=on") as running:
        yield running


@pytest.fixture
def node(_node):
    """Linux 6.1 on two CPUs with four-level paging. It must outlive the test."""
    yield _node
    _node.assert_alive()


@pytest.fixture
def node_612(_node_612):
    """Linux 6.12 on two CPUs with five-level paging and PTI. It must outlive the test."""
    yield _node_612
    _node_612.assert_alive()


def _snapshot_of(running, tmp_path_factory):
    path = tmp_path_factory.mktemp("snapshot") / "node.snapshot"
    running.exec("modprobe dummy")
    rimm("lab", "snapshot", running.folder, "-o", path)
    running.exec("rmmod dummy")
    yield path
    path.unlink()


@pytest.fixture(scope="session")
def snapshot(_node, tmp_path_factory):
    yield from _snapshot_of(_node, tmp_path_factory)


@pytest.fixture(scope="session")
def snapshot_612(_node_612, tmp_path_factory):
    yield from _snapshot_of(_node_612, tmp_path_factory)
