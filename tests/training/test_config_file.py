"""`train --config`."""

import json
from dataclasses import asdict
from pathlib import Path

import pytest

from battle_pairs_env import RULES_VERSION, Rules
from battle_pairs_env.cli import main
from battle_pairs_training import Config, read_config, train
from battle_pairs_training.run import loop
from battle_pairs_training.saved_options import CHECKPOINT_FORMAT, serialise_config

TOML = 'variant = "house"\nplayers = 3\nsteps = 1_000_000\nlearning_rate = 0.01\n'
JSON = '{"variant": "house",\n"num_players": 3, "steps": 1e6, "learning_rate": 0.01}'
EXPECTED = {"variant": "house", "num_players": 3, "steps": 10**6, "learning_rate": 0.01}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("name", "text"), [("a.toml", TOML), ("A.JSON", JSON)])
def test_a_file_reads_the_same_however_it_was_saved(name, text, encoding, tmp_path):
    typed = text.replace("learning_rate", "Learning-Rate")
    for content in (text, typed.replace("\n", "\r\n")):
        (tmp_path / name).write_bytes(content.encode(encoding))
        assert read_config(tmp_path / name) == EXPECTED


def test_overrides_replace_the_files_values_and_their_alternatives(tmp_path):
    (path := tmp_path / "a.toml").write_text(TOML)
    expected = {"variant": "house", "num_players": 2, "seconds": 5, "learning_rate": 0.1}
    assert read_config(path, num_players=2, seconds=5, learning_rate=0.1) == expected


@pytest.mark.parametrize(
    ("name", "text", "expected_message"),
    [
        ("a.toml", "lerning_rate = 0.1", "did you mean learning_rate"),
        ("a.toml", "steps = ", "Invalid value"),
        ("a.toml", "players = 2\nnum_players = 3", "num_players twice"),
        ("a.json", '{"seed": 1, "seed": 2}', "seed twice"),
        ("a.toml", "", "table of options"),
        ("a.json", "[1]", "table of options"),
        ("a.json", "[" * 100_000, "while decoding"),
        ("a.json", " " * 1_000_001, "limit"),
        ("a.json", '{"format_version": 99}', "newer"),
        ("a.yaml", "steps: 1", ".toml or .json"),
        ("a.toml", 'callback = "os:abort"', "never runs code"),
        ("a.toml", 'start_from = "run@os:abort"', "never runs code"),
        ("a.json", '{"rules_version": 7}', "rules_version is 7"),
        ("a.json", '{"format_version": "2"}', "format_version must be"),
        ("a.toml", 'fouls = "yes"', "fouls must be"),
        ("a.toml", 'variant = "hose"', "variant must be"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_named_in_the_error(name, text, expected_message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=f"{name}.*{expected_message}"):
        read_config(tmp_path / name)


def test_a_runs_own_config_repeats_the_run_and_flags_override_it(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_GAMES_AFTER", 100)
    monkeypatch.chdir(tmp_path)
    flags = "--variant=mini --steps=3000 --games=32 --evaluations=0 --opponents=greedy --seed=4"
    assert main(["train", "--out=a", *flags.split()]) == 0
    assert main(["train", "--out=b", "--config=a/config.json"]) == 0
    assert main(["train", "--out=c", "--config=a", "--entropy=0.2"]) == 0
    a, b, c = (Path(run, "weights.safetensors").read_bytes() for run in "abc")
    assert a == b != c
    first, changed = (json.loads(Path(run, "config.json").read_text()) for run in "ac")
    assert changed["rules"] == first["rules"]
    assert changed["config"] == first["config"] | {"entropy": 0.2}


@pytest.mark.parametrize("setting", [{"fouls": True}, {"hand_size": 5}])
def test_a_variant_flag_keeps_the_files_settings(setting, tmp_path):
    (path := tmp_path / "a.json").write_text(json.dumps(setting))
    assert Rules.of(**read_config(path, variant="house")) == Rules.of("house", **setting)


def test_a_rule_key_modifies_the_rules_of_start_from(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_GAMES_AFTER", 2)
    options = {"steps": 1, "games": 8, "evaluations": 0, "quiet": True}
    first = train(tmp_path / "first", variant="mini", **options)
    (path := tmp_path / "a.toml").write_text(f"players = 2\nstart_from = '{tmp_path / 'first'}'")
    assert train(tmp_path / "second", **read_config(path, **options)).rules == first.rules


def write_run_config(directory, rules, **options):
    content = {"format_version": CHECKPOINT_FORMAT, "rules_version": RULES_VERSION}
    content |= {"rules": asdict(rules), "config": serialise_config(Config(**options))}
    (directory / "config.json").write_text(json.dumps(content | {"provenance": None}))


@pytest.mark.parametrize(
    ("saved", "overrides"),
    [
        ({}, {}),
        ({}, {"opponents": "greedy"}),
        ({}, {"pool_share": 0.3}),
        ({"pool_share": 0.3}, {"pool_share": 0}),
        ({"pool_share": 0.3}, {"opponents": "greedy"}),
        ({"opponents": "builtin:greedy"}, {"pool_share": 0.3}),
    ],
    ids=str,
)
def test_a_runs_config_behaves_as_its_keywords_do(saved, overrides, tmp_path):
    write_run_config(tmp_path, Rules(), **saved)
    options = read_config(tmp_path, **overrides)
    assert options.pop("rules") == Rules()
    assert serialise_config(Config(**options)) == serialise_config(Config(**saved | overrides))


@pytest.mark.parametrize(
    ("saved", "overrides"),
    [
        ({}, {"variant": "house"}),
        ({}, {"num_players": 3}),
        ({"hand_size": 5, "num_players": 3}, {"variant": "house"}),
        ({"variant": "mini"}, {"variant": "mini_house"}),
        ({"fouls": True}, {"variant": "house", "fouls": True}),
        ({"variant": "house"}, {"variant": "mini", "lay_off_on_own": False}),
    ],
    ids=str,
)
def test_rule_flags_override_a_runs_rules_as_keywords_do(saved, overrides, tmp_path):
    write_run_config(tmp_path, Rules.of(**saved))
    assert read_config(tmp_path, **overrides)["rules"] == Rules.of(**saved | overrides)


@pytest.mark.parametrize(
    ("variant", "overrides", "expected_message"),
    [
        ("fouls", {"variant": "house"}, "also pass `fouls`"),
        ("house", {"variant": "classic"}, "also pass `lay_off_on_own`"),
        ("house", {"catch_probability": 0.1}, "without `fouls=True`"),
    ],
)
def test_an_ambiguous_or_unused_rule_flag_is_rejected(
    variant, overrides, expected_message, tmp_path
):
    write_run_config(tmp_path, Rules.of(variant))
    with pytest.raises(ValueError, match=expected_message):
        read_config(tmp_path, **overrides)
