"""Debian's Chromium, with no window and no traffic of its own."""

import base64
import os
import shutil
from pathlib import Path

from selenium import webdriver

SCREENS = {"phone": (390, 844), "desktop": (1280, 900)}


def chromium(folder):
    """Use it in a `with`. Its profile goes in `folder`."""
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    assert program and driver, "install the packages chromium and chromium-driver"
    options = webdriver.ChromeOptions()
    options.binary_location = program
    quiet = ["disable-quic", "disable-background-networking", "disable-component-update"]
    flags = ["headless", "disable-gpu", "no-first-run", "disable-sync", "disable-dev-shm-usage"]
    for flag in [*flags, *quiet, *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    options.add_argument(f"--user-data-dir={folder / 'profile'}")
    options.add_argument("--window-size=1200,1500")
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def set_screen(browser, name):
    """Makes the window that of one of SCREENS."""
    width, height = SCREENS[name]
    metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": name == "phone"}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)


def fits(browser, name):
    """Whether the page needs no sideways scrolling on that screen."""
    return browser.execute_script("return document.documentElement.scrollWidth") <= SCREENS[name][0]


def keep_screenshots(browser, name):
    """If RIMM_SCREENSHOTS names a folder, saves the whole page there, both light and dark."""
    if not (folder := os.environ.get("RIMM_SCREENSHOTS")):
        return
    for scheme in ("dark", "light"):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        whole = browser.execute_cdp_cmd("Page.getLayoutMetrics", {})["cssContentSize"]
        area = {"clip": whole | {"scale": 1}, "captureBeyondViewport": True}
        shot = browser.execute_cdp_cmd("Page.captureScreenshot", area)
        Path(folder, f"{name}-{scheme}.png").write_bytes(base64.b64decode(shot["data"]))
