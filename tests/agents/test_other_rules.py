"""`allow_other_rules` lets an agent play rules that it was not made for."""

import io

import numpy as np
import pytest

from battle_pairs_env import BatchEnv, Rules, gym_env, load_agent
from battle_pairs_env.cli import main
from battle_pairs_env.evaluation import evaluate

HOUSE, HOUSE_7 = Rules.of("house"), Rules.of("house", hand_size=7)


def test_a_transferred_agent_keeps_its_policy_and_the_original_keeps_its_rules():
    champion, step = load_agent("champion", HOUSE), BatchEnv(64, rules=HOUSE_7, seed=0).reset()
    with pytest.raises(ValueError, match=r"hand_size: 9, not 7.*allow_other_rules=True"):
        load_agent(champion, HOUSE_7)
    for source in (champion, champion.weights, "champion"):
        agent = load_agent(source, HOUSE_7, allow_other_rules=True)
        np.testing.assert_array_equal(agent.probabilities(step), champion.probabilities(step))
        assert (agent.rules, champion.rules) == (HOUSE_7, HOUSE)
    assert agent.name == "champion of house"
    assert evaluate(agent, "greedy", games=1000).share.low > 0.7


@pytest.mark.parametrize("change", [{"num_players": 3}, {"fouls": True}])
def test_other_shapes_are_refused(change):
    with pytest.raises(ValueError, match="observations have another size"):
        load_agent(load_agent("champion", HOUSE), HOUSE.changed(**change), allow_other_rules=True)


def test_the_nearest_champion_must_exist_and_be_unique():
    assert load_agent("champion", HOUSE, allow_other_rules=True).name == "champion"
    with pytest.raises(ValueError, match=r"ambiguous.*house_2.*mini_house_2"):
        load_agent("champion", Rules.of("small_house"), allow_other_rules=True)
    with pytest.raises(ValueError, match="no champion"):
        load_agent("champion", Rules(num_players=3, fouls=True), allow_other_rules=True)
    with pytest.raises(ValueError, match=r"no champion.*allow_other_rules=True"):
        load_agent("champion", HOUSE_7)


def test_an_sb3_model_transfers():
    model = pytest.importorskip("stable_baselines3").A2C("MlpPolicy", gym_env(rules=HOUSE))
    assert load_agent(model, HOUSE_7, allow_other_rules=True).rules == HOUSE_7


@pytest.mark.parametrize(
    "command",
    ["evaluate {} --games 4", "tournament {} --games 4", "watch {}", "play {0} --adviser {0}"],
)
def test_commands_transfer_only_with_the_flag(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stdin", io.StringIO("quit\n"))
    load_agent("champion", HOUSE).weights.save("mine.safetensors")
    argv = [*command.format("mine.safetensors").split(), "--hand-size", "7"]
    assert main(argv) == 2
    assert "load it with --allow-other-rules" in capsys.readouterr().err
    assert main([*argv, "--allow-other-rules"]) == 0
