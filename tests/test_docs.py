"""The manual's links, commands and printed output, and the package's description."""

import re
import shlex
import tarfile
from email import message_from_bytes
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from hatchling.build import build_sdist
from markdown_it import MarkdownIt

from tests.support import ROOT, cli, wirewitness

MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = [*MANUAL, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"]


def tokens(text):
    return MarkdownIt("commonmark").enable("table").parse(text)


def links(text):
    """The targets of all links and pictures."""
    inline = [child for token in tokens(text) for child in token.children or ()]
    return [it.attrs[name] for it in inline for name in ("href", "src") if name in it.attrs]


def anchors(page):
    """The anchors that GitHub gives to a page's headings."""
    parsed = tokens(page.read_text("utf-8"))
    headings = [parsed[n + 1].content for n, it in enumerate(parsed) if it.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def blocks(page, language):
    return [it.content for it in tokens(page.read_text("utf-8")) if it.info == language]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for link in map(urlsplit, links(page.read_text("utf-8"))):
        if link.scheme:
            continue
        target = page.parent / link.path if link.path else page
        assert target.exists(), link.path
        if link.fragment:
            assert link.fragment in anchors(target), link.geturl()


def test_the_readme_leads_to_every_page():
    linked = {ROOT / urlsplit(link).path for link in links(MANUAL[0].read_text("utf-8"))}
    assert set(MANUAL[1:]) <= linked


def test_every_option_that_is_shown_with_a_command_exists():
    text = "\n".join(page.read_text("utf-8") for page in MANUAL).replace("\\\n", " ")
    commands = re.findall(r"wirewitness (\w+)([^`|\n]* --\w[^`|\n]*)", text)
    assert len(commands) > 10
    for command, arguments in commands:
        known = cli(command, "--help").stdout.split()
        ours = arguments.partition(" -- ")[0]
        assert set(re.findall(r"--\w[\w-]*", ours)) <= set(known), command + arguments


def assert_printed(shown, output):
    """Each line that the manual shows was printed, though at other times."""

    def without_times(text):
        return re.sub(r"\d\d:\d\d:\d\d|[\d.]+ m?s\b", "", text).split()

    printed = [without_times(line) for line in output.splitlines()]
    for line in shown.splitlines():
        assert line == "…" or without_times(line) in printed, line


def test_the_demo_prints_what_the_manual_shows(tmp_path):
    outputs = []
    for name in ("audit.md", "looking.md"):
        (block,) = blocks(ROOT / "docs" / name, "console")
        for step in re.split(r"(?m)^\$ ", block)[1:]:
            command, _, shown = step.partition("\n")
            done = wirewitness(*shlex.split(command)[1:], cwd=tmp_path, encoding="utf-8")
            outputs.append(done.stdout.replace("demo\\clerk\\", "demo/clerk/"))
            assert_printed(shown, outputs[-1])
    for block in blocks(MANUAL[0], "text"):
        assert_printed(block, outputs[0])


def test_the_package_has_the_manual_and_a_description_that_needs_no_files(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    with tarfile.open(tmp_path / build_sdist(str(tmp_path))) as sdist:
        files = {Path(*Path(member.name).parts[1:]): member for member in sdist}
        metadata = message_from_bytes(sdist.extractfile(files[Path("PKG-INFO")]).read())
    for path in [*PAGES, *(ROOT / "docs" / "images").iterdir()]:
        assert path.relative_to(ROOT) in files
    description = metadata.get_payload(decode=True).decode()
    assert metadata["Description-Content-Type"] == "text/markdown"
    assert "It reads eleven APIs" in description
    assert [link for link in links(description) if not link.startswith("https://")] == []
