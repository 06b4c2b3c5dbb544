"""Running the suite: resuming, frozen code, locks, crashes and signals."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import psutil
import pytest

from battle_pairs_env.cli import main
from battle_pairs_env.evaluation.suite import load_results, run_suite, summarise

FIXTURES = Path(__file__).parents[1] / "fixtures" / "release_2"
QUICK = {"tasks": ["classic"], "quick": True, "quiet": True}
COMMAND = ["suite", "method.py:train", "--quick", "--tasks=classic", "--workers=1"]


@pytest.fixture(autouse=True)
def _working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def report_agent(rules, steps, seed, report, agent):
    report(steps, agent)


def write_method(*lines):
    body = "".join(f"    {line}\n" for line in lines)
    Path("method.py").write_text(f"import os, time\ndef train(rules, steps, seed, report):\n{body}")


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_seed_that_raises_or_crashes_stops_no_other_and_a_fix_must_be_allowed(capsys):
    write_method(
        "print(seed, file=open('calls', 'a'))",
        "if seed == 0: os.kill(os.getpid(), 15)",
        "if seed == 1: {}['missing']",
        "report(steps, 'random')",
    )
    assert main([*COMMAND, "--out=a.json"]) == 2
    assert "2 of 3 failed" in capsys.readouterr().out
    crashed, raised, scored = load_results("a.json")["runs"]
    assert crashed["error"] == "its process was terminated by SIGTERM"
    assert "if seed == 1: {}['missing']" in raised["traceback"]

    write_method("print(seed, file=open('calls', 'a'))", "report(steps, 'random')")
    assert main([*COMMAND, "--out=a.json", "--resume"]) == 2
    assert "function source of train changed" in capsys.readouterr().err
    assert main([*COMMAND, "--out=a.json", "--resume", "--allow-changes"]) == 0
    assert "mixed code" in capsys.readouterr().out
    results = load_results("a.json")
    assert Path("calls").read_text().split() == ["0", "1", "2", "0", "1"]
    assert results["provenance"]["allowed_changes"] == ["function source of train changed"]
    assert results["runs"][2] == scored
    assert results["runs"][0]["fingerprint"] != scored["fingerprint"]


def test_every_seed_runs_the_code_as_it_was_at_launch_with_fresh_state():
    Path("settings.py").write_text("AGENTS = ['patient']")
    write_method(
        "open('settings.py', 'w').write('AGENTS = [\"random\"]')",
        "if seed == 0: os.remove('method.py')",
        "import settings",
        "report(steps, settings.AGENTS.pop())",
    )
    runs = run_suite("method.py:train", workers=1, **QUICK)["runs"]
    expected = run_suite(partial(report_agent, agent="patient"), workers=1, **QUICK)["runs"]
    assert [run["measures"] for run in runs] == [run["measures"] for run in expected]


def test_resuming_with_other_bound_arguments_or_another_track_is_refused():
    options = QUICK | {"out": "a.json", "workers": 1, "seeds": [0]}
    results = run_suite(train := partial(report_agent, agent="random"), **options)
    assert run_suite(train, resume=True, **options) == results
    with pytest.raises(ValueError, match=r"function\(agent\): 'random', now 'champion'"):
        run_suite(partial(report_agent, agent="champion"), resume=True, **options)
    with pytest.raises(ValueError, match="has the track 'open', not 'generic'"):
        run_suite(train, track="generic", resume=True, allow_changes=True, **options)
    assert load_results("a.json") == results


def test_an_interrupt_without_out_saves_the_finished_runs_and_they_resume():
    calls = []

    def train(rules, steps, seed, report):
        calls.append(seed)
        if calls == [0, 1]:
            signal.raise_signal(signal.SIGINT)
        report(steps, "random")

    with pytest.raises(KeyboardInterrupt, match="resume=True") as interrupt:
        run_suite(train, workers=1, **QUICK)
    (path,) = Path("runs").glob("*.json")
    assert str(path) in str(interrupt.value)
    assert len(run_suite(train, workers=1, out=path, resume=True, **QUICK)["runs"]) == 3
    assert calls == [0, 1, 1, 2]


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_a_running_suite_locks_its_file_and_its_workers_end_with_it(signal_number):
    write_method(
        "if seed: print(os.getpid(), file=open('pid', 'w'), flush=True); time.sleep(600)",
        "report(steps, 'random')",
    )
    with subprocess.Popen(
        [sys.executable, "-m", "battle_pairs_env", *COMMAND, "--out=a.json"]
    ) as parent:
        try:
            wait_until(lambda: Path("pid").exists() and Path("pid").read_text())
            worker = psutil.Process(int(Path("pid").read_text()))
            for flag in ("resume", "overwrite"):
                with pytest.raises(ValueError, match="another process is writing"):
                    run_suite("method.py:train", out="a.json", **QUICK, **{flag: True})
        finally:
            parent.send_signal(signal_number)
    assert parent.returncode == (130 if signal_number == signal.SIGTERM else -signal_number)
    wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
    assert len(load_results("a.json")["runs"]) == 1


def test_results_of_release_2_compare_and_resume():
    for name in ("suite_entry.py", "suite_interrupted.json", "suite_finished.json"):
        shutil.copy(FIXTURES / name, name)
    assert main(["compare", "suite_interrupted.json", "suite_finished.json"]) == 0
    options = QUICK | {
        "tasks": ["classic", "mini"],
        "out": "suite_interrupted.json",
        "resume": True,
    }
    with pytest.raises(ValueError, match="has the name"):
        run_suite(partial(report_agent, agent="random"), **options)
    resumed = run_suite("suite_entry.py:train", workers=1, **options)
    expected = json.loads(Path("suite_finished.json").read_text())
    assert summarise(resumed) == summarise(expected)


def test_a_baseline_runs_by_name():
    results = run_suite("PPO", seeds=[0], **QUICK)
    assert results["name"] == "ppo"
    assert summarise(results).scores["classic"].mean > 0.1


def test_a_baseline_without_torch_names_the_extra_once():
    script = "import sys; sys.modules['torch'] = None; from battle_pairs_env.cli import main; "
    command = [sys.executable, "-c", f"{script}sys.exit(main(['suite', 'ppo']))"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode, process.stdout) == (2, "")
    assert process.stderr.count("needs the [train] extra") == 1
    assert not os.listdir()
