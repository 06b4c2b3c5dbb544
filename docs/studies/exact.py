"""The exact solver's CPU time and memory, and the tree sizes.

`python docs/studies/exact.py [TEXT]` measures the entries whose key contains TEXT.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from results import load_study, record_entry

from battle_pairs_env import Rules
from battle_pairs_env.evaluation import count_game_tree, exact_exploitability, solve_equilibrium
from battle_pairs_env.policies.encoders import Encoder
from battle_pairs_env.policies.weights import Weights

DECKS = {name: Rules.of(name) for name in ("mini", "mini_house", "small_house")} | {
    "house 9TKA 3": Rules.of("house", ranks="9TKA", hand_size=3),
    "house 89TKA 5": Rules.of("house", ranks="89TKA", hand_size=5),
}


def solve_network(rules):
    """An untrained policy has full support, so it reaches the most states."""
    encoder, rng = Encoder("ranks", rules), np.random.default_rng(0)
    shapes = (64, encoder.input_size), (64, 64), (encoder.output_size, 64)
    layers = [(rng.normal(0, 0.15, shape), np.zeros(shape[0])) for shape in shapes]
    return exact_exploitability(Weights(rules, "ranks", layers), rules)


def solve_gru(rules):
    import torch

    from battle_pairs_env.policies.networks.gru import GRU

    torch.manual_seed(0)
    return exact_exploitability(GRU(rules, width=64), rules)


#: Each task's function, and the decks on which it is measured.
TASKS = {
    "best response to a network": (solve_network, list(DECKS)[1:]),
    "best response to a 64-unit GRU": (solve_gru, ["mini", "mini_house"]),
    "equilibrium to 0.0001": (
        lambda rules: solve_equilibrium(rules, 1e-4).exploitability,
        ["mini"],
    ),
    "equilibrium to 0.001": (
        lambda rules: solve_equilibrium(rules).exploitability,
        ["mini_house", "small_house"],
    ),
    "tree size": (count_game_tree, list(DECKS)[:3]),
}


def measure_task(task, deck):
    function = TASKS[task][0]
    function(Rules.of("house", ranks="9A", hand_size=3))  # compiles
    start = time.process_time()
    value = function(DECKS[deck])
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return {"value": value, "seconds": time.process_time() - start, "bytes": peak_bytes}


def list_entries():
    entries = load_study("exact")
    for task, (_, decks) in TASKS.items():
        for deck in decks:
            variant, *sizes = deck.split()
            label = f"`{variant}`" + (" on `{}`, hand of {}".format(*sizes) if sizes else "")
            yield task, label, entries[f"{task}: {deck}"]


def tabulate_costs():
    rows = [
        [task, label, f"{entry['seconds']:.3g} s", f"{entry['bytes'] / 1e9:.1f} GB"]
        for task, label, entry in list_entries()
        if task != "tree size"
    ]
    return ["Task", "Rules", "CPU time", "Peak memory"], rows


def tabulate_sizes():
    rows = [
        [label, *(f"{count:,}" for count in entry["value"].values())]
        for task, label, entry in list_entries()
        if task == "tree size"
    ]
    return ["Rules", "Terminal histories", "Information sets", "States", "Observations"], rows


if __name__ == "__main__":
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as executor:  # a new process per peak
        for task, (_, decks) in TASKS.items():
            for deck in decks:
                if " ".join(sys.argv[1:]) in (key := f"{task}: {deck}"):
                    record_entry("exact", key, executor.submit(measure_task, task, deck).result())
