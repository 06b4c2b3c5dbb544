"""The analysis of an agent: its sums, its page and its commands."""

from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from browser_kit import launch_chromium
from evaluation_kit import make_random_network

from battle_pairs_env import RecurrentAgent, Rules, describe_action, evaluation, load_agent
from battle_pairs_env.cli import main
from battle_pairs_env.evaluation import analyze_agent, evaluate, exact_exploitability
from battle_pairs_env.observations.decoding import read_observation

RULES = Rules.of("mini_house")
TINY_FLAGS = ["--variant", "house", "--ranks", "9A", "--hand-size", "3"]


@pytest.fixture(scope="module")
def analysis():
    return analyze_agent("greedy", RULES)


def test_every_split_sums_to_the_outcome_that_sampled_games_lose():
    agent = make_random_network(RULES)
    analysis = analyze_agent(agent, reference="patient")
    outcome = evaluate(agent, "patient", games=100_000).outcome
    totals = analysis.losses.sum(), analysis.loss_by_tick.sum(), sum(analysis.loss_by_kind.values())
    assert totals == pytest.approx([-analysis.table.value] * 3, abs=1e-9)
    assert -totals[0] == pytest.approx(outcome.mean, abs=outcome.high - outcome.low)
    assert analysis.exploitability == exact_exploitability(agent, RULES)
    assert analysis.reference_exploitability == exact_exploitability("patient", RULES)


def test_the_loss_by_kind_names_the_agents_action_and_then_the_references():
    analysis, expected = analyze_agent("greedy", RULES, reference="patient"), Counter()
    policies = analysis.table.action_probabilities, analysis.reference_probabilities
    for loss, *rows in zip(analysis.losses, *policies, strict=True):
        expected[tuple(describe_action(row.argmax()).split()[0] for row in rows)] += loss
    assert abs(expected["pair", "wait"]) > 0.01
    assert analysis.loss_by_kind == pytest.approx({k: expected[k] for k in analysis.loss_by_kind})


def test_the_reference_loses_nothing_against_itself():
    analysis = analyze_agent("equilibrium", RULES)
    np.testing.assert_allclose([*analysis.losses, *analysis.loss_by_kind.values()], 0, atol=1e-12)
    assert "<figure>" not in analysis.to_html()


def test_the_game_is_a_win_of_the_best_response(analysis):
    assert analysis.replay.names == ("best response", "greedy")
    assert [result["won"] for result in analysis.replay.results()] == [True, False]


def test_a_game_that_is_always_drawn_has_no_replay():
    analysis = analyze_agent("random", ranks="9", hand_size=1, reference="greedy")
    assert analysis.replay is None
    assert "won no sampled game" in analysis.to_html()


def test_the_page_shows_the_costliest_decision_first(analysis):
    row, figures = analysis.losses.argmax(), analysis.to_html().split("<figure>")[1:]
    hand = read_observation(analysis.table.observations[row], RULES).seats[0].hand
    assert len(figures) == 5
    assert f"Loss {analysis.losses[row]:.4f}." in figures[0]
    assert f"agent: hand {hand} |" in figures[0]
    for action in np.flatnonzero(analysis.table.action_masks[row]):
        assert f"{analysis.table.action_values[row, action]:+z.3f}" in figures[0]


def test_names_stay_text_and_the_page_fits_a_phone(analysis):
    name = "</title><i id=injected>$loss" + "W" * 80
    with launch_chromium() as browser:
        page = browser.new_page(viewport={"width": 390, "height": 720})
        page.set_content(replace(analysis, agent=name, reference=name).to_html())
        assert page.title() == page.inner_text("h2") == f"Where {name} loses value"
        assert page.locator("#injected").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        page.frame_locator("iframe").get_by_text("tick 0 of").wait_for()


class Recurrent(RecurrentAgent):
    def initial_state(self, rows):
        return np.zeros(rows)

    def policy(self, observations, masks, state):
        return masks / masks.sum(1, keepdims=True), state


@pytest.mark.parametrize(
    ("keywords", "expected_message"),
    [
        ({"variant": "classic"}, "up to 4 ranks"),
        ({"num_players": 3}, "two players"),
        ({"goal": "together"}, "together"),
        ({"agent": Recurrent}, "recurrent"),
        ({"reference": Recurrent}, "recurrent"),
        ({"agent": "search"}, "no exact probabilities"),
        ({"decisions": -1}, "decisions must be"),
    ],
)
def test_unsupported_input_is_refused_with_the_reason(keywords, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        analyze_agent(**{"agent": "greedy", "variant": "mini"} | keywords)


def test_a_solved_file_is_a_reference_and_no_file_is_overwritten(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["solve", *TINY_FLAGS]) == 0
    rules = Rules.of("house", ranks="9A", hand_size=3)
    value = exact_exploitability(load_agent("equilibrium.safetensors", rules), rules)
    assert value <= 1e-3
    assert f"exploitability is {value:.3g}." in capsys.readouterr().out
    assert main(["analyze", "greedy", "--reference", "equilibrium.safetensors"]) == 0
    assert main(["analyze", "greedy", *TINY_FLAGS, "--decisions", "0"]) == 0
    assert "is equilibrium.safetensors." in (tmp_path / "analysis.html").read_text("utf-8")
    assert "<figure>" not in (tmp_path / "analysis-2.html").read_text("utf-8")
    assert main(["solve", *TINY_FLAGS, "--out", "equilibrium.safetensors"]) == 2
    assert "exists" in capsys.readouterr().err


def test_solve_reports_a_missed_tolerance_and_keeps_its_table(tmp_path, monkeypatch, capsys):
    solve_briefly = partial(evaluation.solve_equilibrium, max_iterations=2)
    monkeypatch.setattr(evaluation, "solve_equilibrium", solve_briefly)
    path = tmp_path / "new" / "table.safetensors"
    assert main(["solve", "--variant", "mini_house", "--out", str(path)]) == 2
    assert "--tolerance 0.001" in capsys.readouterr().err
    assert exact_exploitability(path, RULES) > 1e-3


def test_exploit_solves_a_recurrent_agent_on_a_small_deck(capsys):
    assert main(["exploit", f"{__file__}:Recurrent", *TINY_FLAGS]) == 0
    expected = exact_exploitability("random", Rules.of("house", ranks="9A", hand_size=3))
    assert f"Exact exploitability of Recurrent: {expected:.6f}" in capsys.readouterr().out
