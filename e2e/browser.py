"""Headless Chromium for the report's tests. As a program, it takes the README's picture:

browser.py CHROMIUM PAGE PICTURE
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright


@contextmanager
def launch(chromium: Path) -> Iterator[Browser]:
    """Playwright itself turns off the browser's updates and background requests."""
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


def take_picture(chromium: Path, report: Path, picture: Path) -> None:
    with launch(chromium) as browser:
        page = browser.new_page(viewport={"width": 1120, "height": 1080})
        page.goto(report.resolve().as_uri())
        page.wait_for_selector("#size-chart svg")
        page.screenshot(path=picture)


if __name__ == "__main__":
    take_picture(*map(Path, sys.argv[1:]))
