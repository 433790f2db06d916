"""Watches graphs, fan-outs and a race. `review.rs` makes them, and stops the server when it is asked to."""

import os
from pathlib import Path

from browser import GIVEN, button, confirm, go, look, open_tab, sees
from playwright.sync_api import Page, expect


def mark(name: str) -> None:
    Path(os.environ["MARKS"], name).touch()


def follow_a_race(page: Page) -> None:
    ledger = page.context.new_page()
    go(ledger, f"missions/{GIVEN['race']}/ledger", "job started")
    go(page, f"missions/{GIVEN['race']}/live", "Attempts")
    expect(page.get_by_role("log")).to_contain_text("compiling")
    page.get_by_role("log").get_by_text("compiling").select_text()
    mark("test")
    expect(page.get_by_role("log")).to_contain_text("tested")
    assert page.evaluate("getSelection().toString().trim()") == "compiling"
    page.get_by_role("heading", level=1).select_text()
    button(page, "Cancel").focus()

    mark("stop-the-server")
    expect(page.get_by_role("alert")).to_contain_text("out of reach")
    look(page, "out-of-reach")
    page.get_by_role("heading", level=1).select_text()
    mark("end")
    expect(page.locator(".heading")).to_contain_text("complete")
    expect(page.get_by_role("alert")).to_have_count(0)
    assert page.evaluate("getSelection().toString().trim()") == "Give the right answer"
    sees(ledger, "picked")
    ledger.close()


def split_batch(page: Page) -> None:
    go(page, f"missions/{GIVEN['split']}", "Batches")
    failed = page.locator("section", has_text="Batches").locator("tr", has=page.locator(".pill.bad"))
    expect(failed.last).to_contain_text("b clashes with c")
    expect(page.locator(".bar.bad")).not_to_have_count(0)
    ejected = page.locator(".node.bad")
    expect(ejected).to_contain_text("ejected")
    look(page, "batches")
    ejected.press("Enter")
    expect(page.get_by_role("alert").last).to_contain_text("passes alone")
    expect(page.locator(".candidate h2")).to_have_text("cmd-1 ejected")
    look(page, "ejected")

    page.get_by_role("link", name="Live").click()
    outcomes = page.locator("section", has_text="Outcomes")
    other = "c" if "b" in ejected.locator("strong").inner_text() else "b"
    button(outcomes.locator("tr", has=page.get_by_role("link", name=other, exact=True)), "Revert").click()
    confirm(page, "Revert")
    sees(page, "1 reverted")
    expect(page.locator(".heading")).to_contain_text("held")
    button(page, "Retry").click()
    confirm(page, "Retry")
    sees(page, "4 done")
    expect(ejected).to_have_count(0)


def large_graph(page: Page) -> None:
    go(page, f"missions/{GIVEN['large']}", "30 tasks")
    page.set_viewport_size({"width": 1280, "height": 800})
    assert page.locator(".scrolls:has(.graph)").evaluate("box => box.scrollWidth <= box.clientWidth")
    look(page, "thirty-tasks")
    button(page, "Cancel").click()
    confirm(page, "Cancel the mission")
    expect(page.locator(".heading")).to_contain_text("cancelled")


def fan_outs(page: Page) -> None:
    go(page, f"missions/{GIVEN['unchanged']}/live", "2 of 2 items")
    expect(page.locator(".node span")).to_have_text(["unchanged", "done"])
    expect(page.locator("main .bad")).to_have_count(0)
    go(page, f"missions/{GIVEN['rows']}", "item-1")
    page.get_by_label("Rows", exact=True).press("End")
    button(page, "item-2999").press("Enter")
    expect(page.get_by_role("dialog", name="item-2999")).to_be_in_viewport(ratio=1)


with open_tab() as tab:
    tab.goto(GIVEN["link"])
    sees(tab, "Inbox")
    for step in [follow_a_race, split_batch, large_graph, fan_outs]:
        step(tab)
