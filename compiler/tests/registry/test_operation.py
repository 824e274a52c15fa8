"""Running a registry: keys, thresholds, rotation, submissions and serving."""

import json
import shutil
import urllib.error
import urllib.request
from datetime import timedelta

import pytest
import yaml

from rimm_registry import change
from rimm_registry.archive import holds_private_key


def take_offline(world):
    (offline,) = world.keys().glob("registries/*/offline")
    return offline.rename(world.folder / "safe")


def test_private_keys_stay_out_of_the_served_folder(world):
    world.publish("base")
    assert not any(holds_private_key(content) for content in world.state().values() if content)
    assert all(key.stat().st_mode & 0o077 == 0 for key in world.keys().rglob("*.key"))
    assert "inside the registry" in world.run("registry", "init", world.folder, status=2).stderr
    assert "is a registry already" in world.admin("init", status=2).stderr
    shutil.copy(world.keys() / "publisher.key", world.registry)
    assert "publisher.key is a private key" in world.admin("verify", status=1).stdout


def test_daily_work_needs_no_offline_key(world):
    safe = take_offline(world)
    world.publish("base")
    world.admin("refresh")
    world.run("registry", "keygen", who="acme")
    delegate = ["acme", "--names", "acme-*", "--public-key", world.keys("acme") / "publisher.pub"]
    with world.nothing_changes():
        assert "needs 1 of the targets keys" in world.admin("delegate", *delegate, status=2).stderr
        assert "root keys" in world.admin("rotate", "timestamp", status=2).stderr
    world.admin("delegate", *delegate, "--key", safe)
    world.add("base")


def test_consumers_follow_each_rotation_from_the_first_root(world):
    world.publish("base")
    world.add("base")
    before = {role["role"]: role["keyids"] for role in world.admin("roles", "--json").json["roles"]}
    for number, role in enumerate(["timestamp", "snapshot", "targets", "index", "root"], 1):
        world.admin("rotate", role)
        world.run("search")
        next(world.keys().rglob(f"{role}-{before[role][0][:8]}.key")).unlink()
        world.publish("base", f"1.{number}.0")
        assert f"1.{number}.0" in world.run("update").stdout
    world.new_machine()
    world.run("install", "--locked")
    world.admin("verify", "--root", world.registry / "root.json")


def test_a_replaced_timestamp_key_is_no_longer_believed(world):
    world.publish("base")
    stale = shutil.copytree(world.registry, world.folder / "stale")
    world.admin("rotate", "timestamp")
    world.add("base")
    for _ in range(3):
        world.run("registry", "refresh", stale)
    assert "not signed by the keys" in world.add("base", at=stale, status=2).stderr


def test_root_holders_meet_a_threshold_by_cosigning(world):
    world.run("registry", "keygen", who="second")
    world.admin("rotate", "root", "--add", world.keys("second") / "publisher.pub", "--stage")
    assert "root: adds key" in world.admin("cosign", "--yes").stdout
    world.admin("rotate", "root", "--threshold", "2", "--key", world.keys("second"))
    with world.nothing_changes():
        assert (
            "needs 2 of the root keys; 1 signed"
            in world.admin("rotate", "snapshot", status=2).stderr
        )
        assert (
            "3 signatures from 2"
            in world.admin("rotate", "root", "--threshold", "3", status=2).stderr
        )
    world.admin("rotate", "snapshot", "--stage")
    assert "waits" in world.admin("cosign", "--yes").stdout
    assert "snapshot: removes key" in world.admin("cosign", "--yes", who="second").stdout
    assert "is published" in world.admin("cosign", "--yes").stdout
    world.publish("base")
    world.add("base")
    assert world.repository().root.signed.version == 4


def test_a_publisher_with_a_threshold_needs_each_signature(world):
    world.enrol("acme")
    world.run("registry", "keygen", who="partner")
    partner = world.keys("partner") / "publisher.pub"
    world.admin("delegate", "acme", "--public-key", partner, "--threshold", "2")
    world.publish("acme-core", "1.0.0", "--submit", who="acme")
    assert "1 valid signatures by acme, and needs 2" in world.admin("accept", status=1).stdout
    shown = world.admin("cosign", "--publisher", "acme", "--yes", who="partner").stdout
    assert "adds check idtr" in shown
    world.admin("accept")
    world.add("acme-core")


def test_after_a_revocation_a_new_key_must_endorse_the_packs(world):
    world.enrol("acme")
    world.contribute("acme", "acme-core")
    world.admin("revoke", "acme")
    old = world.keys("acme") / "publisher.pub"
    assert "was revoked" in world.admin("delegate", "acme", "--public-key", old, status=2).stderr
    world.run("registry", "keygen", who="renewed")
    world.admin("delegate", "acme", "--public-key", world.keys("renewed") / "publisher.pub")
    world.add("acme-core", status=2)
    refusal = world.publish("acme-core", "1.1.0", "--submit", who="renewed", status=2)
    assert "registry endorse" in refusal.stderr
    assert "acme-core 1.0.0" in world.admin("endorse", "acme", "--submit", who="renewed").stdout
    world.admin("accept")
    world.add("acme-core")
    assert "acme-core" in world.run("search").stdout


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("acme-core", "overlaps acme-*"),
        ("ac*", "overlaps acme-*"),
        ("ba*", "would take base from maintainer"),
        ("*", "not a name or a prefix"),
        ("../x", "not a name or a prefix"),
    ],
)
def test_a_name_has_one_owner(world, names, message):
    world.enrol("acme")
    world.publish("base")
    key = ["--public-key", world.keys("acme") / "publisher.pub"]
    with world.nothing_changes():
        assert message in world.admin("delegate", "rival", "--names", names, *key, status=2).stderr


def test_refresh_renews_what_is_due_and_names_what_it_cannot(world, monkeypatch):
    world.publish("base")
    safe = take_offline(world)
    today = change.now()
    later = today + timedelta(days=720)
    monkeypatch.setattr(change, "now", lambda: later)
    monkeypatch.setattr("rimm_registry.rotation.now", lambda: later)
    done = world.admin("refresh")
    assert "root expires" in done.stderr
    assert "targets expires" in done.stderr
    assert f"Valid until {world.repository().root.signed.expires:%Y-%m-%d}" in done.stdout
    later = today + timedelta(days=1800)
    done = world.admin("refresh", status=2)
    assert "no consumer can install" in done.stderr and not done.stdout
    assert not world.admin("refresh", "--key", safe).stderr
    roles = world.admin("roles", "--json").json["roles"]
    assert min(role["expires"] for role in roles) > f"{later:%Y-%m-%d}"
    world.add("base")


def test_superseded_metadata_does_not_pile_up(world):
    for minor in range(12):
        world.publish("base", f"1.{minor}.0")
    assert len(list(world.registry.glob("metadata/*.snapshot.json"))) == 8
    assert len(list(world.registry.glob("targets/index/*"))) == 8
    assert "12 releases" in world.admin("verify").stdout


def test_a_contributor_submits_from_a_checkout_and_review_says_what_changes(world):
    world.enrol("acme")
    first = "check idtr { measure register(idtr) }\ncheck gdtr { measure register(gdtr) }\n"
    world.contribute("acme", "acme-core", source=first)
    checkout = shutil.copytree(world.registry, world.folder / "checkout")
    assert "add --submit" in world.publish("acme-more", to=checkout, who="acme", status=2).stderr
    submit = {"to": checkout, "who": "acme"}
    world.publish("acme-core", "2.0.0", "--submit", **submit, source=first)
    second = "check idtr { measure register(idtr) every 5s }\ncheck cr4 { measure register(cr4) }\n"
    world.publish("acme-core", "2.0.0", "--submit", **submit, source=second)
    world.publish("acme-more", "1.0.0", "--submit", **submit, needs={"acme-core": ">=1.1"})
    world.run("yank", "acme-core", "1.0.0", "--registry", checkout, "--submit", who="acme")
    submission = checkout / "submissions/acme"
    assert len(list(submission.rglob("*.rimmpack"))) == 2

    with world.nothing_changes():
        (review,) = world.admin("review", submission, "--json", who="nobody").json["submissions"]
    assert review["changes"] == [
        "acme-core 1.0.0 is yanked: no reason given",
        "acme-core 2.0.0 (after 1.0.0)",
        "  changes check idtr: every goes from 1m to 5s",
        "  adds check cr4",
        "  removes check gdtr",
        "acme-more 1.0.0 (new pack)",
        "  adds check idtr",
        "  adds dependency acme-core",
    ]
    assert "-check gdtr { measure register(gdtr) }" in review["diff"]
    assert any("warning[W" in warning for warning in review["warnings"])
    world.admin("accept", submission)
    assert "accepted before" in world.admin("accept", submission).stdout
    world.add("acme-more")
    assert world.installed() == {"acme-core": "2.0.0", "acme-more": "1.0.0"}


def test_a_stable_pack_must_be_free_of_lints_and_tested(world):
    world.enrol("acme")
    stable = {"about": 'maturity = "stable"', "source": "check cr4 { measure register(cr4) }"}
    world.publish("acme-core", "1.0.0", "--submit", who="acme", **stable)
    output = world.admin("accept", status=1).stdout
    assert "warning[W" in output
    assert "is untested" in output


def test_a_submission_counts_only_unedited_current_and_in_its_own_registry(world):
    world.enrol("acme")
    world.publish("acme-core", "1.0.0", "--submit", who="acme")
    kept = shutil.copytree(world.registry / "submissions/acme", world.folder / "kept/acme")
    role = world.registry / "submissions/acme/role.json"
    document = json.loads(role.read_text())
    document["signed"]["expires"] = "2099-01-01T00:00:00Z"
    role.write_text(json.dumps(document))
    assert "0 valid signatures" in world.admin("review", status=1).stdout
    document["signed"]["fraction"] = 0.5
    role.write_text(json.dumps(document))
    assert "is damaged" in world.admin("review", status=1).stdout
    shutil.rmtree(role.parent)
    world.contribute("acme", "acme-other")
    assert "out of date" in world.admin("review", kept, status=1).stdout

    world.registry = world.folder / "elsewhere"
    world.admin("init")
    world.enrol("acme")
    assert "made for another registry" in world.admin("review", kept, status=1).stdout


def test_init_writes_a_guide_and_workflows(world):
    guide = (world.registry / "CONTRIBUTING.md").read_text()
    assert world.repository().anchor.id in guide
    for name in ("review", "refresh"):
        workflow = yaml.safe_load((world.registry / f".github/workflows/{name}.yml").read_text())
        assert f"registry {name}" in workflow["jobs"][name]["steps"][-1]["run"]


def test_the_server_gives_only_the_registrys_plain_files(world):
    (world.registry / "link").symlink_to(world.keys() / "publisher.pub")
    with world.serving() as url:
        with urllib.request.urlopen(f"{url}/root.json") as response:
            assert response.read() == (world.registry / "root.json").read_bytes()
        for path in ("link", ".gitattributes", "metadata/", "%2e%2e/keys/operator/publisher.key"):
            with pytest.raises(urllib.error.HTTPError, match="404"):
                urllib.request.urlopen(f"{url}/{path}")


@pytest.mark.parametrize("staged", [False, True])
def test_the_offline_keys_replace_lost_online_keys(world, staged):
    world.publish("base")
    world.add("base")
    shutil.rmtree(next(world.keys().glob("registries/*/online")))
    with world.nothing_changes():
        assert "rotate DIR online" in world.admin("rotate", "timestamp", status=2).stderr
    if staged:
        world.admin("rotate", "timestamp", "--stage")
        assert "joins" in world.admin("rotate", "snapshot", "--stage").stderr
        with world.nothing_changes():
            assert "would discard it" in world.admin("rotate", "root", status=2).stderr
        shown = world.admin("cosign", "--yes").stdout
        assert "timestamp: adds key" in shown and "snapshot: adds key" in shown
        world.admin("rotate", "index")
    else:
        world.admin("rotate", "online")
    world.publish("base", "1.1.0")
    assert "1.0.0 -> 1.1.0" in world.run("update").stdout
    world.admin("verify")


def test_joining_a_staged_root_signs_nothing_unseen(world):
    world.admin("rotate", "timestamp", "--stage")
    world.admin("rotate", "snapshot", "--stage")
    assert json.loads((world.registry / "staged-root.json").read_text())["signatures"] == []
