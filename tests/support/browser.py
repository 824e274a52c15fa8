"""Debian's Chromium, with no window and no traffic of its own."""

import os
import shutil

from selenium import webdriver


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
