"""Train the suite's population, and record its cross-play: `python docs/studies/population.py`.

The population is frozen, so an agent whose file exists is kept.
"""

import sys

from results import record_entry

from battle_pairs_env import Rules, load_agent
from battle_pairs_env._util.threads import limit_threads
from battle_pairs_env.evaluation import tournament
from battle_pairs_env.evaluation.suite.population import (
    POPULATION_DIRECTORY,
    TimedScript,
    load_population,
)
from battle_pairs_training import Config, Learner

GAME_COUNT = 2000
FIRST_SEED = 5000  # disjoint from the seeds of the suite and of tuning


def get_training_options(rules):
    def get_response_options(opponent):
        agent = (
            load_agent(opponent, rules) if opponent == "champion" else TimedScript(rules, opponent)
        )
        return {"steps": 1_000_000, "opponents": [agent], "pool_share": 1, "snapshots": 0}

    if rules.goal == "together":  # most responses converge to the same leader
        specific_options = {
            f"self_play_{n}m": {"steps": n * 10**6, "critic": "state"} for n in (2, 3)
        }
    else:
        specific_options = {
            f"response_to_{a.replace(' ', '_')}": get_response_options(a)
            for a in ("late racer", "champion")
        }
    return {
        "novice": {"steps": 80_000},
        "self_play_300k": {"steps": 300_000},
        "self_play_1m": {"steps": 1_000_000},
        "self_play_4m": {"steps": 4_000_000, "games": 256},
        "mlp_self_play": {"steps": 500_000, "network": "mlp"},
        "response_to_waiter": get_response_options("waiter"),
        "response_to_racer": get_response_options("racer"),
        **specific_options,
    }


def train_population(game):
    variant, players = game.rsplit("_", 1)
    rules = Rules.of(variant, num_players=int(players))
    (POPULATION_DIRECTORY / game).mkdir(parents=True, exist_ok=True)
    for seed, (name, options) in enumerate(get_training_options(rules).items(), FIRST_SEED):
        if not (path := POPULATION_DIRECTORY / game / f"{name}.safetensors").exists():
            learner = Learner(rules, Config(seed=seed, reward="outcome", width=48, **options))
            list(learner.until_steps())
            learner.agent().weights.save(path)
    league = tournament(load_population(rules), rules, games=GAME_COUNT)
    shares = {a: {b: round(s.mean, 4) for b, s in row.items()} for a, row in league.shares.items()}
    record_entry("population", game, {"shares": shares, "nash_weights": league.nash_weights})


if __name__ == "__main__":
    with limit_threads(1):
        for name in sys.argv[1:] or ("house_2", "house_3", "together_2"):
            train_population(name)
