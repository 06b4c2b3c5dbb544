"""`battle-pairs suite`."""

from dataclasses import dataclass
from typing import Annotated

from tyro.conf import Positional

from battle_pairs_env._util.names import sanitize_name
from battle_pairs_env.cli.options import Overwrite, Switch, describe_flag
from battle_pairs_env.cli.reporting import make_table, print_blocks
from battle_pairs_training.baselines import BASELINES

_FUNCTION_HELP = f"FILE.py:NAME, MODULE:NAME or a baseline: {', '.join(BASELINES)}"


@dataclass(kw_only=True)
class Command:
    """
    examples:
      battle-pairs suite my_trainer.py:train --quick
      battle-pairs suite my_trainer.py:train --track generic --out mine.json --resume
      battle-pairs suite mmd --tasks mini mini_house --seeds 0 1

    The function is called as train(rules, steps, seed, report), and calls
    report(steps so far, agent) during training.
    """

    function: Annotated[Positional[str], describe_flag(_FUNCTION_HELP, "FUNCTION")]
    track: Annotated[
        str, describe_flag("generic if it does not use the ranks' symmetry", "NAME", "open")
    ] = "open"
    quick: Annotated[Switch, describe_flag("three seeds, and a fifth of each budget")] = False
    budget_multiplier: Annotated[float, describe_flag("scales every budget", "X", "1")] = 1
    tasks: Annotated[tuple[str, ...], describe_flag("such as mini house", "TASK ...", "all")] = ()
    seeds: Annotated[tuple[int, ...], describe_flag("training seeds", "N ...", "0 to 9")] = ()
    name: Annotated[str | None, describe_flag("for tables and figures", "NAME", "FUNCTION")] = None
    workers: Annotated[int | None, describe_flag("processes", "N", "one per core")] = None
    out: Annotated[str | None, describe_flag("save each run in a .json file", "FILE")] = None
    resume: Annotated[Switch, describe_flag("keep that file's runs, and add the missing")] = False
    allow_changes: Annotated[
        Switch, describe_flag("resume although the code has changed; the file records this")
    ] = False
    overwrite: Overwrite = False

    def run(self) -> None:
        from battle_pairs_env.evaluation.suite import TASKS, run_suite, summarise
        from battle_pairs_env.jobs.runner import Failure

        options = dict(vars(self))  # each flag is a keyword of `run_suite`
        options.update(tasks=self.tasks or None, seeds=self.seeds or None)
        results = run_suite(options.pop("function"), **options)
        summary = summarise(results)
        rows = make_table(sanitize_name(summary.label), "runs", "score", "measures")
        for task in filter(summary.format_seed_count, TASKS):
            score, measures = summary.scores.get(task), summary.measures.get(task, {})
            lines = "\n".join(f"{name} {value:.3f}" for name, value in measures.items())
            score_text = f"{score:.2f}" if score else ""
            rows.add_row(task, summary.format_seed_count(task), score_text, lines)
        if summary.overall:
            rows.add_row("overall", "", f"{summary.overall:.2f}")
        print_blocks([rows, TABLE_CAPTION, *map(sanitize_name, summary.problems)])
        if failed := [run for run in results["runs"] if "error" in run]:
            remedy = "; the others are saved, and --resume repeats these" * bool(self.out)
            message = f"{len(failed)} of {len(results['runs'])} runs failed{remedy}"
            traceback = next(filter(None, (run.get("traceback") for run in failed)), "")
            traceback = "\n".join(map(sanitize_name, str(traceback).splitlines()))
            Failure(message, traceback).raise_error()


TABLE_CAPTION = (
    "Interquartile means over the scored seeds, with 95% intervals. A score is 0 for random play\n"
    "or the race, and 1 for the optimum or the best known."
)
