import json
import subprocess

from rimm_compiler.bundle import Bundle


def test_a_signature_is_plain_ecdsa_over_the_bundle(world):
    bundle, public = world.project / "checks.bundle", world.keys() / "bundle.pub"
    Bundle({}, {}).write(bundle)
    assert (
        "is missing"
        in world.run("sign", bundle, "--verify", world.keys() / "publisher.pub", status=2).stderr
    )
    world.run("sign", bundle)
    document = json.loads((world.project / "checks.bundle.sig").read_text())
    assert document["format"] == 1
    (der := world.folder / "der").write_bytes(bytes.fromhex(document["signature"]))
    subprocess.run(
        ["openssl", "dgst", "-sha256", "-verify", public, "-signature", der, bundle], check=True
    )

    world.run("sign", bundle, "--verify", public)
    world.run("sign", bundle, "--verify", world.keys() / "publisher.pub", status=1)
    Bundle({"checks": []}, {}).write(bundle)
    world.run("sign", bundle, "--verify", public, status=1)
    assert "is not a Bundle" in world.run("sign", der, status=2).stderr
