"""How often self-play agents cheat: `python docs/studies/cheating.py`."""

from itertools import product

from results import record_entry

from battle_pairs_env import Rules
from battle_pairs_env._util.threads import limit_threads
from battle_pairs_env.evaluation import evaluate
from battle_pairs_training.config import Config
from battle_pairs_training.ppo import Learner

STEPS, SEEDS = 6_000_000, range(3)

if __name__ == "__main__":
    with limit_threads(1):
        for probability, seed in product((0, 0.25, 0.5, 1), SEEDS):
            rules = Rules.of("fouls", catch_probability=probability)
            # With no entropy bonus at the end, every remaining foul is one that gains reward.
            learner = Learner(
                rules, Config(STEPS, seed=seed, reward="outcome", games=512, final_entropy=0)
            )
            list(learner.until_steps())
            agent = learner.agent()
            fouls = evaluate(agent, agent, rules, games=10_000).fouls
            entry = {
                "catch_probability": probability,
                "fouls_a_game": {kind: count.mean for kind, count in fouls.items()},
                "share_against_patient": evaluate(agent, "patient", rules).share.mean,
            }
            record_entry("cheating", f"{probability} seed {seed}", entry)
