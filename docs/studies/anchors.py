"""Measure the values that the suite scales to 0 and to 1: `python docs/studies/anchors.py`.

They are part of the protocol, so new values need a new suite version.
"""

import json
import sys

from battle_pairs_env._util.threads import limit_threads
from battle_pairs_env.evaluation.suite import TASKS, load_population
from battle_pairs_env.evaluation.suite.tasks import ANCHORS_FILE
from battle_pairs_training.baselines import lagrangian_ppo

GAME_COUNT_SCALE, SEED = 10, 2027
FOULS_STEPS = 5_000_000


def measure_agent(task, agent, game_count_scale=GAME_COUNT_SCALE):
    return TASKS[task].measure(agent, TASKS[task].rules, SEED, game_count_scale)


def measure_best_known(task, candidates, names):
    """The best value of each measure. It is found on few games, and then measured on many."""
    rough_measures = [measure_agent(task, agent, 0.5) for agent in candidates]
    best = {
        name: max(range(len(rough_measures)), key=lambda i: rough_measures[i][name])
        for name in names
    }
    precise_measures = {
        index: measure_agent(task, candidates[index]) for index in set(best.values())
    }
    return {name: precise_measures[index][name] for name, index in best.items()}


def train_lagrangian_agent():
    reports = []
    lagrangian_ppo.train(
        TASKS["fouls"].rules,
        FOULS_STEPS,
        SEED,
        lambda _, agent: reports.append(agent),
        reward="outcome",
    )
    return reports[-1]


def find_anchors(task):
    if task in ("mini", "mini_house", "small_house"):
        ones = {"exploitability": 0}
    elif task == "classic":
        ones = {"share": 0.5}  # the champion against itself
    elif task == "fouls":
        ones = measure_best_known(task, [train_lagrangian_agent()], ["share within the limit"])
    else:
        trained = [a for a in load_population(TASKS[task].rules).values() if hasattr(a, "weights")]
        ones = measure_best_known(
            task, ["builtin:champion", *trained], measure_agent(task, trained[0], 0.01)
        )
    is_race = task in ("mini_house", "small_house")
    zeros = measure_agent(task, "builtin:greedy" if is_race else "builtin:random")
    return {name: [round(zeros[name], 3), round(one, 3)] for name, one in ones.items()}


if __name__ == "__main__":
    anchors = json.loads(ANCHORS_FILE.read_text("utf-8"))
    with limit_threads(1):
        anchors |= {task: find_anchors(task) for task in sys.argv[1:] or TASKS}
    lines = [f'  "{task}": {json.dumps(values)}' for task, values in anchors.items()]
    ANCHORS_FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
