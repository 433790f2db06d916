"""What the scripts that use the console as a person would have in common."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Locator, Page, expect, sync_playwright

GIVEN = json.loads(sys.argv[1])
HOME = GIVEN["link"].split("#")[0]
DESK, PHONE = (1440, 900), (390, 844)


def look(page: Page, name: str) -> None:
    """Once the page has loaded, it has to fit a desk and a phone."""
    expect(page.locator(".loading")).to_have_count(0)
    for suffix, (width, height) in [("-phone", PHONE), ("-dark", DESK), ("", DESK)]:
        page.set_viewport_size({"width": width, "height": height})
        page.emulate_media(color_scheme="dark" if suffix == "-dark" else "light")
        assert page.locator("html").evaluate("it => it.scrollWidth") <= width, f"{name} is too wide"
        if GIVEN["screenshots"]:
            page.screenshot(path=f"{GIVEN['screenshots']}/{name}{suffix}.png", full_page=True)


def go(page: Page, path: str, text: str) -> None:
    page.goto(f"{HOME}#/{path}")
    sees(page, text)


def sees(page: Page, text: str) -> None:
    expect(page.locator("main")).to_contain_text(text)


def button(scope: Page | Locator, name: str) -> Locator:
    return scope.get_by_role("button", name=name).first


def confirm(page: Page, verb: str) -> None:
    button(page.locator("dialog"), verb).click()
    expect(page.locator("dialog")).to_have_count(0)


@contextmanager
def open_tab() -> Iterator[Page]:
    """A tab in which no script of the console's may fail, and nothing may come from another machine."""
    with sync_playwright() as playwright:
        surroundings = {**os.environ, "PATH": GIVEN["path"]}
        browser = playwright.chromium.launch(executable_path=GIVEN["chromium"], env={**surroundings})
        tab = browser.new_context().new_page()
        expect.set_options(timeout=60_000)
        faults: list[str] = []
        local = ("http://127.0.0.1:", "file:", "data:")
        tab.on("pageerror", lambda error: faults.extend([] if "paint" in error.message else [f"{error.stack}"]))
        tab.on("console", lambda message: faults.extend([message.text] if "Policy" in message.text else []))
        tab.on("request", lambda request: faults.extend([] if request.url.startswith(local) else [request.url]))
        try:
            yield tab
        finally:
            print(tab.locator("body").inner_text()[:3000], faults, file=sys.stderr)
        assert not faults
