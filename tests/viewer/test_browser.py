"""The served pages, in Chromium."""

import json
import re
import shutil

import pytest
from playwright.sync_api import expect

from tests import captures
from tests.support import corpus, corpus_files
from tests.trials import asking, recording
from tests.viewer import story
from wirewitness.basics.units import moment
from wirewitness.capture import open_capture
from wirewitness.replay import curl, recorded

PAGES = [
    *(
        "all",
        "1/",
        "1/audit",
        "1/context",
        "1/context/1",
        "1/calls",
        "1/calls?q=range",
        "1/diff?a=5&b=6",
        "1/stats",
    ),
    *(f"1/calls/3{tab}" for tab in ("", "/history", "/request", "/events")),
]


def is_chromium(page):
    return page.context.browser.browser_type.name == "chromium"


def visit(page, url):
    page.goto(url)
    expect(page.locator("[data-fill]")).to_have_count(0)


@pytest.mark.parametrize(("scheme", "width"), [("light", 1360), ("dark", 380)])
def test_every_page_fits_its_window(page, serve, report, scheme, width):
    url = serve(report)
    if is_chromium(page):
        page.emulate_media(color_scheme=scheme)
    else:  # Firefox's system theme cannot be set from here, so the reader's own choice is.
        visit(page, url)
        page.evaluate(f"localStorage.theme = '{scheme}'")
    page.set_viewport_size({"width": width, "height": 800})
    for path in PAGES:
        visit(page, url + path)
        page.keyboard.press("e")
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path
        red = page.evaluate("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0]
        assert (int(red) > 128) == (scheme == "light")


def test_from_the_verdict_to_the_events_that_carried_the_loss(page, serve, report):
    visit(page, serve(report))
    expect(page.locator(".round .lost:visible")).to_have_count(1)
    page.click("#banner")
    expect(page.locator("main > :first-child h1")).to_contain_text("Loss")
    marks = [each.get_attribute("class").split()[1] for each in page.locator(".strip a").all()]
    assert marks == ["intact"] * 2 + ["loss"] + ["intact"] * 5

    whole, missing = story.LONG_THOUGHT, story.LONG_THOUGHT[story.CAP :]
    assert page.locator(".view pre").all_text_contents() == [whole, whole[: story.CAP], whole]
    assert page.locator(".view.wire mark").all_text_contents() == [missing]

    page.click("text=that carried it")
    expect(page.locator(".event.missing").first).to_be_in_viewport()
    events = map(json.loads, page.locator(".event.missing pre").all_text_contents())
    carried = "".join(event["choices"][0]["delta"]["reasoning_content"] for event in events)
    assert carried == " al" + missing


def test_a_conversation(page, serve, report):
    visit(page, serve(report))
    expect(page.locator(".round")).to_have_count(8)
    assert page.locator(".asked .plain").all_text_contents() == [story.STEPS[n][0] for n in (0, 5)]
    expect(page.locator(".outline a")).to_have_count(2)
    expect(page.locator("#call-1 .tool > summary")).to_contain_text("rg -n 'days' reports/")
    expect(page.locator("#call-2 .meta")).to_contain_text(
        re.compile(r"scripted-coder.*in \d.*out \d.*reasoning \d.*cache read \d", re.DOTALL)
    )
    expect(page.locator("#call-5 .prose strong")).to_have_text("half-open")
    expect(page.locator("#call-5 .chips:not(.meta):visible")).to_have_count(0)
    expect(page.locator("#call-5 .prose td")).to_have_count(6)

    expect(page.locator("#call-3 .thinking .plain")).to_be_hidden()
    page.click("#call-3 .thinking > summary")
    expect(page.locator("#call-3 .thinking .plain")).to_be_visible()
    page.click("#call-3 .tool > summary")
    expect(page.locator("#call-3 .removed").last).to_have_text("count = (last - first).days + 1")
    expect(page.locator("#call-3 .added").last).to_have_text("count = (last - first).days")
    expect(page.locator("#call-3 .result pre")).to_have_text("Done.")
    assert page.locator("#call-6 .written").text_content() == story.TEST


def test_long_text_expands(page, serve, tmp_path):
    asked = captures.exchange(request=captures.request("**line**\n" * 200 + "the end"))
    visit(page, serve(captures.stored(tmp_path / "long", asked)))
    text = page.locator(".asked .plain")
    assert text.bounding_box()["height"] < 400
    page.click("text=Show all")
    assert text.bounding_box()["height"] > 2000
    expect(page.locator(".asked strong")).to_have_count(0)


def test_a_call(page, serve, report):
    url = serve(report)
    visit(page, url + "1/calls/3")
    assert page.locator(".timeline .label").all_text_contents() == ["thinking", "text", "tool call"]
    expect(page.locator("text=a stall of 1.6 s")).to_be_visible()
    expect(page.locator(".card", has_text="Switches")).to_contain_text("enable_thinking")
    expect(page.locator(".card", has_text="Largest items")).to_contain_text("tool results")
    expect(page.locator("#news .message")).to_have_count(2)
    expect(page.locator("#cache h2")).to_contain_text("read 9")
    page.keyboard.press("e")
    expect(page.locator(".schema .plain").first).to_have_text(story.TOOLS["bash"])

    if is_chromium(page):
        page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.click("text=Copy as curl")
    expect(page.locator("text=Copied")).to_be_visible()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied.strip() == curl(recorded(open_capture(report), 3))

    visit(page, url + "1/calls/6")
    expect(page.locator("#cache h2")).to_contain_text("broken")
    expect(page.locator("#cache")).to_contain_text("the time in the system prompt changed")
    page.click("text=Whole diff")
    system = page.locator(".card", has=page.locator("h2", has_text="System prompt"))
    expect(system.locator("del")).to_have_text("14")
    expect(system.locator("ins")).to_have_text("16")


def test_calls_of_two_captures_are_compared(page, serve, report, tmp_path):
    other = captures.stored(tmp_path / "other", captures.exchange())
    visit(page, serve(report, other) + "1/diff?a=1&b=1")
    expect(page.locator(".gist h1")).to_contain_text("The requests are the same")
    page.select_option("[name=in_b]", label="other")
    expect(page.locator(".gist h1")).to_contain_text("4 tools")


def test_search_and_filters(page, serve, report):
    visit(page, serve(report))
    page.keyboard.press("/")
    page.keyboard.type("14 PASSED\n")
    expect(page.locator(".hit")).to_have_text([re.compile("tool result 14 passed")])
    page.click("a.row")
    expect(page.locator("#call-4 .result pre")).to_be_visible()

    page.keyboard.press("4")
    page.select_option("[name=tool]", "bash")
    expect(page.locator("a.row > :first-child")).to_have_text(["1", "4", "7"])
    page.select_option("[name=kind]", "user turns")
    expect(page.locator("a.row > :first-child")).to_have_text(["1"])


def test_the_keyboard(page, serve, report):
    url = serve(report)
    visit(page, url)
    for key in "jjjko":
        page.keyboard.press(key)
    expect(page.locator("#call-2[data-current] .result")).to_be_visible()
    page.keyboard.press("t")
    page.keyboard.press("Enter")
    page.wait_for_url(url + "1/calls/2")
    page.keyboard.press("]")
    page.wait_for_url(url + "1/calls/3")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    page.keyboard.press("?")
    expect(page.locator("#keys")).to_be_visible()


def test_stats_lead_to_the_reply(page, serve, report):
    visit(page, serve(report) + "1/stats")
    expect(page.locator(".card.model h2")).to_contain_text("scripted-coder 8 replies")
    page.locator(".chart").first.locator("circle").nth(2).click()
    expect(page.locator("#call-3")).to_be_in_viewport()
    page.click("text=Show earlier")
    expect(page.locator(".round")).to_have_count(8)


def test_a_dot_of_an_experiment_leads_to_its_trial(page, serve, report, tmp_path):
    results = story.ablation(report, tmp_path / "ablation")
    visit(page, serve(tmp_path / "ablation"))
    expect(page.locator(".gist h1")).to_have_text(results.headline.replace("`", ""))
    expect(page.locator(".plot .trial")).to_have_count(20)
    expect(page.locator(".config h4")).to_have_text(["full", "bare", "system", "tools"])
    dot = page.locator(".plot a").nth(9)
    number, size = re.fullmatch(r"Trial (\d): ([\d,]+)", dot.text_content()).groups()
    dot.click()
    expect(page.locator(".heading")).to_contain_text(f"bare, trial {number}")
    assert f"{len(page.locator('.thinking .plain').text_content()):,}" == size
    page.click("text=Raw events")
    expect(page.locator(".event").nth(2)).to_contain_text("reasoning_content")


@pytest.mark.parametrize("path", corpus_files("transcripts/*.jsonl"))
def test_a_real_transcript_scrolls_to_its_end(page, serve, path):
    expected = json.loads(path.with_suffix(".expected.json").read_text())
    url = serve(path)
    visit(page, url)
    at_end = "() => (scrollTo(0, document.body.scrollHeight), !document.querySelector('.later'))"
    page.wait_for_function(at_end, polling=50, timeout=120_000)
    replies = sum(model["assistant_turns"] for model in expected["models"].values())
    assert page.locator(".answer").count() == replies
    assert page.locator(".asked").count() == expected["user_turns"]
    assert page.locator(".answer .tool .result").count() == expected["tool_results"]
    for other in ("1/calls", "1/stats"):
        visit(page, url + other)
        expect(page.locator("main")).to_contain_text(next(iter(expected["models"])))


def test_the_index_takes_in_new_runs_and_works_by_keyboard(page, serve, report, tmp_path):
    shutil.copytree(report, tmp_path / "runs" / "a")
    page.set_viewport_size({"width": 390, "height": 800})
    url = serve(tmp_path / "runs")
    visit(page, url)
    page.click(".crumb.all")
    expect(page.locator(".source .chip")).to_have_text(["loss"])
    expect(page.locator(".source .preview")).to_have_text([story.STEPS[0][0]])
    expect(page.locator(".source time")).to_have_text(moment(captures.START, "%Y-%m-%d %H:%M"))

    for name in "bc":
        (tmp_path / "runs" / name).mkdir()
        captures.har(tmp_path / "runs" / name / "wire.har", captures.har_entry())
    expect(page.locator(".source b")).to_have_text(["a", "b/wire.har", "c/wire.har"])
    expect(page.locator(".source .chip")).to_have_text(["loss", "inconclusive", "inconclusive"])
    page.locator(".source").first.focus()
    for key in ("Tab", "j"):
        page.keyboard.press(key)
    expect(page.locator("[data-current] b")).to_have_text("c/wire.har")
    page.keyboard.press("Enter")
    page.wait_for_url(url + "3/")


def test_reload_and_back_return_to_the_same_place(page, serve, tmp_path):
    asked = (captures.exchange(request=captures.request(f"Question {n}?")) for n in range(150))
    visit(page, serve(captures.stored(tmp_path / "long", *asked)))
    page.wait_for_function("() => (scrollTo(0, 1e9), document.getElementById('call-140'))")
    page.evaluate("document.getElementById('call-123').scrollIntoView()")
    page.wait_for_function("() => history.state?.at === '123'")
    page.reload()
    expect(page.locator("#call-123 .number")).to_be_in_viewport()
    page.click("#call-123 .number")
    expect(page.locator("h1")).to_contain_text("Call 123")
    page.evaluate("history.back()")
    expect(page.locator("#call-123 .number")).to_be_in_viewport()


def test_after_back_the_controls_match_the_results(page, serve, report):
    visit(page, serve(report) + "1/calls")
    page.select_option("[name=tool]", "bash")
    expect(page.locator("a.row")).to_have_count(3)
    page.evaluate("history.back()")
    expect(page.locator("a.row")).to_have_count(8)
    expect(page.locator("[name=tool]")).to_have_value("")


@pytest.mark.parametrize("words", ["09:16", "half-open** range", "properties"])
def test_what_a_search_finds_is_on_screen_after_the_click(page, serve, report, words):
    page.set_viewport_size({"width": 900, "height": 320})
    visit(page, serve(report) + f"1/calls?q={words}")
    page.locator("a.row").first.click()
    page.wait_for_function("() => CSS.highlights.get('found')?.size")
    top = page.evaluate("[...CSS.highlights.get('found')][0].getBoundingClientRect().top")
    assert 52 < top < 320


def test_the_overview_has_all_that_was_sent(page, serve, tmp_path):
    url, body = asking("anthropic", fields={"stream": False, "max_tokens": "1000"})
    body["system"] = [{"type": "text", "text": text} for text in ("One.", "Two.\r\n")]
    body["tools"][0] |= {"strict": True, "defer_loading": True}
    counted = (url + "/count_tokens", body)
    visit(page, serve(recording(tmp_path, (url, body), counted).path) + "1/calls/1")
    page.keyboard.press("e")
    shown = " ".join(page.locator("main").inner_text().split())
    wanted = ["stream false", 'max_tokens "1000"', "strict true", "defer_loading", "System block 2"]
    assert [each for each in wanted if each not in shown] == []
    button = page.locator(".fold", has_text="System block 2").locator("[data-do=copy]")
    assert json.loads(button.get_attribute("data-text")) == "Two.\r\n"
    page.keyboard.press("]")
    expect(page.locator("h1")).to_contain_text("Call 2")
    expect(page.locator("text=Copy as curl")).to_have_count(0)


def test_the_verdict_stays_when_the_audit_numbers_the_turns_anew(page, serve):
    run = corpus("cases/long/claude-code-long-interactive")
    visit(page, serve(run / "wire.har", run / "persisted") + "1/?first=1")
    expect(page.locator("text=inside a note of the agent's")).to_have_count(1)
    expect(page.locator("#banner")).to_contain_text("Intact")


def test_what_did_not_reach_the_model_is_marked_in_place_and_in_the_context(page, serve):
    run = corpus("cases/reports/58-resume-loses-history")
    url = serve(run / "wire.har", run / "persisted")
    visit(page, url + "1/?first=1")
    expect(page.locator(".round .unsent")).to_have_count(1)
    expect(page.locator("#call-7 .unsent pre")).to_contain_text("Why does the nightly export")
    page.keyboard.press("3")
    page.click(".pin.loss circle")
    expect(page.locator("#mark-7-loss .message").first).to_be_visible()
    page.click("text=/^All \\d+$/")
    life = page.locator(".life", has_text="Why does the nightly export")
    life.locator("summary").click()
    expect(life).to_contain_text("The model last saw it in call 6.")
