"""Train, install and measure champions: `python docs/studies/champions.py classic_2 mini_2`."""

import shutil
import sys
import time
from pathlib import Path

from results import record_entry

from battle_pairs_env import Rules
from battle_pairs_env.agents.loading import CHAMPIONS_DIRECTORY
from battle_pairs_env.cli import main
from battle_pairs_env.evaluation import evaluate, exact_exploitability

_SHAPED = "--reward shaped --gae-lambda 0.8 --duplicates 4 --head-start 1 --barrier 0"
_BATCHES = "--games 2048 --minibatches 8"
_AGAINST_PATIENT = f"{_BATCHES} --entropy 0.05 --final-entropy 0 --pool-share 0.9 --snapshots 0"
_LEAGUE = f"{_BATCHES} --entropy 0.05 --pool-share 0.25"
RECIPES = {
    "classic_2": "--steps 360000000 --width 96 --depth 3 --games 4096 --minibatches 16 "
    "--entropy 0.04 --final-entropy 0 --pool-share 0.95 --snapshots 0",
    "classic_3": f"--steps 120000000 --width 96 {_AGAINST_PATIENT}",
    "classic_4": f"--steps 50000000 {_AGAINST_PATIENT}",
    "house_2": f"--steps 60000000 --width 96 {_LEAGUE}",
    "house_3": f"--steps 30000000 {_LEAGUE}",
    "house_4": f"--steps 30000000 {_LEAGUE}",
    "mini_2": f"--steps 6000000 {_BATCHES} --entropy 0.05",
    "fouls_2": f"--steps 30000000 {_LEAGUE}",
}
_TOGETHER = "--gae-lambda 0.8 --entropy 0.03 --final-entropy 0 --barrier 0"
RECIPES = {name: f"{_SHAPED} {recipe}" for name, recipe in RECIPES.items()} | {
    "mini_house_2": "--steps 3000000 --games 512 --entropy 0.2 --final-entropy 0.04",
    "together_2": f"--steps 100000000 --width 96 --games 4096 --minibatches 16 {_TOGETHER}",
    "together_3": f"--steps 60000000 --width 96 --games 2048 --minibatches 8 {_TOGETHER}",
}
GAMES, SEED = 600_000, 2027  # training never sees this seed's deals


def make_command(name):
    variant, players = name.rsplit("_", 1)
    return f"train --variant {variant} --players {players} {RECIPES[name]}"


def train_and_measure(name):
    (variant, players), command = name.rsplit("_", 1), make_command(name)
    run_directory, started = Path("runs", "champions", name), time.process_time()
    if main([*command.split(), "--out", str(run_directory)]):
        sys.exit(1)
    entry = {"command": f"battle-pairs {command}", "cpu_seconds": time.process_time() - started}
    shutil.copyfile(
        run_directory / "weights.safetensors", CHAMPIONS_DIRECTORY / f"{name}.safetensors"
    )
    rules = Rules.of(variant, num_players=int(players))
    entry["against_patient"] = evaluate("champion", "patient", rules, games=GAMES, seed=SEED)
    if rules.goal == "together":
        entry["with_itself"] = evaluate("champion", "champion", rules, games=GAMES, seed=SEED)
    if variant.startswith("mini"):
        entry["exploitability"] = exact_exploitability("champion", rules)
    record_entry("champions", name, entry)


if __name__ == "__main__":
    for champion in sys.argv[1:] or RECIPES:
        train_and_measure(champion)
