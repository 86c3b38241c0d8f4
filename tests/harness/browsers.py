"""Headless Chromium, driven through its own WebDriver."""

import contextlib
import os
import shutil

from selenium import webdriver
from selenium.webdriver.chrome.service import Service

QUIET = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--no-proxy-server",
]


@contextlib.contextmanager
def chromium(server=None):
    """It reaches files, and no address but `server`, which is HOST:PORT."""
    rules = (f"MAP {server} {server}, " if server else "") + "MAP * ~NOTFOUND"
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for argument in [*QUIET, f"--host-resolver-rules={rules}", "--window-size=1300,1300"]:
        options.add_argument(argument)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as driver:
        driver.set_script_timeout(120)
        yield driver
