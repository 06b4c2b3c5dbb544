"""A recorded game for each variant and number of players pins what the rules do.

When behaviour changes on purpose, raise RULES_VERSION and run this file as a script. It records
the games that the version lacks. Those of earlier versions stay, to show that old files still open.
"""

import hashlib
import json
from copy import deepcopy
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from battle_pairs_env import RULES_VERSION, Game, Replay, Rules, battle_pairs_v0
from battle_pairs_env.rules import VARIANTS
from battle_pairs_env.runtime import game_kernels

RECORDED = Path(__file__).parent / "recorded"
CURRENT = RECORDED / f"rules_{RULES_VERSION}"
DIGESTS = "digests.txt"
# The small decks have too few cards for their variant's hand_size in every seat.
SMALLER_HANDS = {(variant, 4): {"hand_size": 3} for variant in ("mini", "mini_house")}
SMALLER_HANDS |= {("small_house", n): {"hand_size": 3} for n in (3, 4)}
GAMES = {
    variant + f"_{n}" * (n > 2): Rules.of(
        variant, num_players=n, **SMALLER_HANDS.get((variant, n), {})
    )
    for variant in VARIANTS
    for n in (2, 3, 4)
} | {"per_rank": Rules(scoring="per_rank")}


def step_with_catches(env, actions, caught):
    """Catches are random, so try seeds until exactly these seats are caught."""
    if not env.rules.fouls:
        return env, env.step(actions)
    for key in range(1000):
        trial = deepcopy(env)
        game_kernels.reseed_game(trial.game.record, key)
        transition = trial.step(actions)
        if caught == {
            seat for seat, seat_view in enumerate(trial.game.view(0).seats) if seat_view.caught
        }:
            return trial, transition
    pytest.fail("the recorded catches can no longer happen: raise RULES_VERSION")


def compute_leads(game):
    """Return each seat's points over the others' mean, or together the mean; 0 at the end."""
    points = np.array([seat.points for seat in game.view(0).seats]) * (not game.done)
    if game.rules.goal == "together":
        return np.full(len(points), points.mean())
    return points - (points.sum() - points) / (len(points) - 1)


def compute_behaviour_digest(replay):
    """Return a digest of every observation, mask, state and final info, and of the rewards.

    The rules version does not fix the shaping potential, so the first pass digests the outcome
    plus a hundredth of the change in the lead in points. test_shaping.py covers shaped rewards.
    """
    digest = hashlib.sha256()

    def add_to_digest(env, observations):
        for observation in observations.values():
            digest.update(
                observation["observation"].astype("<f4").tobytes()
                + observation["action_mask"].tobytes()
            )
        digest.update(env.state().astype("<f4").tobytes())

    for reward, lead_weight in (("outcome", 0.01), ("outcome", 0), ("points", 0)):
        env = battle_pairs_v0.parallel_env(rules=replay.rules, reward=reward)
        add_to_digest(env, env.reset(options={"deal": replay.deal})[0])
        for tick, actions in enumerate(replay.actions):
            caught = {seat for catch_tick, seat in replay.catches if catch_tick == tick}
            by_agent = dict(zip(env.agents, actions, strict=True))
            previous_leads = compute_leads(env.game)
            env, (observations, rewards, ended, _, _) = step_with_catches(env, by_agent, caught)
            values = [*rewards.values()] + lead_weight * (compute_leads(env.game) - previous_leads)
            add_to_digest(env, observations)
            digest.update(repr([round(1e4 * r) for r in values] + [*ended.values()]).encode())
        digest.update(json.dumps(env.game.results(), sort_keys=True).encode())
    return digest.hexdigest()[:32]


@pytest.mark.parametrize("name", GAMES)
def test_behaviour_changes_only_with_the_rules_version(name):
    assert CURRENT.exists(), f"record games for the new version: python {__file__}"
    digests = dict(line.split() for line in (CURRENT / DIGESTS).read_text().splitlines())
    replay = Replay.load(CURRENT / f"{name}.json")
    assert replay.rules == GAMES[name]
    assert compute_behaviour_digest(replay) == digests[name], (
        "behaviour has changed: raise RULES_VERSION"
    )


@pytest.mark.parametrize("path", sorted(RECORDED.glob("*/*.json")), ids=lambda path: path.stem)
def test_files_of_every_version_open(path):
    scores = [result["score"] for result in Replay.load(path).results()]
    assert scores == json.loads(path.read_text())["result"]["points"]


def test_a_replay_of_the_first_release_opens_whole():
    path = Path(__file__).parents[1] / "fixtures" / "release_1" / "replay.json"
    replay, saved = Replay.load(path), json.loads(path.read_text())
    assert (replay.names, replay.rules.fouls) == (("random", "greedy", "patient"), True)
    assert [result["score"] for result in replay.results()] == saved["result"]["points"]


def generate_recorded_game(rules):
    """A random game with a masked action and, with fouls, every kind of foul getting through."""
    for seed in count():
        start, rng = Game(rules, seed=seed), np.random.default_rng(seed)
        game, actions = start.copy(), []
        while not game.done:
            legal = [game.legal_actions(seat) for seat in range(rules.num_players)]
            actions.append([rng.choice(40 if rng.random() < 0.04 else a) for a in legal])
            game.step(actions[-1])
        replay, results = Replay.of(start, actions), game.results()
        fouls = [
            sum(
                result["fouls_committed"][foul] - result["fouls_caught"][foul] for result in results
            )
            for foul in results[0].get("fouls_caught", ())
        ]
        if all(fouls) and sum(result["broken_rules"] for result in results) > len(replay.catches):
            return replay


if __name__ == "__main__":
    CURRENT.mkdir(exist_ok=True)
    for name, rules in GAMES.items():
        if not (path := CURRENT / f"{name}.json").exists():  # a recorded game never changes
            (replay := generate_recorded_game(rules)).save(path)
            with (CURRENT / DIGESTS).open("a") as digests:
                print(name, compute_behaviour_digest(replay), file=digests)
