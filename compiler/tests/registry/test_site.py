"""The catalogue, in a real browser."""

import shutil

import pytest
from selenium.webdriver.common.by import By

from browser import chromium

MARKUP = "<script>document.title='owned'</script><img src=x onerror=\"document.title='owned'\">"
README = f"""# About

Some **bold** text. {MARKUP}

[a script](javascript:document.title='owned') ![a picture](tracker.png)

```rimm
check idt {{ measure memory(@idt_table, length: 4KiB) }} # {MARKUP}
```
"""


@pytest.fixture
def browser(tmp_path):
    with chromium(tmp_path) as running:
        yield running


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
        assert texts("#checks td")[:2] == ["idtr", "<b>bold</b>"]
        assert texts("#facts dd")[:4] == ["maintainer", "not given", "no kernel", "6.1-cloud"]
        assert f"1.0.0 yanked {MARKUP}" in texts("#versions td")
        keyword = browser.find_element(By.CSS_SELECTOR, ".source .kd")
        plain = browser.find_element(By.TAG_NAME, "body").value_of_css_property("color")
        assert (keyword.text, keyword.value_of_css_property("color") != plain) == ("check", True)

        shutil.copy(world.registry / "root.json", world.project)
        world.run(*texts("#install")[0].split()[1:])
        assert world.installed()["marked"] == "1.1.0"
        browser.find_element(By.LINK_TEXT, "linux-core").click()
        assert "syscall_entry" in texts("#checks a")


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
