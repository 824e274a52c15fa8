"""The daemon's status page, in headless Chromium."""

import os

import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from browser import chromium
from fleet_harness import WRITE_PROTECT, Fleet
from waiting import until

HOSTILE = "<img src=x onerror=document.title=1></td><script>document.title=1</script> & '; --"


@pytest.mark.lab
def test_the_page_shows_a_hostile_title_as_text_and_says_when_it_is_stale(
    tmp_path, kernel, snapshot
):
    with Fleet(tmp_path, kernel, snapshot) as fleet, chromium(tmp_path) as browser:

        def text(selector):
            return browser.execute_script(
                "return document.querySelector(arguments[0]).innerText", selector
            )

        def count(selector):
            return len(browser.find_elements(By.CSS_SELECTOR, selector))

        def acknowledge():
            browser.execute_script("document.querySelector('#alerts button').click()")

        changed, _ = fleet.node("web-01"), fleet.node("web-02")
        fleet.nodes["web-03"] = {"group": "all", "lab": "absent"}
        daemon = fleet.daemon().start().verified("web-01", "web-02")
        changed.flip_cr0(WRITE_PROTECT)
        until(lambda: len(daemon.alerts()) == 2)
        browser.get(daemon.url)
        until(lambda: browser.find_element(By.ID, "welcome").is_displayed())
        assert count("main table") == 0
        browser.find_element(By.ID, "token").send_keys(daemon.token)
        browser.refresh()
        until(lambda: count("#alerts button") == 2 and count("#map .fresh"))
        assert HOSTILE in text("#alerts")
        assert HOSTILE in text("#map")
        assert count("main img, main script") == 0
        assert browser.title.endswith("rimmkit")
        assert count("#map .changed") == 1
        assert "no node is running" in text("#nodes")
        assert "2 CPUs" in text("#map")
        assert "hosted" in text("#nodes")
        browser.save_screenshot(os.environ.get("RIMM_SCREENSHOT", str(tmp_path / "page.png")))

        browser.find_element(By.ID, "token").send_keys("x")
        acknowledge()
        until(lambda: "needs the daemon's token" in text("#refusal"))
        browser.find_element(By.ID, "token").send_keys(Keys.BACKSPACE)
        acknowledge()
        until(lambda: daemon.alerts(acknowledged_by="status page"))

        daemon.stop()
        until(lambda: "No current status" in text("#problems"))
