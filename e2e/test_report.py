"""The page of `ctxfold report`, in headless Chromium."""

import json
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from browser import launch
from playwright.sync_api import Browser, Page, expect

EXAMPLE = Path(__file__).parent.parent / "examples" / "session.json"
MARKUP = (
    "</script><script>window.ran = 1</script><!--"
    '<img src="missing.png" onerror="window.ran = 1"><link rel="stylesheet" href="missing.css">'
)

Open = Callable[..., Page]


@pytest.fixture(scope="module")
def browser(chromium: Path) -> Iterator[Browser]:
    with launch(chromium) as running:
        yield running


@pytest.fixture
def report(browser: Browser, ctxfold: Path, tmp_path: Path) -> Iterator[Open]:
    """Opens a report. Its test fails if the page logs anything or makes a request."""
    file, page = tmp_path / "page.html", browser.new_page()
    requests: list[str] = []
    problems: list[str] = []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))

    def open_report(source: Path, window: str) -> Page:
        subprocess.run([ctxfold, "report", source, "--window", window, "-o", file], check=True)
        page.goto(file.as_uri())
        page.wait_for_selector("#size-chart svg")
        return page

    yield open_report
    page.close()
    assert problems == []
    assert requests == [file.as_uri()]


def saved(file: Path, texts: list[str]) -> Path:
    roles = ["user", "assistant"]
    messages = [{"role": roles[at % 2], "content": text} for at, text in enumerate(texts)]
    file.write_text(json.dumps(messages))
    return file


def test_a_fold_is_chosen_by_mouse_and_by_keyboard(report: Open) -> None:
    page = report(EXAMPLE, "4k")
    expect(page.locator("#lead")).to_contain_text("would have done in a window of 4,000 tokens")
    expect(page.locator("#seen pre")).to_contain_text("[ctxfold: compacted context]")
    expect(page.locator("#replaced summary").first).to_contain_text("billing run crashed")

    page.locator('.marker[data-fold="1"] text').click()
    expect(page.locator("#seen summary").first).to_contain_text("Text of fold 2")
    expect(page.locator("#replaced summary").first).to_contain_text("Text of fold 1")
    page.get_by_role("radio", name="Fold 1", exact=True).click()
    expect(page.locator("#fold-facts")).to_contain_text("Fold 1,")

    page.locator("#size-chart").focus()
    for key in ["Home", "ArrowRight", "Tab", "Tab"]:
        page.keyboard.press(key)
    expect(page.locator("#size-at")).to_contain_text("Step 2:")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#fold-facts")).to_contain_text("Fold 2,")
    expect(page.locator(".marker.chosen text")).to_have_text("2")


def test_search_finds_a_folded_message(report: Open) -> None:
    page = report(EXAMPLE, "4k")
    page.keyboard.press("/")
    page.keyboard.type("BILLING RUN crashed")
    found = page.locator("#results details").first
    expect(found.locator(".number")).to_have_text("#1")
    expect(found.locator(".tag")).to_have_text("fold 1")
    for key in ["Tab", "Tab", "Enter"]:
        page.keyboard.press(key)
    expect(found.locator("pre mark")).to_have_text("billing run crashed")

    page.get_by_role("searchbox").fill("(.*[\\")
    expect(page.locator("#results")).to_have_text("No message has this text.")


def test_markup_stays_text(report: Open, tmp_path: Path) -> None:
    texts = [MARKUP + "\u202e\u2028\x1b"] + [MARKUP + " and so on" * 80] * 30
    page = report(saved(tmp_path / "<img src=x onerror=ran=1>.json", texts), "3k")
    expect(page.locator("h1")).to_have_text("<img src=x onerror=ran=1>.json")
    expect(page.locator("#seen pre")).to_contain_text(MARKUP)
    page.get_by_role("searchbox").fill("<img src=")
    page.locator("#results summary").first.click()
    expect(page.locator("#results pre")).to_have_text(MARKUP + "⟨U+202E⟩⟨U+2028⟩␛")
    assert page.evaluate("window.ran") is None
    expect(page.locator("img, link")).to_have_count(0)


def test_a_long_list_is_drawn_as_it_is_scrolled(report: Open, tmp_path: Path) -> None:
    page = report(saved(tmp_path / "long.json", [f"note {at}." for at in range(1000)]), "1m")
    expect(page.locator("#lead")).to_contain_text("no request reaches the trigger")
    expect(page.locator("#folds")).to_be_hidden()
    rows = page.locator("#results details")
    expect(rows).to_have_count(60)
    rows.last.scroll_into_view_if_needed()
    expect(rows).to_have_count(120)
    page.get_by_role("searchbox").fill("note 999.")
    expect(rows.locator(".number")).to_have_text(["#1000"])


def test_the_page_follows_the_theme_and_fits_a_phone(report: Open) -> None:
    page = report(EXAMPLE, "4k")
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375
