import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from benchmarks import false_claims
from tests.support import ROOT, cli, corpus
from tests.trials import asking, model, recording, thinks
from wirewitness import experiment, replay
from wirewitness.basics.errors import UserError
from wirewitness.experiment import narrow, plot
from wirewitness.playback import Provider

SVG = "{http://www.w3.org/2000/svg}"


def published(name):
    return json.loads(corpus("background/thinking-trials.json").read_text())[name]["thinking_chars"]


def serving(numbers, name_of):
    """A provider that gives each config its numbers, one a call."""
    queues = {name: iter(values) for name, values in numbers.items()}
    return Provider(lambda request: thinks(next(queues[name_of(request.prompt)])))


def run(provider, folder, *arguments):
    with provider:
        done = cli(*arguments, "--url", provider.url, "--out", folder / "out", "--yes")
    assert done.exit_code == 0, done.output
    return experiment.load(folder / "out")


CONTEXT = {
    (False, 0): "A bare",
    (True, 0): "B system",
    (False, 1): "C 1 tool",
    (False, 3): "D 3 nonsense tools",
    (True, 3): "E system + 3 nonsense",
    (True, 28): "F system + 28 tools",
}


def test_on_the_published_numbers_the_system_prompt_and_the_tools_each_cut_thinking(tmp_path):
    numbers, spec = published("context"), ROOT / "examples/context.toml"
    provider = serving(numbers, lambda prompt: CONTEXT[bool(prompt.system), len(prompt.tools)])
    run(provider, tmp_path, "experiment", spec, "--trials", 3)
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    cells = [sorted(cell["thinking_chars"]) for cell in summary["cells"]]
    assert cells == [sorted(values) for values in numbers.values()]
    first = summary["comparisons"][0]
    assert (first["a"], first["b"], first["established"]) == ("bare", "system", True)
    figures = first["change"], first["p"], first["p_adjusted"]
    assert figures == pytest.approx((-0.9412, 0.01035, 0.0207), abs=5e-5)
    report = (tmp_path / "out/results.md").read_text()
    assert "“system” cuts thinking by 94%" in report
    assert "“1 tool” cuts thinking by 95%" in report


def test_ablate_says_of_the_published_numbers_that_the_cuts_do_not_add_up(tmp_path):
    names = {(False, 0): "A bare", (True, 0): "B system", (False, 5): "C 1 tool"}
    provider = serving(
        published("context"),
        lambda prompt: names.get((bool(prompt.system), len(prompt.tools)), "F system + 28 tools"),
    )
    assert run(provider, tmp_path, "ablate", recording(tmp_path).path, "--trials", 3).headline == (
        "The system prompt alone cuts thinking by 94%, and the tools alone cut it by 95%. They do"
        " not add up: together they cut it by 94%, where independent effects would give −99.7%."
    )


def test_the_published_recovery_is_not_established_by_three_trials(tmp_path):
    def name_of(prompt):
        text = prompt.messages[-1].parts[0].text
        kind = "proof" if "Prove" in text else "determinant" if "determinant" in text else "simple"
        plea = ", think yourself" * (kind == "determinant" and "yourself" in text)
        return f"{'full' if prompt.system else 'bare'} {kind}{plea}"

    provider, spec = serving(published("prompts"), name_of), ROOT / "examples/prompts.toml"
    recovery = run(provider, tmp_path, "experiment", spec, "--trials", 3).comparisons[-1]
    assert (recovery.change, recovery.p) == pytest.approx((6.5884, 0.13676), abs=5e-5)
    assert (recovery.established, 3 < recovery.trials_needed < 30) == (False, True)
    assert "think yourself` is not established by 3 trials" in recovery.sentence


def test_three_published_zeros_need_a_few_more_trials(tmp_path):
    def name_of(prompt):
        return f"{'full' if prompt.system else 'bare'} {prompt.thinking_mode}"

    provider, spec = serving(published("switch"), name_of), ROOT / "examples/switch.toml"
    off, _, context = run(provider, tmp_path, "experiment", spec, "--trials", 3).comparisons
    assert (off.change, off.established, off.trials_needed) == (-1, False, 5)
    assert (round(context.p, 5), context.established) == (0.11032, False)


def test_the_published_levels_do_not_differ(tmp_path):
    spec = tmp_path / "levels.toml"
    spec.write_text("""
        [[config]]
        each.level = ["minimal", "low", "medium", "high"]
        set.reasoning_effort = "{level}"
    """)
    provider = serving(published("levels"), lambda prompt: prompt.thinking["reasoning_effort"])
    source = recording(tmp_path).path
    results = run(provider, tmp_path, "experiment", spec, "--from", source, "--trials", 3)
    between = "`minimal`, `low`, `medium` and `high`"
    assert results.headline == f"No difference in thinking is established between {between}."


@pytest.mark.parametrize("shape", false_claims.SHAPES)
def test_with_no_true_effect_about_one_experiment_in_twenty_at_most_claims_one(shape):
    assert false_claims.rate(shape, configs=4, trials=5, experiments=1000) < 0.06


def test_the_simulation_does_see_a_true_effect():
    assert false_claims.rate("log-normal", configs=4, trials=5, experiments=100, effect=0.1) > 0.9


def test_identical_requests_are_flagged_and_never_differ(tmp_path):
    spec, source = tmp_path / "spec.toml", recording(tmp_path).path
    spec.write_text('[[config]]\nname = "a"\n[[config]]\nname = "b"\nset.user = "b"')
    plan = cli("experiment", spec, "--from", source, "--dry-run").stdout
    provider = Provider(model(lambda prompt: 10 if "user" in prompt.other else 900))
    results = run(provider, tmp_path, "experiment", spec, "--from", source)
    assert "`a` and `b` send identical requests" in results.findings[0]
    assert results.findings[0] in plan
    assert [(it.p < 0.001, it.established) for it in results.comparisons] == [(True, False)]


def cut(system=1.0, tools=1.0):
    return lambda prompt: 2000 * (system if prompt.system else 1) * (tools if prompt.tools else 1)


HEADLINES = {
    "system": (cut(system=0.1), r"The system prompt alone cuts .* tools alone is not established"),
    "tools": (cut(tools=3), r"The tools alone raise .* system prompt alone is not established"),
    "both": (cut(0.5, 0.2), r"alone cuts .*, and the tools alone cut .* allow that they add up"),
    "together": (lambda it: 100 if it.system and it.tools else 2000, r"They do not add up"),
    "one leaves nothing": (cut(0, 0.1), r"to nothing, and .* whether they add up cannot be told"),
    "one undoes the other": (
        lambda it: 0 if it.system and not it.tools else 2000,
        r"do not add up: together they (cut|raise) it by \d+% in these trials",
    ),
    "neither": (cut(), r"^No effect .* is established, which does not show that there is none"),
    "no thinking": (lambda prompt: 0, r"^No effect"),
}


@pytest.mark.parametrize(("length", "pattern"), HEADLINES.values(), ids=list(HEADLINES))
def test_ablate_names_the_factor(tmp_path, length, pattern):
    results = run(Provider(model(length)), tmp_path, "ablate", recording(tmp_path).path)
    assert [cell.name.config for cell in results.cells] == ["full", "bare", "system", "tools"]
    assert re.search(pattern, results.headline), results.headline


def test_three_trials_without_spread_ask_for_more(tmp_path):
    provider, path = Provider(model(cut(0.1), spread=0)), recording(tmp_path).path
    headline = run(provider, tmp_path, "ablate", path, "--trials", 3).headline
    assert headline.endswith(
        "−90% seen with the system prompt alone would take about 5 trials to settle."
    )


def test_one_trial_establishes_nothing(tmp_path):
    path = recording(tmp_path).path
    results = run(Provider(model(cut(0.01))), tmp_path, "ablate", path, "--trials", 1)
    assert {(it.p, it.established) for it in results.comparisons} == {(None, False)}


def test_a_request_without_tools_needs_half_the_calls(tmp_path):
    provider, path = Provider(model(cut(0.1))), recording(tmp_path, asking(tools=())).path
    assert run(provider, tmp_path, "ablate", path).headline.startswith("The system prompt cuts")
    assert len(provider.requests) == 10
    with pytest.raises(UserError, match="nothing to drop"):
        experiment.ablation(
            replay.recorded(recording(tmp_path / "b", asking(tools=(), system="")), 1)
        )


def has(prompt, *names):
    return set(names) <= {tool.name for tool in prompt.tools}


NARROWED = {
    "a tool": ("tools", lambda it: has(it, "shell"), 60, "`bare`, tool 3 shell is enough"),
    "a section": ("system", lambda it: "brief" in it.system, 60, 'section 2 "# Style Be brief."'),
    "on top": ("tools", lambda it: it.system and has(it, "read"), 60, "`system`, tool 1 read is"),
    "any": ("tools", lambda it: it.tools, 10, "No one tool is the cause"),
    "a pair": ("tools", lambda it: has(it, "read", "search"), 60, "neither half alone"),
    "budget": ("tools", lambda it: has(it, "shell"), 15, "budget of 15 calls is spent"),
    "nothing": ("tools", lambda it: it.system, 60, "Nothing is narrowed down"),
}


@pytest.mark.parametrize(
    ("factor", "cuts", "budget", "words"), NARROWED.values(), ids=list(NARROWED)
)
def test_a_factor_is_narrowed_down_within_its_budget(tmp_path, factor, cuts, budget, words):
    provider = Provider(model(lambda prompt: 100 if cuts(prompt) else 2000))
    options = ["--narrow", factor, "--budget", budget]
    results = run(provider, tmp_path, "ablate", recording(tmp_path).path, *options)
    assert words in " ".join(results.findings)
    assert len(provider.requests) <= 20 + budget


@pytest.mark.parametrize(
    "text", ["Hi.\n# A\na\n\na\n## B\n", "a\n\n\nb\n\nc", "a\nb\nc", "A. B! C"]
)
def test_sections_join_to_the_whole(text):
    assert ("".join(narrow.sections(text)), len(narrow.sections(text))) == (text, 3)


def test_narrowing_does_not_pay_for_failed_trials_again_at_each_step(tmp_path):
    usual = model(lambda prompt: 100 if has(prompt, "shell") else 2000)
    broken = replace(thinks(9), error="Overloaded")
    provider = Provider(lambda it: broken if it.prompt.system else usual(it))
    results = run(provider, tmp_path, "ablate", recording(tmp_path).path, "--narrow", "tools")
    assert len(provider.requests) == 5 * len(results.cells) == 40


@pytest.fixture
def hostile(tmp_path):
    name = "<script>a</script> | ![i](http://example.com/i) `x` \\u001b \\uffff www.example.com"
    spec = tmp_path / "spec.toml"
    spec.write_text(
        f'about = "{name}"\n[[config]]\nname = "{name}"\n[[config]]\nname = "b"\ntools = false'
    )
    provider = Provider(model(lambda prompt: 700 if prompt.tools else 0))
    return run(provider, tmp_path, "experiment", spec, "--from", recording(tmp_path).path)


def test_names_stay_text_in_the_report_and_the_plot_has_a_dot_for_each_trial(hostile, tmp_path):
    page = (
        MarkdownIt("commonmark").enable("table").render((tmp_path / "out/results.md").read_text())
    )
    assert (page.count("<img"), "<script" in page, "<a " in page, "\x1b" in page) == (
        1,
        False,
        False,
        False,
    )
    root = ElementTree.parse(tmp_path / "out/plot.svg").getroot()
    dots = [float(dot.get("cx")) for dot in root.iter(f"{SVG}circle")]
    assert len(dots) == 10
    assert 0 < max(dots[5:]) < min(dots[:5]) <= max(dots) < float(root.get("width"))
    assert plot.svg(hostile, lambda trial: f'"{trial.call}').count('<a href="&quot;') == 10


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"capture": "capture"', '"capture": "../x"'),
        ('"call": 1,', '"call": "<",'),
        ('"cells"', '"c"'),
    ],
)
def test_a_summary_that_was_tampered_with_is_refused(hostile, tmp_path, old, new):
    path = tmp_path / "out/summary.json"
    assert [tool["name"] for tool in hostile.cells[0].sent["tools"]][:1] == ["read"]
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(UserError, match="does not hold an experiment's results"):
        experiment.load(path.parent)
