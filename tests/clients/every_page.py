"""Uses every page of the console. `agents/console.rs` makes the missions, and passes them in."""

import os
import subprocess
from pathlib import Path

from browser import GIVEN, button, confirm, go, look, open_tab, sees
from playwright.sync_api import Page, expect

MARKUP = "<img src=x onerror=alert(1)>"


def log_in(page: Page) -> None:
    go(page, "inbox", "Log in")
    page.get_by_label("Token").fill("guess")
    page.keyboard.press("Enter")
    sees(page, "not in force")
    look(page, "login")
    page.goto(GIVEN["link"])
    expect(page.locator(".inbox article")).to_have_count(6)
    assert "login" not in page.url
    look(page, "inbox")


def compare(page: Page, name: str) -> None:
    sees(page, "Why claude-1 leads")
    expect(page.locator(".candidate")).to_have_count(3)
    expect(page.locator(".candidate .added .keyword").first).to_have_text("if")
    crossed = page.locator("tbody", has_text="with the tests of claude-1")
    expect(crossed.locator("tr", has_text="new_year").locator("td")).to_have_text(["✗", "✓", "✗", "·"])
    expect(page.locator(".pair .added").first).to_contain_text("toordinal")
    look(page, name)
    page.get_by_label("To", exact=True).select_option("hasty-3")
    expect(page.locator(".pair .added").first).to_contain_text("text = text.replace")


def read_pages(page: Page) -> None:
    go(page, f"missions/{GIVEN['race']}", "Between two")
    compare(page, "compare")
    go(page, f"missions/{GIVEN['race']}/live", "Bash cat dates.py")
    page.get_by_text("Why it ran there").click()
    sees(page, "chosen")
    look(page, "live")
    go(page, f"missions/{GIVEN['race']}/ledger", "The record is whole")
    look(page, "ledger")
    go(page, f"missions/{GIVEN['graph']}", "Merge queue")
    expect(page.locator(".graph path")).to_have_count(5)
    look(page, "graph")
    page.locator(".node", has_text="storage").click()
    sees(page, "storage.py")
    go(page, "hosts", "limited by")
    button(page, "Why there?").click()
    look(page, "hosts")
    go(page, "agents", "Spending by day")
    look(page, "agents")
    go(page, "replays", "too few to tell")
    expect(page.locator(".plot circle")).to_have_count(4)
    look(page, "replays")
    go(page, "missions", "Colour the weekends")
    look(page, "missions")
    page.get_by_label("Search").fill("WEEKS iso")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_label("State").select_option("Complete")
    sees(page, "No mission matches")
    go(page, "missions/absent", "no mission")
    look(page, "error")


def scroll_rows(page: Page) -> None:
    go(page, f"missions/{GIVEN['fanout']}", "module_1.py")
    button(page, "module_3.py").click()
    look(page, "rows")
    page.keyboard.press("Escape")
    for kind, last in [("all", "module_450.py"), ("hold", "module_443.py")]:
        page.locator(".chip", has_text=kind).click()
        expect(page.locator(".chip", has_text=kind)).to_have_attribute("aria-pressed", "true")
        page.locator(".port").press("End")
        sees(page, last)
        assert page.locator(".entry").count() < 30


def decide(page: Page) -> None:
    go(page, "inbox", "Which <colour>?")
    button(page, "Review").click()
    look(page, "approve")
    confirm(page, "Approve")
    button(page.locator("article", has_text="What is <b>the</b> name?"), "Answer").click()
    page.get_by_label("A b", exact=True).check()
    look(page, "dispute")
    confirm(page, "Decide")
    expect(page.get_by_text("The judge asks: ")).to_have_count(0)
    button(page, "Answer").click()
    page.get_by_label("Your answer").fill("Blue")
    confirm(page, "Send")
    expect(page.locator(".inbox article")).to_have_count(3)

    go(page, f"missions/{GIVEN['judged']}", "Assumes that the year starts on a Monday.")
    look(page, "judged")
    button(page, "Pick cmd-1").click()
    subprocess.run([GIVEN["regatta"], "continue", GIVEN["judged"], "Again"], capture_output=True, check=False)
    button(page.locator("dialog"), "Pick").click()
    expect(page.locator("dialog")).to_contain_text("has changed since it was shown")
    page.keyboard.press("Escape")
    sees(page, "round 2")
    button(page, "Abandon").click()
    confirm(page, "Abandon")
    sees(page, "abandoned")


def race_by_keyboard(page: Page) -> None:
    go(page, "race", "Describe the task")
    page.get_by_label("Task").fill("Accept ordinal dates, such as 2026-365")
    page.get_by_label("Budget").fill("0.1")
    sees(page, "The budget is too small")
    page.get_by_label("Budget").fill("45")
    expect(page.locator(".worst")).to_contain_text("$45.00")
    look(page, "race")
    page.get_by_label("Budget").fill("")
    page.get_by_label("Task").fill(f"Show {MARKUP}")
    more = "$(grep -q 'answer:1' && echo ' and more')"
    wait = 'until [ -e "$MARKS/go" ]; do sleep 0.1; done'
    page.get_by_label("Agents").fill(f'cmd:echo "saw {MARKUP}"; {wait}; echo "right {MARKUP}{more}" > answer')
    page.get_by_label("Checks").fill("grep -q right answer")
    sees(page, "No limit on cost")
    button(page, "Start the race").press("Enter")
    expect(page.locator(".log")).to_contain_text(f"saw {MARKUP}")
    look(page, "running")
    Path(os.environ["MARKS"], "go").touch()
    page.get_by_role("link", name="Compare").press("Enter")
    sees(page, "Why cmd-1 leads")
    expect(page.locator(".added")).to_contain_text(MARKUP)
    page.locator(".diff").focus()
    for key in ["ArrowDown", "ArrowDown", "Enter"]:
        page.keyboard.press(key)
    page.keyboard.type("Say more")
    look(page, "comment")
    confirm(page, "Keep comment")
    expect(page.locator(".added")).to_be_focused()
    button(page, "Send feedback (1)").press("Enter")
    confirm(page, "Send")
    sees(page, "cmd-1-round-1 is from before the feedback")
    expect(page.locator(".added").first).to_contain_text("and more")
    page.get_by_role("button", name="Pick cmd-1", exact=True).press("Enter")
    confirm(page, "Pick")
    button(page, "Land").press("Enter")
    confirm(page, "Land")
    sees(page, "landed")
    expect(page.locator("main img")).to_have_count(0)


with open_tab() as tab:
    for step in [log_in, scroll_rows, decide, read_pages, race_by_keyboard]:
        step(tab)
    tab.goto(f"file://{GIVEN['report']}")
    compare(tab, "report")
