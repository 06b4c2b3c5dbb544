"""Running the suite's tasks and seeds on all cores, and saving each run as it finishes."""

import importlib
import secrets
from collections.abc import Iterable
from contextlib import ExitStack
from datetime import datetime
from functools import partial
from itertools import count, product
from pathlib import Path
from typing import Any

import loky

from battle_pairs_env._util.checks import check_bool, check_choice, check_float, check_int
from battle_pairs_env._util.console import PlainConsole
from battle_pairs_env._util.paths import PathLike, check_output_path
from battle_pairs_env._util.progress import show_progress_bar
from battle_pairs_env._util.user_code import get_code_name, load_code, wrap_user_errors
from battle_pairs_env.evaluation.suite.protocol import TrainingFunction, run_task
from battle_pairs_env.evaluation.suite.results import VERSIONS, load_results, save_results
from battle_pairs_env.evaluation.suite.tasks import MULTIPLIER_RANGE, SEEDS, TASKS, TRACKS
from battle_pairs_env.jobs.fingerprint import compute_digest
from battle_pairs_env.jobs.provenance import (
    RESUME_ADVICE,
    check_resume_flags,
    ignore_state_changes,
    record_provenance,
    resume_provenance,
)
from battle_pairs_env.jobs.runner import Failure, JobRunner, lock_output

_QUICK_SEEDS = SEEDS[:3]


def run_suite(
    train: TrainingFunction | str,
    name: str | None = None,
    *,
    track: str = "open",
    tasks: Iterable[str] | None = None,
    seeds: Iterable[int] | None = None,
    quick: bool = False,
    budget_multiplier: float = 1,
    out: PathLike | None = None,
    resume: bool = False,
    allow_changes: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Run every task with every seed, and return the raw results.

    A run that raises or crashes is kept with its `error`, and does not stop the others.

    Args:
        train: a `TrainingFunction`, FILE.py:NAME for one, or a baseline's name.
        name: the method's name in tables and figures.
        track: "generic" if the method does not use the symmetry of the ranks, or else "open".
        tasks: some of `TASKS`. None is all, or a specialised baseline's own.
        seeds: None is the ten of the protocol, or three if `quick`.
        quick: a fifth of each budget. Such scores compare only with other quick ones.
        budget_multiplier: multiplies each budget. Only results with equal multipliers compare.
        out: a .json file, which is saved after each run. Without it, an interrupt saves the
            finished runs in runs/.
        resume: keep the runs that `out` holds, and repeat those that failed.
        allow_changes: resume although the code or the package version has changed.
        overwrite: replace `out` if it exists.
        workers: the number of processes. None is one per core. With 1, a function object runs
            in this process.
        quiet: show no progress.
    """
    track, quick = check_choice("track", track, TRACKS), check_bool("quick", quick)
    multiplier = check_float("budget_multiplier", budget_multiplier, *MULTIPLIER_RANGE)
    if overwrite and (out is None or resume):
        raise ValueError("`overwrite=True` does nothing without `out`, or with `resume=True`")
    check_resume_flags(out, resume, allow_changes)
    worker_count = loky.cpu_count() if workers is None else check_int("workers", workers, 1, 1024)
    worker_count = 0 if workers == 1 and callable(train) else worker_count
    default_name, default_tasks = train if isinstance(train, str) else get_code_name(train), None
    if isinstance(train, str) and ":" not in train:
        default_name, train, default_tasks = _load_baseline(train, track)
    if not callable(_load_function(train)):
        raise ValueError(f"{train!r:.80} is not a function")
    seeds = (_QUICK_SEEDS if quick else SEEDS) if seeds is None else seeds
    tasks = (default_tasks or TASKS) if tasks is None else tasks
    tasks = [tasks] if isinstance(tasks, str) else tasks
    requested_jobs = product(
        dict.fromkeys(check_int("a seed", seed, 0) for seed in seeds),
        dict.fromkeys(check_choice("a task", task, TASKS) for task in tasks),
    )
    code = {"function": train}
    options = {"track": track, "quick": quick, "budget_multiplier": multiplier}
    results: dict[str, Any] = VERSIONS | {"name": name or default_name} | options
    results |= {"runs": [], "provenance": record_provenance(code)}
    runner = JobRunner(partial(_run_job, train, options), [train], worker_count)
    path = None if out is None else check_output_path(out, (".json",), overwrite=True).resolve()
    with ExitStack() as stack:
        if path:
            stack.enter_context(lock_output(path, path.with_name(f".{path.name}.lock")))
            if resume and path.exists():
                results = _resume_results(path, results, bool(name), allow_changes)
            check_output_path(path, (path.suffix.lower(),), overwrite or resume)  # under the lock
        stack.enter_context(ignore_state_changes({} if worker_count else code))
        _run_missing_jobs(runner, requested_jobs, results, path, quiet)
    return results


def _load_baseline(name: str, track: str) -> tuple[str, TrainingFunction, Iterable[str] | None]:
    """Return the baseline's name, function and tasks. The environment does not need the trainer."""
    baselines = importlib.import_module("battle_pairs_training.baselines")
    name = check_choice("the function, unless it is FILE.py:NAME,", name, baselines.BASELINES)
    try:
        baselines.import_baseline(name)
    except ModuleNotFoundError as error:
        raise ValueError(f"the baseline {name} needs the [train] extra: {error}") from None
    return name, baselines.baseline(name, track), baselines.BASELINES[name]


def _load_function(train: TrainingFunction | str) -> Any:
    return load_code(train) if isinstance(train, str) else train


def _resume_results(
    path: Path, current: dict[str, Any], is_named: bool, allow_changes: bool
) -> dict[str, Any]:
    saved = load_results(path)
    saved.setdefault("budget_multiplier", 1)  # release 0.1 had none
    # The default name follows a moved file. In a file of release 0.1, it alone identifies the code.
    checks_name = (is_named or "provenance" not in saved) and not allow_changes
    for key in ("track", "quick", "budget_multiplier", *["name"] * checks_name):
        if saved[key] != current[key]:
            raise ValueError(f"{path} has the {key} {saved[key]!r}, not {current[key]!r}")
    saved_provenance, name = saved.get("provenance"), (current if is_named else saved)["name"]
    provenance = resume_provenance(saved_provenance, current["provenance"], path, allow_changes)
    return saved | {"name": name, "provenance": provenance}


def _run_missing_jobs(
    runner: JobRunner,
    requested_jobs: Iterable[tuple[int, str]],
    results: dict[str, Any],
    path: Path | None,
    quiet: bool,
) -> None:
    """Add a run to `results` for each (seed, task) that has none, or whose run failed."""
    runs = {(run["seed"], run["task"]): run for run in results["runs"]}
    jobs = [job for job in requested_jobs if job not in runs or "error" in runs[job]]
    fingerprint = compute_digest(results["provenance"]["code"])
    finished_counts = count(1)

    def record_run(job: tuple[int, str], run: Any) -> None:
        if isinstance(run, Failure):
            run = {"task": job[1], "seed": job[0], "error": run.message, "traceback": run.traceback}
        runs[job] = run | {"fingerprint": fingerprint}
        results["runs"] = sorted(
            runs.values(), key=lambda r: ([*TASKS].index(r["task"]), r["seed"])
        )
        if path:
            save_results(path, results)
        bar.update(next(finished_counts) / len(jobs))

    try:
        with show_progress_bar(f"{len(jobs)} runs", PlainConsole(stderr=True, quiet=quiet)) as bar:
            runner.run(jobs, record_run)
    except KeyboardInterrupt:
        if results["runs"]:
            timestamp = f"{datetime.now():%Y-%m-%d_%H-%M-%S}"
            path = path or Path("runs", f"suite_{timestamp}_{secrets.token_hex(2)}.json")
            save_results(path, results)
            raise KeyboardInterrupt(f"The finished runs are in {path}. {RESUME_ADVICE}") from None
        raise


def _run_job(train: TrainingFunction | str, options: dict[str, Any], job: tuple[int, str]) -> Any:
    seed, task = job
    with wrap_user_errors("the run"):
        return run_task(_load_function(train), task, seed, **options)
