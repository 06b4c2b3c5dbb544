"""The benchmark measures what it says. No speed is asserted."""

import json
import sys

import pytest

from battle_pairs_env import Rules
from battle_pairs_env.bench import headline, interfaces, timing
from battle_pairs_env.cli import main


def test_a_rate_is_work_over_time(monkeypatch):
    clock = [0.0]

    def make_delay(seconds):
        return lambda: clock.__setitem__(0, clock[0] + seconds)

    monkeypatch.setattr(timing.time, "perf_counter", lambda: clock[0])
    jobs = {"fast": timing.Job(make_delay(0.001), 50), "slow": timing.Job(make_delay(2), 50)}
    assert timing.compare_rates(jobs, 0.1) == pytest.approx({"fast": 50_000, "slow": 25})


def test_every_interface_can_be_timed(monkeypatch):
    monkeypatch.setattr(interfaces, "_SIZES", (1, 20, 30))
    monkeypatch.setattr(interfaces, "EVERY_RULES", {"mini": Rules.of("mini")})
    rows = list(interfaces.measure_interfaces(0.001))
    assert len(rows) > 20
    assert all(row.value > 0 for row in rows)


@pytest.mark.slow
def test_baselines_are_compared_in_the_same_run(monkeypatch, capsys):
    for library in ("pgx", "pyspiel", "supersuit", "pygame"):
        pytest.importorskip(library, reason="needs the [bench] extra")
    monkeypatch.setattr(headline, "_BATCH_SIZES", (8,))
    assert main(["bench", "batch", "single", "--window", "0.001", "--json"]) == 0
    rows = {
        row["what"]: row for rows in json.loads(capsys.readouterr().out).values() for row in rows
    }
    for candidate, baseline in [
        ("BatchEnv, 2 players", "Pgx Leduc"),
        ("parallel_env", "PettingZoo rps"),
    ]:
        assert (
            f"{rows[candidate]['value'] / rows[baseline]['value']:.1f}x {baseline}"
            in rows[candidate]["note"]
        )


def test_a_missing_baseline_is_named_and_the_rest_still_runs(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "pyspiel", None)
    assert main(["bench", "single", "--window", "0.001"]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "pyspiel is not installed" in printed
    assert "parallel_env" in printed
