import re

from wirewitness.experiment import Results, Trial, plot, tables
from wirewitness.experiment.plan import CellName
from wirewitness.experiment.results import CellResult
from wirewitness.viewer import rendering


def results_of(configs, prompts=("p",)):
    trials = [Trial(n, "capture", n, thinking_chars=100) for n in range(1, 13)]
    trials.append(Trial(13, "capture", failure="refused"))
    cells = [
        CellResult(CellName(config, it), tuple(trials)) for config in configs for it in prompts
    ]
    return Results("e", "experiment", "thinking_chars", 13, tuple(cells))


def test_long_labels_and_equal_dots_stay_apart():
    svg = plot.svg(results_of([f"{'x' * 40}{name}{'y' * 40}" for name in "ab"]))
    assert len(set(re.findall(">(xx[^<]+)<", svg))) == 2
    assert len(set(re.findall(r'cx="[^"]+" cy="[^"]+"', svg))) == 24


def test_failed_trials_and_prompts_are_counted_apart():
    results = results_of("abc", prompts="pq")
    assert tables.cells(results).rows[0][1] == "12, and 1 that failed"
    template = rendering.environment(lambda *_, **__: "", served=False).get_template
    page = template("experiment.html").render(
        results=results, layout="section.html", trial_link=lambda trial: None
    )
    assert "3 configs × 2 prompts × 13 trials" in page
