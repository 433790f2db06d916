"""Uses a cluster's console as people would. `sign_in.rs` starts it, and passes its address in."""

import json
import os
import sys
from pathlib import Path

from playwright.sync_api import Browser, Page, expect, sync_playwright

GIVEN = json.loads(sys.argv[1])


def sees(page: Page, text: str) -> None:
    expect(page.locator("main")).to_contain_text(text)


def press(page: Page, name: str, within: str = "body") -> None:
    page.locator(within).get_by_role("button", name=name).first.click()


def picture(page: Page, name: str) -> None:
    if GIVEN["screenshots"]:
        page.screenshot(path=f"{GIVEN['screenshots']}/{name}.png", full_page=True)


def sign_in(browser: Browser, email: str) -> Page:
    page = browser.new_context().new_page()
    page.goto(f"{GIVEN['url']}#/missions")
    sees(page, "Sign in with 127.0.0.1")
    picture(page, "sign-in")
    press(page, "Sign in with")
    page.locator("[name=login]").fill(email)
    page.locator("[name=password]").fill("any")
    press(page, "Sign-in")
    press(page, "Continue")
    return page


def race_pick_and_land(page: Page) -> None:
    expect(page).to_have_url(f"{GIVEN['url']}#/missions")
    page.get_by_role("link", name="New race").first.click()
    page.get_by_label("Task").fill("Give the right answer")
    page.get_by_label("Repository").fill("/etc")
    sees(page, "has to be given by its URL")
    page.get_by_label("Repository").fill(GIVEN["repository"])
    sees(page, "grep -q right answer")
    picture(page, "race-on-a-url")
    press(page, "Start the race")
    expect(page.locator(".log")).to_contain_text("at work")
    Path(os.environ["MARKS"], "go").touch()
    mission = page.url.removesuffix("/live")
    sees(page, "awaiting pick")
    page.goto(f"{mission}/compare")
    press(page, "Pick cmd-1")
    press(page, "Pick", "dialog")
    press(page, "Land")
    press(page, "Land", "dialog")
    expect(page.locator("body")).to_contain_text("Landed")
    page.goto(f"{mission}/ledger")
    sees(page, "lead@example.com")
    picture(page, "ledger-of-a-person")


with sync_playwright() as playwright:
    expect.set_options(timeout=60_000)
    chromium = playwright.chromium.launch(executable_path=GIVEN["chromium"])
    sees(sign_in(chromium, "lead@example.org"), "may not use this console")
    race_pick_and_land(sign_in(chromium, "lead@example.com"))

    reader = sign_in(chromium, "reader@example.com")
    sees(reader, "Give the right answer")
    expect(reader.get_by_role("link", name="New race")).to_have_count(0)

    visitor = chromium.new_context().new_page()
    visitor.goto(f"{GIVEN['url']}?code=stolen&state=guess#/missions")
    sees(visitor, "sign-in was not begun here")
    visitor.get_by_label("Token").fill(GIVEN["token"])
    visitor.keyboard.press("Enter")
    expect(visitor.get_by_role("button", name="Log out")).to_be_visible()
