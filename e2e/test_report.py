"""The page of `ctxfold report`, in headless Chromium."""

import json
import re
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from browser import launch
from gateway import Gateway, Talk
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

    def open_report(source: Path | str, window: str, *flags: str) -> Page:
        command = [ctxfold, "report", source, "--window", window, "-o", file, *flags]
        subprocess.run(command, check=True)
        page.goto(file.as_uri())
        page.wait_for_selector("#size-chart svg")
        return page

    yield open_report
    page.close()
    assert problems == []
    assert {url.partition("#")[0] for url in requests} - {"about:blank"} == {file.as_uri()}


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
    expect(page.locator("#seen summary").nth(1)).to_contain_text("Text of fold 2")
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


def numbers(page: Page, selector: str) -> list[int]:
    text = " ".join(page.locator(selector).all_inner_texts())
    return [int(found.replace(",", "")) for found in re.findall(r"\d[\d,]*", text)]


def assert_folds_add_up(page: Page) -> None:
    choices = page.get_by_role("radio").all()
    assert choices
    for choice in choices:
        choice.click()
        facts = page.locator("#fold-facts").inner_text().replace(",", "")
        before, after = map(int, re.search(r"from (\d+) to (\d+)", facts).groups())
        _, replaced, staying = numbers(page, "#replaced-size")
        assert sum(numbers(page, "#replaced .tokens")) == replaced == before - staying
        assert sum(numbers(page, "#seen .tokens")) == numbers(page, "#seen-size")[1] == after


def tool_session(file: Path, outputs: list[str], arguments: dict[str, str]) -> Path:
    messages: list[dict[str, object]] = [
        {"role": "system", "content": "Mind the greenhouse. " * 40},
        {"role": "user", "content": "Water the beds."},
    ]
    for at, output in enumerate(outputs):
        function = {"name": "write", "arguments": json.dumps(arguments)}
        call = {"id": f"c{at}", "type": "function", "function": function}
        messages += [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": f"c{at}", "content": output},
        ]
    file.write_text(json.dumps(messages))
    return file


def rows(count: int) -> str:
    return "\n".join(f"Row {at} of the bed needs water." for at in range(count))


def test_the_figures_add_up_with_a_system_prompt_and_clipped_messages(
    report: Open, tmp_path: Path
) -> None:
    outputs = [rows(900 if at % 5 == 3 else 60) for at in range(12)] + [rows(150)]
    page = report(tool_session(tmp_path / "a.json", outputs, {"path": "a"}), "4k")
    assert_folds_add_up(page)
    expect(page.locator("#seen summary").first).to_contain_text("Mind the greenhouse")
    page.get_by_role("radio").first.click()
    expect(page.locator("#seen .tag", has_text="clipped")).to_have_count(1)


def test_what_follows_the_last_request_is_counted(report: Open, tmp_path: Path) -> None:
    page = report(tool_session(tmp_path / "a.json", ["ok", rows(900)], {"path": "a"}), "1m")
    card = page.locator("#figures div", has_text="Largest share")
    expect(card).to_contain_text(re.compile(r"9\d%tool output"))
    assert sum(numbers(page, "#results .tokens")) in numbers(page, "#size-legend, #size-at")


def test_the_largest_share_is_shown_beside_folds(report: Open) -> None:
    page = report(EXAMPLE, "4k")
    expect(page.locator("#folds")).to_be_visible()
    expect(page.locator("#figures div", has_text="Largest share")).to_contain_text("%")


def test_search_finds_other_spellings_and_a_message_by_its_number(
    report: Open, tmp_path: Path
) -> None:
    texts = ["It doesn\u2019t build.", json.dumps({"city": "Zürich 東京"}), "See #87 for it."]
    page = report(saved(tmp_path / "a.json", texts + ["A note."] * 90), "1m")
    for query, found in [("doesn't", ["#1"]), ("zürich 東京", ["#2"]), ("#87", ["#87", "#3"])]:
        page.get_by_role("searchbox").fill(query)
        expect(page.locator("#results .number")).to_have_text(found)


def test_show_all_goes_to_the_match(report: Open, tmp_path: Path) -> None:
    page = report(saved(tmp_path / "a.json", [f"{rows(3000)} marrow {rows(3000)}", "Ok."]), "1m")
    page.get_by_role("searchbox").fill("marrow")
    page.locator("#results summary").click()
    page.get_by_role("button", name="Show all").click()
    expect(page.locator("#results pre mark")).to_be_in_viewport()


def test_a_calls_arguments_are_readable(report: Open, tmp_path: Path) -> None:
    arguments = {"path": "café.py", "content": 'def f():\n    return "x"\n'}
    page = report(tool_session(tmp_path / "a.json", ["ok"], arguments), "1m")
    call = page.locator("#results details", has_text="#2")
    call.locator("summary").click()
    text = call.locator("pre").inner_text()
    assert "café.py" in text
    assert 'return "x"' in text
    assert "\\" not in text


def test_arrow_keys_scroll_the_page_once_the_box_is_off_screen(report: Open) -> None:
    page = report(EXAMPLE, "4k")
    page.set_viewport_size({"width": 1000, "height": 400})
    page.locator("#results summary").first.focus()
    page.evaluate("scrollTo(0, 0)")
    page.keyboard.press("ArrowDown")
    assert page.evaluate("scrollY") > 0
    assert page.locator("#results").evaluate("list => list.scrollTop") == 0


def test_back_returns_to_the_fold_that_was_chosen(report: Open) -> None:
    page = report(EXAMPLE, "4k")
    page.get_by_role("radio", name="Fold 2", exact=True).click()
    page.goto("about:blank")
    page.go_back()
    expect(page.locator("#fold-facts")).to_contain_text("Fold 2,")
    expect(page.get_by_role("radio", name="Fold 2", exact=True)).to_be_checked()


def test_closing_a_long_message_keeps_the_readers_place(report: Open, tmp_path: Path) -> None:
    page = report(saved(tmp_path / "a.json", [rows(600), *["A note."] * 59]), "1m")
    heading = page.locator("#results summary").first
    heading.click()
    expect(page.locator("#results pre")).to_be_visible()
    page.locator("#results").evaluate("list => list.scrollTop = 6000")
    heading.evaluate("summary => summary.click()")
    expect(page.locator("#results pre")).to_be_hidden()
    expect(heading).to_be_in_viewport()


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_page_from_a_proxys_store_has_its_real_folds(
    report: Open, gateway: Gateway, tmp_path: Path, kind: str
) -> None:
    store = gateway.store if kind == "postgres" else str(tmp_path / "store.db")
    proxy = gateway.replica("--no-summary", store=store)
    talk = Talk.start("Read the gauges.").steps([proxy], 14)
    page = report(talk.handle, "8k", "--store", store)
    expect(page.locator("#badge")).to_have_text("Recorded")
    expect(page.get_by_role("radio")).to_have_count(proxy.count("folds"))
    assert_folds_add_up(page)
    expect(page.locator("#fold-facts")).to_contain_text(f"Its handle is {talk.handle}.")
    page.get_by_role("searchbox").fill("gauge_1 sample 79:")
    expect(page.locator("#results .tag")).to_have_text(["fold 1"])
