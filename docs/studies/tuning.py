"""Tune the baselines and publish their rows: `python docs/studies/tuning.py [NAME:TRACK...]`.

The same command resumes, and several processes share the rows. docs/results/tuning.json holds the
state. Delete its entry NAME:TRACK to publish that row again, and NAME:TRACK:GROUP to tune again.
"""

import argparse
import json
import shutil
from contextlib import suppress
from pathlib import Path
from statistics import mean

from filelock import FileLock, Timeout
from results import RESULTS_DIRECTORY, load_study, record_entry

from battle_pairs_env.evaluation import suite
from battle_pairs_env.evaluation.suite.results import BASELINE_RESULTS_DIRECTORY
from battle_pairs_env.evaluation.suite.tasks import compute_scaled_score
from battle_pairs_training.baselines import (
    BASELINES,
    TUNED_FILE,
    baseline,
    get_task_group,
    import_baseline,
)

TRIAL_COUNT, RANDOM_TRIAL_COUNT = 40, 10
SEEDS = 100, 101  # disjoint from the suite's
ROWS = [f"{name}:generic" for name in BASELINES]
ROWS += [f"{name}:open" for name in ("ppo", "lagrangian_ppo", "central_critic")]
#: Holds unfinished rows, so that a published file is always complete.
WORK_DIRECTORY = Path(__file__).parents[2] / "runs" / "baselines"


def get_tuning_tasks(name):
    """Return the baseline's task for each group. Its other tasks are held out."""
    tasks = reversed(BASELINES[name] or ("mini_house", "classic"))
    return {get_task_group(suite.TASKS[task].rules): task for task in tasks}


def suggest_hyperparameters(space, trials):
    """The result depends only on `trials`, so that resuming repeats an unbroken study."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    distributions = {
        key: optuna.distributions.CategoricalDistribution(values)
        if isinstance(values, list)
        else optuna.distributions.FloatDistribution(*values, log=True)
        for key, values in space.items()
    }
    sampler = optuna.samplers.TPESampler(seed=len(trials), n_startup_trials=RANDOM_TRIAL_COUNT)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for trial in trials[1:]:  # the first has the defaults, which need not lie in `space`
        parameters, score = trial["hyperparameters"], mean(trial["scores"])
        study.add_trial(
            optuna.create_trial(params=parameters, distributions=distributions, value=score)
        )
    return {
        key: float(f"{value:.2g}") if isinstance(value, float) else value
        for key, value in study.ask(distributions).params.items()
    }


def select_best_hyperparameters(trials):
    return max(trials, key=lambda trial: mean(trial["scores"]))["hyperparameters"]


def tune_group(name, track, group, task):
    key, space = f"{name}:{track}:{group}", import_baseline(name).SEARCH_SPACE
    trials = load_study("tuning").get(key, [])
    while len(trials) < TRIAL_COUNT:
        hyperparameters = suggest_hyperparameters(space, trials) if trials else {}
        train = baseline(name, track, hyperparameters)
        runs = [suite.run_task(train, task, seed, track, curve=False) for seed in SEEDS]
        scores = [round(compute_scaled_score(task, run["measures"]), 4) for run in runs]
        trials.append({"scores": scores, "hyperparameters": hyperparameters})
        record_entry("tuning", key, trials)
    with FileLock(RESULTS_DIRECTORY / ".lock"):
        tuned = json.loads(TUNED_FILE.read_text("utf-8"))
        tuned[name][track][group] = select_best_hyperparameters(trials)
        TUNED_FILE.write_text(json.dumps(tuned, indent=2, sort_keys=True) + "\n", "utf-8")


def publish_row(name, track):
    path = WORK_DIRECTORY / f"{name}_{track}.json"
    results = suite.run_suite(name, track=track, out=path, resume=True, workers=1, quiet=True)
    if not all("measures" in run for run in results["runs"]):
        raise RuntimeError(f"some runs in {path} have no measures")
    shutil.move(path, BASELINE_RESULTS_DIRECTORY / path.name)
    record_entry("tuning", f"{name}:{track}", "published")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", choices=ROWS, metavar="NAME:TRACK")
    arguments = parser.parse_args()
    WORK_DIRECTORY.mkdir(parents=True, exist_ok=True)
    for name, track in (row.split(":") for row in arguments.rows or ROWS):
        with suppress(Timeout), FileLock(WORK_DIRECTORY / f"{name}_{track}.lock", timeout=0):
            for group, task in get_tuning_tasks(name).items():
                tune_group(name, track, group, task)
            if f"{name}:{track}" not in load_study("tuning"):
                publish_row(name, track)
