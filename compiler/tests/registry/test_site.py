"""The catalogue, in a real browser."""

import shlex
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from selenium.webdriver.common.by import By

from browser import SCREENS, chromium, fits, keep_screenshots, set_screen
from harness import ROOT

MARKUP = "<script>document.title='owned'</script><img src=x onerror=\"document.title='owned'\">"
README = f"""# About

Some **bold** text. {MARKUP}

[a script](javascript:document.title='owned') ![a picture](tracker.png)

```rimm
check idt {{ measure memory(@idt_table, length: 4KiB) }} # {MARKUP}
```
"""


LINKS = """# Guide

See [the Check](checks.rimm#L2), [more](<docs/read me.md#the-end>), [tuning](#how-to-tune),
[the base](../linux-settings/README.md), [a folder](docs/), [nothing](../../x) and
[elsewhere](https://example.org/a).

## How to tune
"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("browser")) as running:
        yield running


@contextmanager
def static_host(world):
    """A stock file server, which has the registry under a path that a shell would split."""
    (world.folder / "www/team a&b").mkdir(parents=True)
    (world.folder / "www/team a&b/packs").symlink_to(world.registry)
    handler = partial(SimpleHTTPRequestHandler, directory=world.folder / "www")
    with world.serving(ThreadingHTTPServer(("127.0.0.1", 0), handler)) as url:
        yield f"{url}/team%20a&b/packs"


def shown(browser, selector):
    script = """return [...document.querySelectorAll(arguments[0])]
        .filter(it => !it.closest("[hidden]")).map(it => it.textContent.trim())"""
    return browser.execute_script(script, selector)


def run_install_command(world, browser):
    (command,) = shown(browser, "#install")
    words = shlex.shlex(command, posix=True, punctuation_chars=True)
    words.whitespace_split = True
    world.run(*list(words)[1:])


def test_the_catalogue_can_be_searched_and_shows_markup_as_text(world, browser, tmp_path):
    world.run("publish", "linux-core", "--registry", world.registry)
    source = f'check idtr {{\n  title "<b>bold</b>"\n  measure register(idtr) # {MARKUP}\n}}\n'
    about = f"description = '''{MARKUP}'''\nkeywords = ['<i>gates</i>']\nkernels = ['6.1-cloud']"
    (world.pack("marked", "1.1.0") / "README.md").write_text(README)
    world.publish("marked")
    world.publish("marked", "1.1.0", source=source, about=about, needs={"linux-core": ">=1"})
    world.run("yank", "marked", "1.0.0", "--registry", world.registry, "--reason", MARKUP)
    world.admin("site")

    def texts(selector):
        found = browser.find_elements(By.CSS_SELECTOR, selector)
        return [element.text for element in found if element.is_displayed()]

    def assert_inert(name):
        assert browser.save_screenshot(tmp_path / f"{name}.png")
        planted = "main :is(script, img, b, i, [onerror], [href^=javascript])"
        assert not browser.find_elements(By.CSS_SELECTOR, planted)
        assert "owned" not in browser.title
        assert browser.get_log("browser") == []

    with world.serving() as url:
        browser.get(f"{url}/catalogue/")
        assert texts("#packs li > a") == ["linux-core", "marked"]
        assert_inert("index")
        browser.find_element(By.ID, "query").send_keys("GATES mark")
        assert texts("#packs li > a") == ["marked"]
        browser.find_element(By.ID, "stable").click()
        assert texts("#count") == ["0 of 2"]
        browser.find_element(By.ID, "stable").click()

        browser.find_element(By.LINK_TEXT, "marked").click()
        assert_inert("pack")
        assert texts("#description") == [MARKUP]
        assert MARKUP in texts("#readme")[0]
        assert texts("#readme strong") == ["bold"]
        assert texts("#checks :is(h3 a, .title)") == ["idtr", "<b>bold</b>"]
        assert texts("#facts dd")[:4] == [
            "maintainer",
            "not given",
            "not run by this registry",
            "6.1-cloud",
        ]
        assert f"1.0.0 yanked {MARKUP}" in texts("#versions td")
        keyword = browser.find_element(By.CSS_SELECTOR, ".source .kd")
        plain = browser.find_element(By.TAG_NAME, "body").value_of_css_property("color")
        assert (keyword.text, keyword.value_of_css_property("color") != plain) == ("check", True)

        world.run(*texts("#install")[0].split()[1:])
        assert world.installed()["marked"] == "1.1.0"
        browser.find_element(By.LINK_TEXT, "linux-core").click()
        assert "syscall_entry" in texts("#checks a")


@pytest.mark.parametrize("screen", SCREENS)
def test_a_reader_goes_from_a_search_to_an_installed_pack(world, browser, screen):
    world.run("publish", "linux-settings", "--registry", world.registry)
    (guide := world.pack("guide", "2.0.0") / "docs").mkdir()
    (guide / "read me.md").write_text(f"[back](../README.md) {'wide' * 60}\n\n# The end\n")
    (guide.parent / "README.md").write_text(LINKS)
    slower = 'check idtr {\n  title "The IDT stays put"\n  every 1d\n  measure register(idtr)\n}\n'
    world.publish("guide")
    world.publish("guide", "2.0.0", source=slower)
    world.admin("site")
    set_screen(browser, screen)

    with static_host(world) as url:
        browser.get(f"{url}/catalogue/")
        for words, match in [
            ("T1562.001", "attack.t1562.001"),
            ("kptr_restrict", "kptr_restrict, @kptr_restrict"),
            ("@AA_G_profile", "@aa_g_profile_mode"),
        ]:
            browser.find_element(By.ID, "query").clear()
            browser.find_element(By.ID, "query").send_keys(words)
            assert shown(browser, "#packs li > a, .matches") == ["linux-settings", f"Has {match}"]
        assert fits(browser, screen)
        keep_screenshots(browser, f"catalogue-{screen}")

        browser.find_element(By.LINK_TEXT, "linux-settings").click()
        keep_screenshots(browser, f"pack-{screen}")
        assert fits(browser, screen)
        (checks,), (parameters,) = shown(browser, "#checks"), shown(browser, "#parameters")
        assert "kptr_restrict" in shown(browser, "#checks h3 a") and "${" not in checks
        assert "This setting hides kernel addresses." in checks
        assert "An administrator's change to kernel.kptr_restrict, until" in checks
        assert "value(@kptr_restrict, width: 4)" in checks
        assert "poweroff_commands" in parameters and '["/sbin/poweroff"]' in parameters
        run_install_command(world, browser)
        assert "linux-settings" in world.installed()

        browser.back()
        browser.refresh()
        assert browser.find_element(By.ID, "query").get_property("value") == "@AA_G_profile"
        assert shown(browser, "#count") == ["1 of 2"]

        browser.get(f"{url}/catalogue/packs/guide/")
        keep_screenshots(browser, f"changes-{screen}")
        (change,) = shown(browser, "#changes li")
        assert "Changes since 1.0.0" in shown(browser, "h2")
        assert "check idtr" in change and "1d" in change
        assert fits(browser, screen)
        for link, target in [
            ("the Check", 'title "The IDT stays put"'),
            ("more", "The end"),
            ("tuning", "How to tune"),
            ("a folder", "docs/read me.md"),
        ]:
            browser.find_element(By.LINK_TEXT, link).click()
            assert shown(browser, ":target") == [target]
        assert shown(browser, ".prose a:not([href])") == ["nothing"]
        assert shown(browser, "a[href='https://example.org/a']") == ["elsewhere"]
        browser.find_element(By.LINK_TEXT, "the base").click()
        assert browser.title.startswith("linux-settings")


def test_the_install_command_brings_a_plugin_along_and_no_yanked_pack(world, browser):
    detour = ROOT / "examples/plugins/detour"
    world.run("publish", detour, "--registry", world.registry)
    world.run("publish", detour / "pack", "--registry", world.registry, "--plugin", detour)
    world.publish("gone")
    world.run("yank", "gone", "1.0.0", "--registry", world.registry, "--reason", "wrong")
    world.admin("site")
    pages = (world.registry / "catalogue/packs").as_uri()

    browser.get(f"{pages}/detours/index.html")
    assert "code that runs in SMM" in shown(browser, ".notice")[0]
    run_install_command(world, browser)
    assert set(world.installed()) == {"detours", "example-detour"}
    browser.get(f"{pages}/gone/index.html")
    assert shown(browser, "#install") == []
    assert "none to install" in shown(browser, "#no-install")[0]


def test_a_rebuild_drops_revoked_packs_and_spares_other_folders(world):
    world.enrol("acme")
    world.contribute("acme", "acme-core")
    page = world.registry / "catalogue/packs/acme-core/index.html"
    world.admin("site", "--url", "https://packs.example")
    assert "https://packs.example" in page.read_text()
    world.admin("revoke", "acme")
    world.admin("site")
    assert not page.exists()
    with world.nothing_changes():
        assert "holds other files" in world.admin("site", "-o", world.registry, status=2).stderr
