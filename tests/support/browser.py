"""Headless Chromium, for the tests and benchmarks of what lookback draws."""

import contextlib
import os
import shutil
from typing import Iterator, Sequence

from selenium import webdriver
from selenium.webdriver.chrome.service import Service

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--disable-smooth-scrolling",
    # The pages are files, and the browser has no business on a network.
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


def find(program: str) -> str:
    path = shutil.which(program)
    assert path, f"no {program} on PATH: install chromium and chromium-driver"
    return path


@contextlib.contextmanager
def chromium(
    width: int = 1400, height: int = 900, scale: float = 1, flags: Sequence[str] = ()
) -> Iterator[webdriver.Chrome]:
    """A Selenium driver whose pages are this size."""
    options = webdriver.ChromeOptions()
    options.binary_location = find("chromium")
    for flag in [*FLAGS, *flags] + ["--no-sandbox"] * (os.geteuid() == 0):
        options.arguments.append(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(service=Service(find("chromedriver")), options=options) as driver:
        metrics = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        yield driver
