"""Training one configuration with several seeds, in a process for each core."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, cast

import loky
from rich.console import Console

from battle_pairs_env.agents import load_agent
from battle_pairs_env.evaluation.intervals import estimate_mean
from battle_pairs_env.internal import check_int, is_code_reference, load_code, show_progress_bar
from battle_pairs_env.jobs.provenance import RESUME_ADVICE, check_resume_flags
from battle_pairs_env.jobs.runner import Failure, JobRunner
from battle_pairs_env.jobs.signals import StopFlag
from battle_pairs_env.policies.tensor_files import read_header
from battle_pairs_env.policies.weights import CHECKPOINT_FILE
from battle_pairs_env.rules import Rules

from ..config import BUILTIN_NETWORKS, Config
from ..distributed import ProcessGroup
from ..run.directory import RESULTS_FILE, has_checkpoint, lock_directory, require_usable
from ..run.launch import train
from ..run.progress import make_stopping_console
from ..run.results import Run
from ..run.setup import collect_code, record_setup, resolve_options
from ..saved_options import BUDGET_OPTIONS, list_saved_code
from .sweep_file import Sweep, find_sweep, list_started_seeds

MAX_SEEDS = 1000
_DEFAULT_SEEDS = (0, 1, 2)


def train_seeds(
    out: str | os.PathLike[str] | None = None,
    seeds: Iterable[int] | str | None = None,
    *,
    rules: Rules | None = None,
    resume: bool = False,
    allow_changes: bool = False,
    quiet: bool = False,
    **options: Any,
) -> list[Run]:
    """Train once for each seed, into the directories `out/seed_0`, `out/seed_1` and so on.

    A seed that fails does not stop the others. Ctrl-C saves every run that is in progress.

    Args:
        out: the directory for the runs. None creates one in runs/.
        seeds: integers, or a string such as "0-9" or "0,3,5-7". None is the resumed sweep's
            seeds, or else 0, 1 and 2.
        rules: as for `train`.
        resume: continue the runs that `out` holds, and start the missing ones with the same
            options.
        allow_changes: resume although the options, code or package version have changed.
        quiet: show no progress.
        options: as for `train`. A network or a function may come from a notebook.
    """
    seed_list = parse_seeds(_DEFAULT_SEEDS if seeds is None else seeds)
    if "seed" in options:
        raise ValueError("give either `seed` or `seeds`, not both")
    if "TORCHELASTIC_RUN_ID" in os.environ:
        raise ValueError("`seeds` starts its own processes, so it cannot run under torchrun")
    check_resume_flags(out, resume, allow_changes)
    console = make_stopping_console(StopFlag(), quiet)
    with lock_directory(out) as directory:
        if has_checkpoint(directory):
            raise ValueError(f"{directory} holds a single run; choose another one for `seeds`")
        # Without `resume`, new seeds may join a sweep, or replace one that never started.
        started_seeds = list_started_seeds(directory)
        previous = find_sweep(directory) if resume or started_seeds else None
        saved = previous.setup if previous else None
        if previous and previous.setup.provenance and resume and seeds is None:
            seed_list = previous.seeds
        for seed in seed_list:
            require_usable(directory / f"seed_{seed}", resume)
        all_seeds = list(dict.fromkeys((previous.seeds if previous else []) + seed_list))
        has_checkpoints = {*seed_list} <= {*started_seeds}
        rules, config = resolve_options(
            rules, options, saved if resume else None, ProcessGroup(), has_checkpoints
        )
        # Schedules follow the budget, so a new one treats seeds alike only if all have finished.
        is_finished = all((directory / f"seed_{s}" / RESULTS_FILE).exists() for s in all_seeds)
        ignored = ("seed", *BUDGET_OPTIONS * is_finished)
        setup = record_setup(rules, config, options, saved, directory, allow_changes, ignored)

        # A label from the sweep's file must not reach `train` as if the user had passed it.
        omitted = {"seed", *dict(list_saved_code(setup.options))} - options.keys()
        keywords = {name: value for name, value in vars(config).items() if name not in omitted}
        # A started seed may predate a change that an earlier resume allowed.
        is_mixed = resume and bool(setup.provenance and setup.provenance["allowed_changes"])
        keywords |= {"rules": rules, "resume": resume, "allow_changes": is_mixed, "quiet": True}
        core_count = loky.cpu_count() if config.device == "cpu" else 1
        runner = JobRunner(
            partial(_train_seed, directory, keywords),
            collect_code(options).values(),
            max(1, core_count // config.threads),
            config.threads,
        )
        network = load_code(config.network) if is_code_reference(config.network) else config.network
        sweep = Sweep(setup, all_seeds, previous.failures if previous else {})
        runs = _run_seeds(runner, sweep, directory, seed_list, console)
    _print_win_rates(runs, directory, console)
    network = None if network in BUILTIN_NETWORKS else network
    return [replace(run, agent=load_agent(run.folder, rules, network=network)) for run in runs]


def parse_seeds(seeds: Iterable[int] | str) -> list[int]:
    """Return the distinct seeds in a list, or in text such as "0-9" or "0, 3, 5-7"."""
    if isinstance(seeds, str):
        parts = re.sub(r"\s*[-\u2013]\s*", "-", seeds).replace(",", " ").split()
        matches = [re.fullmatch(r"(\d+)(?:-(\d+))?", part) for part in parts]
        ranges = [range(int(match[1]), int(match[2] or match[1]) + 1) for match in matches if match]
        if len(ranges) < len(parts) or not all(ranges):
            raise ValueError(f"seeds must be such as 0-9 or 0,3,5-7, not {seeds!r:.80}")
        seeds = chain(*ranges)
    if not isinstance(seeds, Iterable):
        raise ValueError(f"seeds must be a list, or text such as 0-9, not {seeds!r:.80}")
    seed_list = [check_int("a seed", seed, 0) for seed in islice(seeds, MAX_SEEDS + 1)]
    if not 1 <= len(seed_list) <= MAX_SEEDS:
        raise ValueError(f"seeds must name from 1 to {MAX_SEEDS:,} seeds")
    return list(dict.fromkeys(seed_list))


def _train_seed(directory: Path, keywords: dict[str, Any], seed: int) -> Run:
    """In a worker: return the run without its agent, whose class may exist only here."""
    run = train(directory / f"seed_{seed}", seed=seed, **keywords)
    return replace(run, agent=cast(Any, None))


def _run_seeds(
    runner: JobRunner, sweep: Sweep, directory: Path, seeds: list[int], console: Console
) -> list[Run]:
    """Return every run, or raise after all have ended."""
    results: dict[int, Any] = {}

    def record_result(seed: int, result: Run | Failure) -> None:
        results[seed] = result
        sweep.failures.pop(str(seed), None)
        # A finished run stays valid if resuming it is refused.
        if isinstance(result, Failure) and not (directory / f"seed_{seed}" / RESULTS_FILE).exists():
            sweep.failures[str(seed)] = {"error": result.message, "traceback": result.traceback}
        sweep.save(directory)

    def update_progress(running_seeds: list[int]) -> None:
        fractions = (_read_progress(directory / f"seed_{seed}") for seed in running_seeds)
        bar.update((len(results) + sum(fractions)) / len(seeds))

    sweep.save(directory)
    try:
        with show_progress_bar(f"{len(seeds)} seeds", console) as bar:
            runner.run(seeds, record_result, update_progress)
    except KeyboardInterrupt:
        raise KeyboardInterrupt(f"Stopped and saved in {directory}. {RESUME_ADVICE}") from None
    if failed_seeds := [seed for seed in seeds if isinstance(results[seed], Failure)]:
        seed, *others = failed_seeds
        count = f", as did {len(others)} more of {len(results)}" * bool(others)
        message = f"seed {seed} failed{count}: {results[seed].message}"
        replace(results[seed], message=message).raise_error()
    return [results[seed] for seed in seeds]


def _read_progress(run_directory: Path) -> float:
    """Return the completed fraction of a run, as of its last checkpoint."""
    if not (header := read_header(run_directory / CHECKPOINT_FILE)):
        return 0
    budget = {name: header["config"][name] for name in BUDGET_OPTIONS}
    return Config(**budget).progress(header["steps"], header["seconds"])


def _print_win_rates(runs: list[Run], directory: Path, console: Console) -> None:
    for opponent in runs[0].results:
        win_rate = estimate_mean([run.results[opponent].share.mean for run in runs])
        win_rate = replace(win_rate, low=max(win_rate.low, 0), high=min(win_rate.high, 1))
        console.print(f"Win rate against {opponent}: {win_rate:.1%}")
    count = f"{len(runs)} seed{'s' * (len(runs) > 1)}"
    console.print(f"Means of {count}, with 95% t intervals. The runs are in {directory}")
