"""Which agent a name or an object means, and which rules it is played under."""

import json
import shutil

import pytest

from battle_pairs_env import Agent, Rules, gym_env, load_agent, record_game
from battle_pairs_env.agents.loading import CHAMPIONS_DIRECTORY
from battle_pairs_env.cli import main
from battle_pairs_env.evaluation import evaluate, exact_exploitability, tournament
from battle_pairs_env.play import Session


@pytest.fixture
def runs_named_like_built_in_agents(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("champion", "patient", "random"):
        (tmp_path / name).mkdir()
        shutil.copy(
            CHAMPIONS_DIRECTORY / "house_2.safetensors", tmp_path / name / "weights.safetensors"
        )
    (tmp_path / "greedy").mkdir()  # holds no agent


@pytest.mark.usefixtures("runs_named_like_built_in_agents")
def test_a_name_that_is_also_a_run_is_refused_with_both_spellings(capsys):
    for command in ("evaluate", "tournament", "exploit", "watch", "play"):
        assert main([command, "Champion"]) == 2
        assert "./champion for the trained one, or builtin:champion" in capsys.readouterr().err
    assert evaluate("./champion", games=2).rules == Rules.of("house")
    assert evaluate("builtin:champion", "greedy", games=2).rules == Rules()


@pytest.mark.usefixtures("runs_named_like_built_in_agents")
def test_defaults_are_the_built_in_agents_whatever_the_directory_contains(capsys):
    assert set(tournament(["greedy"], games=2).ratings) == {"greedy", "random"}
    assert record_game().names == ("champion", "champion")
    assert gym_env().pool.agents[0].name == "patient"
    assert main(["evaluate", "greedy", "--games", "2"]) == main(["tournament", "--games", "2"]) == 0


@pytest.mark.parametrize(
    ("file", "flags", "rules"),
    [
        ("house_2", "--players 2", Rules.of("house")),
        ("house_3", "--variant house", Rules.of("house", num_players=3)),
        ("mini_2", "--hand-size 4", Rules.of("mini")),
        ("fouls_2", "--catch-probability 0.9", Rules.of("fouls", catch_probability=0.9)),
    ],
)
def test_a_flag_changes_only_its_own_setting(file, flags, rules, tmp_path, capsys):
    argv = [str(CHAMPIONS_DIRECTORY / f"{file}.safetensors"), *flags.split()]
    for command in ("evaluate", "tournament"):
        assert main([command, *argv, "--games", "2", "--json"]) == 0
        assert Rules(**json.loads(capsys.readouterr().out)["rules"]) == rules
    replay, page = tmp_path / "game.json", tmp_path / "game.html"
    assert main(["watch", *argv, "--save-replay", str(replay), "--out", str(page)]) == 0
    assert Rules(**json.loads(replay.read_text())["rules"]) == rules


def test_a_keyword_changes_only_its_own_setting_and_incompatible_rules_are_refused():
    house = CHAMPIONS_DIRECTORY / "house_2.safetensors"
    assert Session(house, num_players=2).rules == Rules.of("house")
    assert evaluate("patient", "greedy", num_players=3, games=2).rules.hand_size == 8
    for settings, expected_message in [
        ({"num_players": 3}, "num_players"),
        ({"variant": "classic"}, "lay"),
    ]:
        with pytest.raises(ValueError, match=f"other rules \\({expected_message}"):
            evaluate(house, **settings)


class Stateful:
    def reset(self):
        self.ticks = 0

    def act(self, observation):
        return observation["action_mask"].argmax()


class StatefulAgent(Agent):
    reset = Stateful.reset

    def policy(self, observations, masks):
        return masks / masks.sum(-1, keepdims=True)


class OverridesAct(Agent):
    act, policy = Stateful.act, StatefulAgent.policy


MINI = Rules.of("mini")
ENTRY_POINTS = [
    lambda agent: load_agent(agent, MINI),
    lambda agent: evaluate(agent, rules=MINI),
    lambda agent: tournament([agent], MINI),
    lambda agent: exact_exploitability(agent, MINI),
    lambda agent: gym_env(agent, rules=MINI),
    lambda agent: record_game(agent, rules=MINI),
]


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
def test_a_stateful_object_is_refused_with_the_remedy(entry_point):
    for agent in (Stateful(), Stateful().act, StatefulAgent(MINI)):
        with pytest.raises(ValueError, match=r"has reset\(\).*RecurrentAgent"):
            entry_point(agent)
    with pytest.raises(ValueError, match="overrides act"):
        entry_point(OverridesAct(MINI))
