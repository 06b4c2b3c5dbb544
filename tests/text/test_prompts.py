import hashlib
import re
from dataclasses import fields

import numpy as np
import pytest

from battle_pairs_env import BatchEnv, Game, Rules
from battle_pairs_env.text import PROMPT_VERSION, format_prompt, format_rules, parse_action

RULE_SETS = [Rules.of("mini"), Rules.of("together"), Rules.of("fouls", num_players=3)]
CHANGED_SETTINGS = {
    "num_players": (3, "for 3 players"),
    "lay_off_on_own": (True, "any player, including you"),
    "scoring": ("per_rank", "later ones do not"),
    "ranks": ("2345TA", "5 scores 5, T (ten) scores 10, A scores 15."),
    "hand_size": (5, "holds 5 cards"),
    "fouls": (True, "countdown"),
    "catch_probability": (0.125, "probability 0.125"),
    "goal": ("together", "You all win"),
}


def iterate_games(rules, game_count):
    """Yield the game before each tick of random play."""
    rng = np.random.default_rng(0)
    for seed in range(game_count):
        game = Game(rules=rules, seed=seed)
        while not game.done:
            yield game
            game.step([rng.choice(game.legal_actions(seat)) for seat in range(rules.num_players)])


@pytest.mark.parametrize("name", [field.name for field in fields(Rules)])
def test_format_rules_follows_every_setting(name):
    (value, expected), baseline = CHANGED_SETTINGS[name], Rules(fouls=name != "fouls")
    assert expected in format_rules(baseline.changed(**{name: value}))
    assert expected not in format_rules(baseline)


def test_prompt_of_a_worked_position():
    game = Game(variant="mini", deal=["99KKAA", "9KAA9K"])
    game.step([21, 26])
    game.step([25, 8])
    assert format_prompt(game.observation(0), game.rules).splitlines()[1:] == [
        "You: set 9 9, set K K on the table; 2 in hand; 0 in pile; 15 points.",
        "Opponent: set A A, single 9 on the table; 3 in hand; 0 in pile; 20 points.",
        "Last tick: You laid K K, Opponent laid 9.",
        "Your hand: A A",
        "Legal actions: [wait] [single A] [pair of A]",
    ]


@pytest.mark.parametrize("rules", RULE_SETS)
def test_moving_hidden_cards_does_not_change_the_prompt(rules):
    moved_count = 0
    for index, game in enumerate(iterate_games(rules, 5)):
        seat = index % rules.num_players
        clone = game.resample(seat, seed=index)
        moved_count += clone.holdings != game.holdings
        expected = format_prompt(game.observation(seat), rules)
        assert format_prompt(clone.observation(seat), rules) == expected
    assert moved_count > 5


@pytest.mark.parametrize("rules", RULE_SETS)
def test_prompt_identifies_the_observation_and_lists_the_legal_actions(rules):
    observations_by_prompt = {}
    for game in iterate_games(rules, 20):
        observation = game.observation(0)
        prompt, features = format_prompt(observation, rules), observation["observation"].tobytes()
        assert observations_by_prompt.setdefault(prompt, features) == features
        replies = re.findall(r"\[.*?\]", format_rules(rules) + prompt)
        assert [parse_action(reply, rules) for reply in replies] == game.legal_actions(0)


def test_wording_changes_only_with_the_prompt_version():
    rule_sets = [*RULE_SETS, Rules.of("house", scoring="per_rank")]
    texts = [format_rules(rules) for rules in rule_sets]
    for rules in rule_sets:
        texts += [format_prompt(game.observation(0), rules) for game in iterate_games(rules, 2)]
    digest = hashlib.sha256("".join(texts).encode()).hexdigest()[:12]
    assert (PROMPT_VERSION, digest) == (1, "a060aea4978a")


def test_compact_observation_requires_a_mask():
    batch = BatchEnv(num_games=1, seed=0)
    step = batch.reset()
    observation, mask = step.observation[0, 0], step.action_mask[0, 0]
    as_dict = {"observation": batch.features(observation), "action_mask": mask}
    assert format_prompt(observation, batch.rules, mask) == format_prompt(as_dict, batch.rules)
    with pytest.raises(ValueError, match="needs its mask"):
        format_prompt(observation, batch.rules)
