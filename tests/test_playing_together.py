"""`goal="together"` through every interface. The oracle's tests cover the engine itself."""

import json
from pathlib import Path

import numpy as np
import pytest

from battle_pairs_env import ENDINGS, BatchEnv, Game, Replay, Rules, load_agent, record_game
from battle_pairs_env.agents import SearchAgent
from battle_pairs_env.cli import main
from battle_pairs_env.evaluation import evaluate, exact_exploitability, tournament
from battle_pairs_env.play import Session
from battle_pairs_env.render.table_view import make_table_view

RULES = Rules.of("together")
RELEASE_1 = Path(__file__).parent / "fixtures" / "release_1"


@pytest.mark.parametrize("reward", ["outcome", "shaped"])
def test_only_the_result_differs_and_every_seat_gets_it(reward):
    settings = {"num_players": 3, "seed": 0, "autoreset": False, "reward": reward}
    together, competitive = (BatchEnv(300, goal=goal, **settings) for goal in ("together", "win"))
    step, _, returns = together.reset(), competitive.reset(), 0
    while not step.done.all():
        actions = together.sample_actions()
        step, other = together.step(actions), competitive.step(actions)
        assert (step.observation == other.observation).all()
        assert (step.reward == step.reward[:, :1]).all()
        returns += step.reward
    went_out = (step.result.ending != ENDINGS.index("blocked"))[:, None]
    assert 0 < went_out.mean() < 1
    assert (step.result.share == went_out).all()
    np.testing.assert_allclose(returns, np.where(went_out, 1, -1).repeat(3, 1), atol=1e-5)


@pytest.mark.parametrize("players", [2, 3])
def test_the_win_rate_is_how_often_a_seat_goes_out(players):
    result = evaluate("patient", "careful", variant="together", num_players=players, games=3000)
    assert result.share.mean == pytest.approx(1 - result.endings["blocked"].mean)
    assert result.outcome.mean == pytest.approx(2 * result.share.mean - 1)


def test_a_tournament_is_the_cross_play_matrix(tmp_path, capsys):
    league = tournament(["patient", "careful"], RULES, games=4000)
    assert list(league.shares["patient"]) == list(league.shares)
    assert (
        league.shares["patient"]["patient"]
        == evaluate("patient", "patient", RULES, games=4000).share
    )
    assert league.shares["careful"]["patient"].low > 2 * league.shares["patient"]["patient"].high
    assert not league.ratings
    assert main(["tournament", "--goal=together", "--games=9", f"--heat-map={tmp_path}/a.png"]) == 0
    assert "with 3" in capsys.readouterr().out


def test_exploitability_raises_with_the_reason(capsys):
    from battle_pairs_training import learned_exploitability

    for measure in (exact_exploitability, learned_exploitability):
        with pytest.raises(ValueError, match="same outcome"):
            measure("patient", Rules.of("mini", goal="together"))
    assert main(["exploit", "patient", "--variant=together"]) == 2
    assert "same outcome" in capsys.readouterr().err


def test_search_helps_its_partner():
    script = evaluate("patient", "patient", RULES).share
    assert evaluate(SearchAgent(RULES, worlds=30), "patient", games=200).share.low > script.high


def test_openspiel_has_identical_utilities():
    pyspiel = pytest.importorskip("pyspiel", reason="needs the [bench] extra")
    from battle_pairs_env.envs.openspiel import openspiel_game

    game = openspiel_game(variant="mini", num_players=3, goal="together")
    assert game.get_type().utility == pyspiel.GameType.Utility.IDENTICAL
    assert (game.min_utility(), game.utility_sum()) == (-1, None)
    pyspiel.random_sim_test(game, num_sims=20, serialize=False, verbose=False)


def test_pictures_play_and_replays_say_that_all_win_or_lose(tmp_path):
    texts = set()
    for seed in range(8):
        replay = record_game(["patient", "careful"], variant="together", seed=seed)
        last = Replay.load(replay.save(tmp_path / f"{seed}.json")).games()[-1]
        blocked = last.results()[0]["ending"] == "blocked"
        assert ("won by nobody" in last.describe()) == blocked
        texts.add((blocked, make_table_view(last).winners_text))
    assert texts == {(True, "Everyone loses"), (False, "Everyone wins")}
    session = Session("patient", adviser="patient", variant="together", seed=0)
    while session.moves():
        session.play(session.moves()[-1])
    assert session.summary()[0].startswith("Everyone")


def test_training_reports_play_with_itself(tmp_path):
    from battle_pairs_training import train

    run = train(tmp_path, RULES, steps=5000, opponents="careful", evaluations=1, quiet=True)
    assert run.results["itself"].share == evaluate(run.agent, run.agent).share
    assert json.loads((tmp_path / "config.json").read_text())["rules"]["goal"] == "together"


def test_files_of_the_first_release_have_the_goal_to_win():
    assert Replay.load(RELEASE_1 / "replay.json").rules.goal == "win"
    with pytest.raises(ValueError, match="goal: 'win', not 'together'"):
        load_agent(RELEASE_1 / "mlp_weights.safetensors", RULES)
    assert Game(RULES.changed("house")).rules.goal == "win"
