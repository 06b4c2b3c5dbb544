"""From suite results to a paper's table, figure and score matrix."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from battle_pairs_env.cli import main
from battle_pairs_env.evaluation import Estimate, suite
from battle_pairs_env.evaluation.intervals import estimate_improvement_probability
from battle_pairs_env.evaluation.suite.results import VERSIONS, list_baseline_results

RELEASED_RESULTS = Path(__file__).parents[1] / "fixtures" / "release_2" / "suite_ppo_open.json"


def make_results(exploitabilities, name="mine", track="generic", tasks=("mini",)):
    """Each run's curve falls linearly from 1 to its exploitability, in ten points."""
    runs = []
    for task in tasks:
        for seed, final in enumerate(exploitabilities):
            steps = np.linspace(0, suite.TASKS[task].steps, 11, dtype=int)[1:].tolist()
            values = ({"exploitability": value} for value in np.linspace(1, final, 10).tolist())
            curve = [*map(list, zip(steps, values, strict=True))]
            runs.append({"task": task, "seed": seed, "curve": curve, "measures": curve[-1][1]})
    return VERSIONS | {"name": name, "track": track, "quick": False, "runs": runs}


def test_the_command_writes_every_output_for_the_tasks_that_were_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("mine.json").write_text(json.dumps(make_results([0.6461] * 5, r"=a_$x^$ 5% & {\b}")))
    command = "compare mine.json MMD --latex t.tex --csv t.csv --curves c.pdf --picture p.pdf"
    assert main(command.split()) == 0
    output, latex = capsys.readouterr().out, Path("t.tex").read_text()
    assert "house" not in output + latex + Path("t.csv").read_text()
    assert "-0.00" not in output
    assert r"=a\_\$x\textasciicircum{}\$ 5\% \& \{\textbackslash{}b\} (generic) & mmd" in latex
    mmd = suite.summarise(suite.load_baseline_results("mmd")).scores["mini"]
    assert f"\\midrule\nmini & 0.00 & {mmd.mean:.2f} \\\\\n" in latex
    assert "P(first is better) &  & 0.00" in latex
    records = list(csv.DictReader(io.StringIO(Path("t.csv").read_text())))
    assert records[1]["method"].startswith("'=a_")
    assert (records[1]["measure"], float(records[1]["value"])) == ("exploitability", 0.6461)
    for content in (Path("c.pdf").read_bytes(), Path("p.pdf").read_bytes()):
        assert b"/CIDFontType2" in content
        assert b"/Type3" not in content
    assert main(command.split()) == 2
    assert "t.tex exists" in capsys.readouterr().err


def test_curves_overlay_the_interquartile_means_and_an_old_file_has_its_last_point():
    comparison = suite.compare_results(make_results([0, 0.1, 0.1, 0.1, 0.9]), RELEASED_RESULTS)
    axes = comparison.draw_curves().axes[comparison.tasks.index("mini")]
    new, old = (line.get_xydata() for line in axes.lines)
    assert new == pytest.approx(np.c_[np.arange(1, 11) * 25_000, np.linspace(1, 0.1, 10)])
    expected = comparison.summaries["ppo (open)"].measures["mini"]["exploitability"].mean
    assert old[:, 1].tolist() == [expected]


def test_a_run_without_a_curve_is_not_mixed_into_the_early_points_of_the_others():
    results = make_results([0.1, 0.1])
    del results["runs"][0]["curve"][:-1]
    assert suite.summarise(results).estimate_curve("mini")[25_000]["exploitability"].mean == 1


def test_a_baseline_name_takes_the_track_of_the_first_results_if_it_has_that_track():
    methods = make_results([0.1], track="open"), "ppo", "ppo:generic", "mmd", "ppo"
    expected = ["mine (open)", "ppo (open)", "ppo (generic)", "mmd (generic)", "ppo (open) (2)"]
    assert list(suite.compare_results(*methods).summaries) == expected
    assert suite.compare_results("ppo").tasks == list(suite.TASKS)
    for name, message in [("pop", "one of .*ppo"), ("ppo:closed", "track of ppo must be one of")]:
        with pytest.raises(ValueError, match=message):
            suite.compare_results(name)


def test_one_seed_has_no_interval_and_a_failed_task_keeps_its_row():
    results = make_results([0.1], tasks=["mini", "mini_house"])
    results["runs"][1] = {"task": "mini_house", "seed": 0, "error": "diverged"}
    results["runs"].append({"task": "classic", "seed": 0, "refused": "too short"})
    comparison = suite.compare_results(results, results)
    comparison.draw_curves().savefig(io.BytesIO())
    assert "inf" not in comparison.format_latex()
    assert r"mini\_house & 1 of 1 failed & 1 of 1 failed" in comparison.format_latex()
    failed, scored, *_ = comparison.list_records()
    assert (scored["low"], scored["seeds"], failed["value"], failed["failures"]) == (
        None,
        1,
        None,
        1,
    )


def test_the_probability_of_improvement_is_the_mean_mann_whitney_statistic():
    rng = np.random.default_rng(0)
    strata = [(rng.integers(5, size=10), rng.integers(4, size=7)) for _ in range(3)]
    estimate = estimate_improvement_probability(strata)
    expected = np.mean([mannwhitneyu(xs, ys).statistic for xs, ys in strata]) / 70
    assert estimate.mean == pytest.approx(expected)
    resampled = ([rng.choice(x, (4000, len(x))) for x in stratum] for stratum in strata)
    statistics = [mannwhitneyu(xs, ys, axis=1).statistic for xs, ys in resampled]
    expected_bounds = np.quantile(np.mean(statistics, 0), [0.025, 0.975]) / 70
    assert [estimate.low, estimate.high] == pytest.approx(expected_bounds, abs=0.02)


def test_the_score_matrix_has_a_row_for_each_seed_and_rejects_gaps():
    results = make_results([0.353, 0], tasks=["mini_house", "mini"])
    results["runs"].reverse()
    expected = np.array([[1 - 0.353 / 0.646, 0], [1, 1]])
    assert suite.get_score_matrix(results) == pytest.approx(expected)
    assert suite.get_score_matrix(results, ["Mini house", "mini"]) == pytest.approx(
        expected[:, ::-1]
    )
    with pytest.raises(ValueError, match="'house': 'no runs'"):
        suite.get_score_matrix(results, ["house"])
    results["runs"][0] = {"task": "mini", "seed": 1, "error": "diverged"}
    with pytest.raises(ValueError, match="'mini': '1 of 2 failed'"):
        suite.get_score_matrix(results)


@pytest.mark.parametrize(("name", "track"), list_baseline_results())
def test_a_published_result_has_the_name_of_its_file_and_the_standard_budget(name, track):
    assert suite.summarise(suite.load_baseline_results(name, track)).label == f"{name} ({track})"


def test_an_estimate_never_formats_as_negative_zero():
    estimate = Estimate(-0.0001, -0.2, 0.0001)
    assert f"{estimate:.2f} {estimate:+.0%}" == "0.00 [-0.20, 0.00] +0% [-20%, +0%]"
