"""The docs' tables of results, each as a header and rows, made from docs/results."""

from results import load_study
from shaping import make_target_table, make_variant_table

from battle_pairs_env.evaluation import Estimate, suite
from battle_pairs_env.evaluation.intervals import estimate_mean
from battle_pairs_env.evaluation.suite.results import list_baseline_results
from battle_pairs_env.evaluation.suite.tasks import get_anchors
from battle_pairs_training.baselines import BASELINES


def _tabulate_champions():
    rows = []
    for name, entry in sorted(load_study("champions").items()):
        variant, players = name.rsplit("_", 1)
        cell = f"{Estimate(**entry['against_patient']['share']):.2%}"
        if "with_itself" in entry:
            cell += f"; {entry['with_itself']['share']['mean']:.1%} with itself"
        if "exploitability" in entry:
            cell += f"; exploitability {entry['exploitability']:.4f}"
        rows.append([f"`{variant}`, {players}", cell])
    return ["Variant, players", "Win rate beside `patient`"], rows


def _tabulate_exploiters():
    rows = [
        [
            target,
            f"{entry['steps']:,}",
            *(f"{Estimate(**entry[start]):.2%}" for start in ("from_scratch", "from_target")),
            f"{entry['exact']:.3%}" if "exact" in entry else "",
        ]
        for target, entry in sorted(load_study("exploiters").items())
    ]
    return ["Target", "Steps each", "From scratch", "From the target", "Exact"], rows


def load_summaries():
    """Return the published suite results: the generic track's first, in the baselines' order."""
    keys = [(name, track) for track in ("generic", "open") for name in BASELINES]
    published = list_baseline_results()
    return [suite.summarise(suite.load_baseline_results(*key)) for key in keys if key in published]


def _tabulate_baselines(*columns):
    """Each of `columns` is a task or "overall". Two or three of them fit a phone's width."""
    rows = []
    for summary in load_summaries():
        scores = [*map(({"overall": summary.overall} | summary.scores).get, columns)]
        if any(scores):
            cells = (
                f"{s.mean:z.2f}<br><small>[{s.low:z.2f}, {s.high:z.2f}]</small>" if s else ""
                for s in scores
            )
            rows.append([f"`{summary.name}`" + " (open)" * (summary.track == "open"), *cells])
    return ["Baseline", *(f"`{name}`" if name in suite.TASKS else name for name in columns)], rows


def _tabulate_tasks():
    rows = [
        [
            f"`{name}`",
            task.question,
            f"{task.steps:,}",
            "; ".join(
                f"{key} from {zero:g} to {one:g}" for key, (zero, one) in get_anchors(name).items()
            ),
        ]
        for name, task in suite.TASKS.items()
    ]
    return ["Task", "Question", "Steps", "Measures, from score 0 to score 1"], rows


def _tabulate_interval_coverage():
    labels = {"task": "One task's score", "overall": "The overall score", "mean": "A mean win rate"}
    rows = [
        [label, *(", ".join(f"{100 * value:.0f}" for value in values) for values in entry.values())]
        for label, entry in zip(
            labels.values(), map(load_study("interval_coverage").get, labels), strict=True
        )
    ]
    return ["Interval", "Normal", "Skewed", "Bimodal"], rows


def _tabulate_ablations():
    rows = {}
    for key, scores in load_study("ablations").items():
        variant, label = key.split(": ")
        rows.setdefault(label, [f"`{label}`" if label[0] == "-" else label])
        rows[label].append(format(estimate_mean(scores), ".3f" if variant == "mini" else ".1%"))
    return [
        "Change",
        "`classic`, 60k steps",
        "`house`, 400k",
        "`mini`, 250k: exploitability",
    ], list(rows.values())


def _tabulate_cheating():
    runs = {}
    for entry in load_study("cheating").values():
        runs.setdefault(entry["catch_probability"], []).append(entry)
    rows = []
    for catch_probability, entries in runs.items():
        fouls = [sum(entry["fouls_a_game"].values()) for entry in entries]
        shares = [entry["share_against_patient"] for entry in entries]
        ranges = f"{min(fouls):.2f} to {max(fouls):.2f}", f"{min(shares):.1%} to {max(shares):.1%}"
        rows.append([catch_probability, *ranges])
    return [
        "`catch_probability`",
        "Fouls per seat per game",
        "Win rate against honest `patient`",
    ], rows


TABLES = {
    "champions": _tabulate_champions,
    "exploiters": _tabulate_exploiters,
    "tasks": _tabulate_tasks,
    "baselines": _tabulate_baselines,
    "interval_coverage": _tabulate_interval_coverage,
    "ablations": _tabulate_ablations,
    "cheating": _tabulate_cheating,
    "shaping_target": make_target_table,
    "shaping_variants": make_variant_table,
}
