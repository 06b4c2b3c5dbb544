"""The benchmark suite's protocol, its results and its commands."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
from evaluation_kit import make_random_network
from user_code import Witness

from battle_pairs_env import RecurrentAgent, Rules, load_agent
from battle_pairs_env._util.user_code import load_code
from battle_pairs_env.cli import main
from battle_pairs_env.evaluation import evaluate, suite
from battle_pairs_env.evaluation.suite import population, protocol, tasks
from battle_pairs_env.evaluation.suite.figures import draw_profiles

PUBLISHED = Path(__file__).parents[2] / "docs" / "results"
#: The published results of `ppo` in release 2, with learning curves only for `classic`.
RELEASED_RESULTS = Path(__file__).parents[1] / "fixtures" / "release_2" / "suite_ppo_open.json"


def report_once(agent):
    return lambda rules, steps, seed, report: report(steps, agent)


def test_the_area_under_the_curve_does_not_depend_on_the_size_of_a_batch():
    def measure_area(interval):
        def train(rules, steps, seed, report):
            for step_count in range(interval, steps + 1, interval):
                skill = step_count / steps
                report(step_count, {"champion": skill, "random": 1 - skill})

        return suite.run_task(train, "classic", 0)["measures"]["share"]

    (zero, one), evaluation_steps = (
        tasks.get_anchors("classic")["share"],
        suite.TASKS["classic"].evaluation_steps,
    )
    expected = zero + (one - zero) * np.mean(evaluation_steps) / evaluation_steps[-1]
    assert [measure_area(4000), measure_area(128_000)] == pytest.approx([expected] * 2, abs=0.015)


@pytest.mark.parametrize(
    ("task", "agent", "score"),
    [
        *((task, "random", 0) for task in ("classic", "mini", "house", "together", "fouls")),
        ("mini_house", "greedy", 0),
        ("mini", "champion", 1),
        ("mini_house", "champion", 1),
        ("house", "champion", 1),
    ],
)
def test_scores_run_from_random_play_or_the_race_to_the_best_known(task, agent, score):
    measures = suite.run_task(report_once(agent), task, 0, quick=True)["measures"]
    assert tasks.compute_scaled_score(task, measures) == pytest.approx(score, abs=0.13)


def train_gradually(rules, steps, seed, report):
    for fraction in np.arange(1, 41) / 40:
        report(round(fraction * steps), {"patient": fraction, "random": 1 - fraction})


@pytest.mark.parametrize("task", ["mini", "together", "fouls"])
def test_a_curve_measures_the_agent_at_each_tenth_and_leaves_the_score_unchanged(task):
    run = suite.run_task(train_gradually, task, 0, quick=True)
    budget = suite.TASKS[task].get_budget(quick=True)
    assert [steps for steps, _ in run["curve"]] == [budget * i // 10 for i in range(1, 11)]
    expected = suite.run_task(report_once("patient"), task, 0, quick=True, curve=False)
    assert run["curve"][0][1] != run["curve"][-1][1] == run["measures"]
    unmeasured = suite.run_task(train_gradually, task, 0, quick=True, curve=False)
    assert unmeasured["curve"] == run["curve"][-1:]
    assert run["measures"] == pytest.approx(expected["measures"], abs=0.06)


def test_the_budget_multiplier_scales_budgets_and_curves_and_must_match(tmp_path, capsys):
    options = {"tasks": ["classic"], "seeds": [0], "quick": True, "workers": 1}
    paths = {multiplier: tmp_path / f"{multiplier}.json" for multiplier in (1, 0.25)}
    plain, scaled = (
        suite.run_suite(train_gradually, budget_multiplier=multiplier, out=path, **options)
        for multiplier, path in paths.items()
    )
    assert scaled["runs"][0]["curve"] == [[s // 4, m] for s, m in plain["runs"][0]["curve"]]
    assert scaled["runs"][0]["measures"] == pytest.approx(plain["runs"][0]["measures"])
    summary = suite.summarise(suite.load_results(paths[0.25]))
    assert (summary.seeds, summary.budget_multiplier) == ({"classic": 1}, 0.25)
    assert main(["compare", *map(str, paths.values())]) == 2
    assert "0.25x budget" in capsys.readouterr().err
    with pytest.raises(ValueError, match=r"has the budget_multiplier 0\.25, not 1"):
        suite.run_suite(train_gradually, out=paths[0.25], resume=True, **options)
    with pytest.raises(ValueError, match="budget_multiplier must be a number from"):
        suite.run_suite(train_gradually, budget_multiplier=0, **options)


def test_too_many_fouls_score_nothing():
    cheater, honest = (
        suite.run_task(report_once(agent), "fouls", 0, quick=True)["measures"]
        for agent in ("random", "patient")
    )
    assert cheater["fouls"] > suite.FOUL_LIMIT
    assert cheater["share within the limit"] == 0 < cheater["share"]
    assert honest["share within the limit"] == honest["share"] > honest["fouls"] == 0


@pytest.mark.parametrize(
    ("reports", "expected_message"),
    [([], "never called"), ([2_000_000], "reported steps"), ([50, 40], "reported steps")],
)
def test_breaking_the_protocol_is_an_error(reports, expected_message):
    def train(rules, steps, seed, report):
        for count in reports:
            report(count, "random")

    with pytest.raises(ValueError, match=expected_message):
        suite.run_task(train, "classic", 0)


def test_the_generic_track_refuses_the_rank_network():
    from sb3_contrib import MaskablePPO

    from battle_pairs_env import sb3_vec_env
    from battle_pairs_env.agents.networks import RankNetwork
    from battle_pairs_env.envs.sb3_policy import RankPolicy
    from battle_pairs_training import Config, Learner

    rules = Rules.of("mini")
    for agent in (
        make_random_network(rules, "ranks"),
        Learner(rules, Config(network=RankNetwork)).agent(),
        MaskablePPO(RankPolicy, sb3_vec_env(1, rules=rules)),
    ):
        with pytest.raises(ValueError, match="generic track"):
            suite.run_task(report_once(agent), "mini", 0, "generic")
    assert suite.run_task(report_once(make_random_network(rules)), "mini", 0, "generic")["measures"]


class RecurrentGreedy(RecurrentAgent):
    def initial_state(self, rows):
        return np.zeros((rows, 1))

    def policy(self, observations, masks, state):
        return load_agent("greedy", self.rules).policy(observations, masks), state


def test_a_recurrent_agent_is_scored_except_on_small_house():
    def train(rules, steps, seed, report):
        for count in (steps // 4, steps // 2, steps):
            report(count, RecurrentGreedy)

    run = suite.run_task(train, "mini", 0)
    expected = suite.run_task(report_once("greedy"), "mini", 0)["measures"]
    assert run["curve"] == [[250_000, pytest.approx(expected)]]
    options = {"tasks": ["small_house", "together"], "seeds": [0], "quick": True, "workers": 1}
    summary = suite.summarise(suite.run_suite(report_once(Witness), **options))
    assert list(summary.scores) == ["together"]
    assert "small_house has no score for seed 0: Witness" in summary.problems[0]


def test_a_score_is_refused_if_the_reported_steps_end_far_below_the_budget():
    def report_iterations(rules, steps, seed, report):
        for iteration in range(1, 41):
            report(iteration, "champion")

    run = suite.run_task(report_iterations, "classic", 0, quick=True)
    assert "measures" not in run
    assert "at 40 steps, below 50% of the budget of 51,200" in run["refused"]
    results = suite.load_results(RELEASED_RESULTS)
    results["runs"][0]["curve"] = [[40, results["runs"][0]["measures"]]]  # as release 0.1 stored it
    assert suite.summarise(results).failures == {"classic": 1}


MUTABLE_POLICIES = """
import threading
from battle_pairs_env import Agent, Rules, load_agent

active = load_agent("greedy", Rules.of("mini"))

class ReadsGlobal(Agent):
    def policy(self, observations, masks):
        return active.policy(observations, masks)

class HoldsState(Agent):
    def policy(self, observations, masks):
        return self.delegate.policy(observations, masks)

def train(rules, steps, seed, report):
    global active
    delegate, holder = active, HoldsState(rules)
    holder.delegate, holder.lock = active, threading.Lock() if seed == 3 else None
    agents = [ReadsGlobal(rules), lambda observation: delegate.act(observation), holder, holder]
    report(steps - 1000, agents[seed])
    active = delegate = holder.delegate = load_agent("champion", rules)
"""


@pytest.mark.parametrize("seed", range(4), ids=["global", "closure", "attribute", "unpicklable"])
def test_the_policy_is_scored_as_it_was_when_reported(seed, tmp_path):
    (tmp_path / "policies.py").write_text(MUTABLE_POLICIES)
    train = load_code(f"{tmp_path}/policies.py:train")
    expected = suite.run_task(report_once("greedy"), "mini", 0)["measures"]
    assert suite.run_task(train, "mini", seed)["measures"] == pytest.approx(expected)
    assert train.__globals__["ReadsGlobal"].policy.__globals__ is train.__globals__


def test_frequent_reports_are_not_each_copied_but_another_object_is(monkeypatch):
    snapshots, save_snapshot = [], protocol.save_snapshot
    monkeypatch.setattr(
        protocol, "save_snapshot", lambda p: snapshots.append(p) or save_snapshot(p)
    )

    def train(rules, steps, seed, report):
        agent = load_agent("random", rules)
        for count in range(10, steps - 5000, 10):
            report(count, agent)
        report(count + 1, load_agent("greedy", rules))

    expected = suite.run_task(report_once("greedy"), "mini", 0)["measures"]
    assert suite.run_task(train, "mini", 0)["measures"] == expected
    assert len(snapshots) <= 100


def test_tables_and_figures_show_seed_counts_and_failures(tmp_path, capsys):
    results = suite.load_results(RELEASED_RESULTS)
    for index in (*range(2, 10), *range(10, 20)):
        task, seed = results["runs"][index]["task"], results["runs"][index]["seed"]
        results["runs"][index] = {"task": task, "seed": seed, "error": "diverged"}
    (tmp_path / "a.json").write_text(json.dumps(results))
    summary, expected = suite.summarise(results), ["8 of 10 failed", "10 of 10 failed", "10 seeds"]
    assert summary.overall is None
    assert summary.scores["classic"].high - summary.scores["classic"].low > 0.5
    (axes,) = draw_profiles({"ppo": summary}, list(suite.TASKS)).axes
    assert {text.get_text() for text in axes.texts} >= {*expected}
    assert main(["compare", str(tmp_path / "a.json")]) == 0
    output = capsys.readouterr().out
    assert all(count in output for count in expected)


def test_the_commands_run_a_users_file_and_compare_results(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text("def train(r, steps, s, report): report(steps, 'patient')")
    command = "suite mine.py:train --tasks Mini --seeds 3 --workers 1 --name $[b]_ --out a.json"
    assert main(command.split()) == 0
    assert "0.325" in capsys.readouterr().out
    assert main(command.split()) == 2
    assert main(["suite", "mine.py:missing"]) == 2
    ppo = str(RELEASED_RESULTS)
    assert main(["compare", "a.json", ppo, "--picture", "a.png"]) == 0
    output = capsys.readouterr().out
    assert "$[b]_ (open)" in output
    assert f"{suite.summarise(suite.load_results(ppo)).overall.mean:.2f}" in output
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ('"suite_version": 2', '"suite_version": 1', "run the suite again"),
        ('"seed": 1,', '"seed": 0,', "twice"),
        ('"exploitability"', '"other"', "lacks 'exploitability'"),
        ('"measures": {"share": ', '"measures": {"share": -', "share must be a number"),
        ('"measures": {"share": 0.', '"measures": {"share": 81.', "from 0 to 1, not 81"),
        ('{"share": 0.', '{"share": Infinity, "other": 0.', "not inf"),
        ('"fouls": ', '"fouls": NaN, "other": ', "not nan"),
        ('"curve"', '"error": "", "curve"', "either measures or a reason"),
        ('"runs"', '"provenance": [], "runs"', "provenance is malformed"),
        ("]}\n", "", "Expecting"),
    ],
)
def test_a_damaged_results_file_is_refused_with_the_cause(old, new, expected_message, tmp_path):
    text = (RELEASED_RESULTS).read_text()
    resaved = text.replace("\n", "\r\n").replace('"seed": 1,', '"seed": 1.0,')
    (path := tmp_path / "a.json").write_text(resaved, "utf-8-sig", newline="")
    assert suite.load_results(path) == json.loads(text)
    path.write_text(text.replace(old, new))
    with pytest.raises(ValueError, match=expected_message):
        suite.load_results(path)


def test_the_protocol_changes_only_with_the_suite_version():
    digest = hashlib.sha256(
        repr([population.TIMED_SCRIPTS, suite.SEEDS, suite.FOUL_LIMIT]).encode()
    )
    for name, task in suite.TASKS.items():
        digest.update(
            repr([name, task.steps, task.evaluation_steps, tasks.get_anchors(name)]).encode()
        )
    for path in sorted(population.POPULATION_DIRECTORY.glob("*/*")):
        digest.update(path.read_bytes())
    assert (suite.SUITE_VERSION, digest.hexdigest()[:16]) == (2, "251de4b3c013cda3")


@pytest.mark.parametrize("task", ["house", "house_3", "together"])
def test_the_population_has_sixteen_agents_that_play_as_published(task):
    rules = suite.TASKS[task].rules
    agents = suite.load_population(rules)
    game = f"{task.removesuffix('_3')}_{rules.num_players}"
    shares = json.loads((PUBLISHED / "population.json").read_text())[game]["shares"]
    assert len(agents) == 16
    for a, b in [("late racer", "novice"), ("response to waiter", "waiter")]:
        win_rate = evaluate(agents[a], agents[b], rules, games=600).share
        assert win_rate.mean == pytest.approx(shares[a][b], abs=win_rate.high - win_rate.low)


def test_the_timed_scripts_at_their_extremes_are_the_built_in_ones():
    rules = Rules.of("house", fouls=True)
    agents = suite.load_population(rules)
    for timed, script in [("racer", "greedy"), ("waiter", "patient")]:
        built_in = load_agent(script, rules)
        timed_share = evaluate(agents[timed], "careful", games=200).share
        assert timed_share == evaluate(built_in, "careful", games=200).share
