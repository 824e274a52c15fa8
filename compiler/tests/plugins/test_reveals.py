"""Manifests, policies and the wire format have the same names for what leaves SMM."""

import pytest

from rimm_compiler.plugins import load_catalog, load_plugin
from rimm_compiler.plugins.reveals import KINDS
from rimm_dsl.errors import RimmError
from rimm_firmware.plugins.generate import catalog_files
from rimm_firmware.wire import ENUMS


def declaring(write_plugin, names):
    return write_plugin(edit=("[plugin]", f"[plugin]\nreveals = {names}"))


def test_the_wire_format_has_a_bit_for_each_kind():
    assert set(ENUMS["reveal"]) == set(KINDS)


@pytest.mark.parametrize("names", [["sites", "bulk"], ["patch-sites", "memory", "sites"]], ids=str)
def test_a_manifest_of_any_release_declares_the_same_bits(write_plugin, names):
    folder = declaring(write_plugin, names)
    assert set(load_plugin(folder).manifest.plugin.reveals) == {"sites", "bulk"}
    assert ".reveals = 0x50," in catalog_files(load_catalog([folder]))["rimm_primitives.c"]


def test_a_wrong_name_in_a_manifest_gets_the_right_one(write_plugin):
    with pytest.raises(RimmError, match=r"plugin\.reveals: .*did you mean `labels`"):
        load_plugin(declaring(write_plugin, ["label"]))
