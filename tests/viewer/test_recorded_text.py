"""Recorded text is shown whole, and stays text: in the served pages and in the one file."""

import json
import re
from dataclasses import fields, is_dataclass, replace
from itertools import count
from typing import get_args

import pytest
from playwright.sync_api import expect

from tests import captures
from tests.captures import ENDING, chunk, exchange, tool
from tests.viewer import story
from tests.viewer.story import one_file
from wirewitness import model
from wirewitness.capture import Call, open_capture

KEY = "sk-proj-" + "Ab3_x9" * 6


def opened(page, capture, tmp_path):
    (file := tmp_path / "report.html").write_text(one_file(open_capture(capture)), "utf-8")
    page.goto(file.as_uri())
    return file


def marked(kind, markers):
    """A value of this dataclass with a marker of its own in every field that can hold one."""

    def value(field):
        if field.type is bool:
            return False
        if field.name == "extra":
            markers.append("an-advisor")
            return (model.ExtraWork(model.Usage(), markers[-1]),)
        if is_dataclass(field.type):
            return marked(field.type, markers)
        if kind is model.Reply and field.name in ("parts", "alternatives"):
            parts = tuple(marked(each, markers) for each in get_args(model.Part.__value__))
            return parts if field.name == "parts" else (parts,)
        number = 700 + len(markers)
        markers.append(str(number) if int in get_args(field.type) else f"marker{number}x")
        if field.type is model.Json:
            return {"key": [markers[-1]]}
        return number if markers[-1].isdigit() else markers[-1]

    return kind(**{field.name: value(field) for field in fields(kind)})


def test_a_marker_in_every_field_of_a_reply_is_on_the_page(page, serve, tmp_path, monkeypatch):
    markers = []
    reply = marked(model.Reply, markers)
    monkeypatch.setattr(Call, "stream", lambda call: model.Stream(reply, (), ()))
    page.goto(serve(captures.stored(tmp_path / "marked", exchange())) + "1/calls/1")
    page.keyboard.press("e")
    shown = page.locator(".card", has=page.locator("h2", has_text="Reply")).inner_text()
    assert len(markers) >= 50
    assert [marker for marker in markers if marker not in shown] == []


def test_every_field_on_the_wire_is_in_the_conversation(page, serve, tmp_path):
    serial = count()

    def mark():
        return f"marker{next(serial)}x"

    events = [
        chunk(reasoning_details=[{"type": "reasoning.text", "text": mark(), "signature": mark()}]),
        chunk(reasoning_details=[{"type": "reasoning.encrypted", "data": mark(), "index": 1}]),
        chunk(content=f"[{mark()}]: {mark()}", novel_field=mark()),
        chunk(refusal=mark(), annotations=[{"type": "url_citation", "url": mark()}]),
        tool(0, mark(), json.dumps({"path": mark(), mark(): [mark()], "content": mark()})),
        tool(1, mark(), "{" + mark()),
    ]
    page.goto(serve(captures.stored(tmp_path / "wire", exchange([*events, *ENDING]))))
    expect(page.locator("summary", has_text="Encrypted reasoning")).to_be_visible()
    expect(page.locator("summary", has_text="Unknown part")).to_be_visible()
    page.keyboard.press("e")
    shown = page.locator(".answer").inner_text()
    assert [n for n in range(next(serial)) if f"marker{n}x" not in shown] == []


@pytest.fixture
def hostile(tmp_path):
    """Markup in every text. Its addresses are files of the test's own."""
    target = (tmp_path / "never").as_uri()
    text = (
        f"\"'></pre></title></script><script>alert(1)</script><img class=evil src={target}>"
        f"<svg class=evil onload=alert(2)> ![a]({target}) [b](javascript:alert(3)) {{{{ 7*7 }}}}"
        '\n\n```"><i class=evil>\nx\n```\n\x1b[31m\u202e\ud83d \0'
    )
    picture = {"type": "image_url", "image_url": {"url": target}}
    asked = {"role": "user", "content": [{"type": "text", "text": text}, picture]}
    function = {"name": text, "description": text, "parameters": {text: text}}
    body = {
        "model": text,
        "messages": [{"role": "system", "content": text}, asked],
        "tools": [{"type": "function", "function": function}],
        text: text,
    }
    arguments = json.dumps({"path": text, "oldText": text, "newText": text + "!", text: text})
    events = [chunk(reasoning_content=text), chunk(content=text, **{text: text})]
    events += [tool(0, text, arguments), *ENDING]
    first = exchange(events, request=json.dumps(body).encode(), request_headers=(("x", text[:90]),))
    second = replace(exchange(), status=500, reads=first.reads[:1])
    path = captures.stored(tmp_path / "a&b", first, second, transcripts=("t.jsonl",))
    saved = {"role": "assistant", "reasoning_content": text[:99], "content": text}
    (path / "t.jsonl").write_text(json.dumps(saved))
    return path


def assert_harmless(page):
    page.keyboard.press("e")
    expect(page.locator("main :is(.evil, script, img, [href^='javascript'])")).to_have_count(0)
    assert not set("\x1b\u202e\0") & set(page.locator("main").text_content())


def test_hostile_text_stays_text_in_every_page(page, serve, hostile):
    url, requested = serve(hostile, hostile / "t.jsonl"), []
    page.on("request", lambda request: requested.append(request.url))
    tabs = [f"1/calls/1{tab}" for tab in ("", "/history", "/request", "/events")]
    for path in ("1/", "1/audit", "1/context", "1/calls?q=</script>", "1/diff", "2/", *tabs):
        page.goto(url + path)
        expect(page.locator("[data-fill]")).to_have_count(0)
        assert_harmless(page)
        assert "<script>alert(1)</script>" in page.locator("main").text_content(), path
    assert all(each.startswith(url) for each in requested)


def test_hostile_text_stays_text_in_the_one_file(page, hostile, tmp_path):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    file = opened(page, hostile, tmp_path)
    page.keyboard.press("2")
    expect(page.locator("#call-1 .prose")).to_contain_text("<script>alert(1)</script>")
    assert_harmless(page)
    assert set(requested) <= {file.as_uri()}


def test_the_one_file_works_offline(page, report, tmp_path):
    page.context.set_offline(True)
    file = opened(page, report, tmp_path)
    expect(page.locator(".view.wire mark")).to_have_text(story.LONG_THOUGHT[story.CAP :])
    expect(page.locator(".thread")).to_be_hidden()
    page.click("text=that carried it")
    expect(page.locator(".event.missing").first).to_be_in_viewport()
    page.click("a:visible:text('Overview')")
    expect(page.locator("text=a stall of 1.6 s")).to_be_visible()
    page.keyboard.press("]")
    expect(page.locator("h1:visible")).to_contain_text("Call 4")
    page.keyboard.press("2")
    page.click("#call-3 .lost")
    expect(page.locator(".verdict")).to_be_visible()
    page.keyboard.press("4")
    expect(page.locator(".chart").first).to_be_visible()

    links = page.eval_on_selector_all(
        "a[href]:not(.lost)", "all => all.map(a => a.getAttribute('href'))"
    )
    ids = page.eval_on_selector_all("[id]", "all => all.map(each => '#' + each.id)")
    assert set(links) <= {"#", *ids}
    assert len(ids) == len(set(ids))
    assert str(report.parent) not in file.read_text("utf-8")


def test_the_one_file_masks_a_key_however_the_pages_cut_it_and_leaves_signatures(tmp_path):
    thinking, signature = story.LONG_THOUGHT[:190] + f" {KEY} and more", "abc.sk-" + "Qz7" * 9
    details = [{"type": "reasoning.text", "text": thinking[at : at + 7]} for at in range(0, 260, 7)]
    details += [{"type": "reasoning.text", "signature": signature}]
    events = [chunk(reasoning_details=[each]) for each in details]
    events += [chunk(content=f"Use {KEY}"), tool(0, "bash", json.dumps({"cmd": KEY})), *ENDING]
    call = exchange(events, request=captures.request(f"My key is {KEY}"))
    path = captures.stored(tmp_path / "keys", call, transcripts=("t.jsonl",))
    saved = {"role": "assistant", "reasoning_content": thinking[:208], "content": f"Use {KEY}"}
    (path / "t.jsonl").write_text(json.dumps(saved))

    html = one_file(open_capture(path))
    assert signature in html
    assert "[masked]" in html
    assert "On the wire" in html
    assert "Ab3_" not in html


def test_the_one_file_leaves_out_a_secret_that_the_agent_cut_short(tmp_path):
    secret = "Hb7Ns1Yc5Gf8Jw2Qe6"  # Only the name of a field in the request shows what it is.
    thinking = f"{story.LONG_THOUGHT[:190]} {secret} and more"
    events = [chunk(reasoning_content=thinking), chunk(content="Here is the answer."), *ENDING]
    call = exchange(events, request=captures.request(extra_headers={"x-api-key": secret}))
    path = captures.stored(tmp_path / "keys", call, transcripts=("t.jsonl",))
    saved = {"role": "assistant", "reasoning_content": thinking[:203]}
    (path / "t.jsonl").write_text(json.dumps(saved | {"content": "Here is the answer."}))
    html = one_file(open_capture(path))
    assert "part of a masked secret" in html
    assert secret[:8] not in html


def test_the_one_file_masks_a_key_that_only_a_raw_event_holds(tmp_path):
    events = [f": {KEY}\n\n".encode(), chunk(content=f"glued{KEY[8:]}"), *ENDING]
    html = one_file(open_capture(captures.stored(tmp_path / "keys", exchange(events))))
    assert ("glued[masked" in html, "Ab3_" in html) == (True, False)


def test_past_50_calls_no_link_of_the_one_file_leads_to_itself_or_nowhere(tmp_path):
    asked = (exchange(request=captures.request(f"Question {n}?")) for n in range(60))
    html = one_file(open_capture(captures.stored(tmp_path / "long", *asked)))
    assert set(re.findall('href="#([^"]+)"', html)) <= set(re.findall(' id="([^"]+)"', html))
    assert ('href="#page-call-50"' in html, '<a class="number" title' in html) == (True, True)
