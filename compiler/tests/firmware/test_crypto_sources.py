"""The build's own library descriptions never reach the EDK2 tree that it was given."""

from rimm_firmware.crypto_sources import link_sources
from rimm_firmware.sources import write_changed


def test_a_description_is_not_written_through_an_earlier_link(tmp_path):
    edk2, workspace = tmp_path / "edk2", tmp_path / "workspace"
    first, beside, elsewhere = "Pkg/One/first.inf", "Pkg/One/beside.inf", "Pkg/Two/other.inf"
    originals = dict.fromkeys((first, beside, elsewhere, "Pkg/One/code.c"), b"theirs")
    write_changed(edk2, originals)
    workspace.mkdir()

    for ours in ([first], [first, beside, elsewhere]):
        link_sources(workspace, edk2, ours)
        write_changed(workspace, dict.fromkeys(ours, b"ours"))

        assert {name: (edk2 / name).read_bytes() for name in originals} == originals
        seen = {name: (workspace / name).read_bytes() for name in originals}
        assert seen == originals | dict.fromkeys(ours, b"ours")
