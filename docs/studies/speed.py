"""The tables of the performance page. `python docs/studies/speed.py SECTION...` measures them.

Each section of `battle-pairs bench` replaces its entry in docs/results/bench.json.
"""

import json
import subprocess
import sys

from results import load_study, record_entry


def format_number(value):
    for threshold, unit, suffix in ((1e9, 1e9, "B"), (1e6, 1e6, "M"), (1e4, 1e3, "k")):
        if value >= threshold:
            return f"{value / unit:.3g}{suffix}"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def load_rows(*sections):
    results = load_study("bench")
    return [row for section in sections for row in results[section] if row["value"] is not None]


def tabulate_rates(section):
    """Each environment's rate, and the first one's as a multiple of it."""
    rows = load_rows(section)
    cells = [
        [row["what"], format_number(row["value"]), f"{rows[0]['value'] / row['value']:.1f}"]
        for row in rows
    ]
    return ["Environment", "Game steps/s", "First row ÷ this"], cells


def tabulate_by_size(section):
    """Each environment's game steps per second, with a column for each batch size."""
    rates = {}
    for row in load_rows(section):
        size = row["note"].partition(" games")[0]
        rates.setdefault(row["what"], {})[size] = format_number(row["value"])
    sizes = next(iter(rates.values()))
    return ["Games", *sizes], [[name, *by_size.values()] for name, by_size in rates.items()]


def tabulate_figures(*sections):
    rows = [
        [row["what"], f"{format_number(row['value'])} {row['unit']}"]
        for row in load_rows(*sections)
    ]
    return ["Measure", "Figure"], rows


def tabulate_training_options():
    """Each option's speed as a multiple of the defaults'."""
    rates = {}
    for row in load_rows("features"):
        if row["what"].startswith("train, "):
            rates.setdefault(row["what"].removeprefix("train, "), []).append(row["value"])
    defaults = rates.pop("the defaults")
    rows = [
        [name, *(f"{rate / default:.2f}" for rate, default in zip(pair, defaults, strict=True))]
        for name, pair in rates.items()
    ]
    return ["Option", "100 games", "10,000 games"], rows


def tabulate_two_cores():
    rates = [(row["what"], row["value"]) for row in load_rows("busy")]
    idle, busy = rates[: len(rates) // 2], rates[len(rates) // 2 :]
    rows = [
        [name, f"{rate / rates[0][1]:.2f}", f"{busy_rate / rates[0][1]:.2f}"]
        for (name, rate), (_, busy_rate) in zip(idle, busy, strict=True)
    ]
    return ["Command", "Both idle", "One busy"], rows


if __name__ == "__main__":
    command = [sys.executable, "-m", "battle_pairs_env", "bench", "--json", *sys.argv[1:]]
    for section, rows in json.loads(subprocess.check_output(command)).items():
        record_entry("bench", section, rows)
