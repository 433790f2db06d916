"""Reviews a race on a web page, and starts another. `review.rs` makes the race."""

from browser import GIVEN, button, confirm, go, look, open_tab, sees
from playwright.sync_api import Locator, Page, expect

PASTE = """(form, dot) => {
    const clipboardData = new DataTransfer();
    clipboardData.items.add(new File([Uint8Array.from(atob(dot), (byte) => byte.charCodeAt(0))], 'mock-up.png'));
    form.dispatchEvent(new ClipboardEvent('paste', {clipboardData, cancelable: true}));
}"""
CALL_THE_CONSOLE = """async (_, home) => [
    Object.keys(localStorage),
    await fetch(`${home}view/me`, {method: 'POST'}).then(() => 'read', () => 'refused'),
    await Promise.resolve().then(() => top.localStorage).then(() => 'read', () => 'refused'),
]"""


def card(page: Page, attempt: str) -> Locator:
    return page.get_by_role("article", name=attempt, exact=True)


def file(scope: Locator, path: str) -> Locator:
    return scope.locator("details.file", has=scope.page.locator("summary code", has_text=path))


def shows_picture(scope: Page | Locator, name: str) -> None:
    expect(scope.get_by_role("img", name=name, exact=True).first).not_to_have_js_property("naturalWidth", 0)


def read_evidence(page: Page, name: str) -> None:
    first = card(page, "cmd-1")
    expect(first.locator(".files summary")).to_have_text("40 files")
    expect(file(first, "a.lock").locator(".line")).to_have_count(0)
    button(first, "src/part43.txt").press("Enter")
    expect(file(first, "src/part43.txt").locator(".added")).to_be_in_viewport()
    button(first, "long.txt").click()
    expect(file(first, "long.txt").locator(".added .changed")).to_have_text("new")
    expect(file(first, "long.txt").locator(".added .changed")).to_be_in_viewport()
    for picture in ["logo.png in base", "logo.png in cmd-1", "diagram.png"]:
        shows_picture(first, picture)
    for picture in ["base: / on a desktop", "cmd-1: / on a phone", "logo.png"]:
        shows_picture(page, picture)
    expect(page.get_by_role("list", name="Console errors").first).to_contain_text("paint is not defined")
    expect(card(page, "cmd-3").locator(".failed-check pre")).to_have_text("expected right found worse")
    page.get_by_label("From", exact=True).select_option("cmd-1")
    page.get_by_label("To", exact=True).select_option("cmd-2")
    expect(file(page.locator("section", has_text="Between two"), "figures.txt")).to_contain_text("renamed from numbers")
    page.get_by_label("Mark what differs").check()
    look(page, name)
    file(first, "a.lock").locator("summary").click()
    expect(file(first, "a.lock").locator(".line")).to_have_count(6000)
    file(first, "a.lock").locator("summary").click()


def see_it_run(page: Page) -> None:
    for name, colour in [("base", "rgb(192, 192, 192)"), ("cmd-1", "rgb(135, 206, 235)")]:
        button(page, f"Run {name}").press("Enter")
        heading = page.frame_locator(f"[title='{name} running']").get_by_role("heading")
        expect(heading).to_have_css("background-color", colour)
    assert heading.evaluate(CALL_THE_CONSOLE, page.url.split("#")[0]) == [[], "refused", "refused"]
    page.locator(".preview").first.scroll_into_view_if_needed()
    look(page, "previews")
    button(page, "Stop base").click()
    expect(page.locator("iframe")).to_have_count(1)


def comment(page: Page) -> None:
    numbers = file(card(page, "cmd-1"), "numbers.txt")
    button(numbers, "Show the whole file").click()
    expect(numbers.locator(".line")).to_have_count(101)
    numbers.locator(".added").click()
    page.keyboard.type("Use a numeral")
    page.reload()
    expect(numbers.locator(".added + .line-comment")).to_contain_text("Your draftEditUse a numeral")
    button(page, "Send feedback (1)").click()
    confirm(page, "Send")
    sees(page, "round 2")
    page.reload()
    expect(page.locator(".added + .line-comment").first).to_contain_text("root sentUse a numeral")
    expect(page.get_by_text("Your draft")).to_have_count(0)


def land(page: Page) -> None:
    expect(page.locator(".heading")).to_contain_text("awaiting pick")
    page.get_by_role("button", name="Pick cmd-1", exact=True).click()
    confirm(page, "Pick")
    button(page, "Land").press("Enter")
    dialog = page.get_by_role("dialog", name="Land cmd-1 on main?")
    expect(dialog).to_contain_text("tested")
    dialog.get_by_label("Commit message").fill("Paint the shop blue")
    look(page, "land")
    confirm(page, "Land")
    sees(page, "landed")


def fill_in_the_form(page: Page) -> None:
    go(page, "race", "Describe the task")
    page.get_by_label("Task").fill("Match the mock-up")
    page.locator("[name=agents]").fill("cmd:true")
    for label, name, wrong, says in [
        ("Repository", "repo", "/absent", "is not a folder"),
        ("Base", "base", "mian", "is not a commit"),
        ("Agents", "agents", "clod", "no agent called"),
        ("Budget", "budget", "lots", "lots"),
        ("Attempts", "attempts", "99", "1 to 16 attempts"),
    ]:
        field = page.locator(f"[name={name}]")
        right = field.input_value()
        field.fill(wrong)
        expect(field, label).to_have_attribute("aria-invalid", "true")
        expect(page.locator(f"#{name}-error")).to_contain_text(says)
        expect(page.locator("main")).not_to_contain_text("--")
        if name == "base":
            look(page, "form-error")
        field.fill(right)
    page.locator("form").evaluate(PASTE, GIVEN["dot"])
    expect(page.locator("aside")).to_contain_text("mock-up.png")
    button(page, "Start the race").click()
    page.get_by_role("link", name="Compare").click()
    shows_picture(page, "mock-up.png")


with open_tab() as tab:
    tab.goto(GIVEN["link"])
    sees(tab, "Inbox")
    go(tab, f"missions/{GIVEN['race']}/compare", "See it run")
    read_evidence(tab, "review")
    for step in [see_it_run, comment, land, fill_in_the_form]:
        step(tab)
    tab.goto(f"file://{GIVEN['report']}")
    read_evidence(tab, "review-report")
