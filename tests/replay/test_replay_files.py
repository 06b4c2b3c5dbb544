import json
from dataclasses import replace

import pytest

from battle_pairs_env import Game, Replay, record_game
from battle_pairs_env.replay import file_format


@pytest.fixture(scope="module")
def replay():
    return record_game("random", seed=0, fouls=True, catch_probability=1.0, names=["Zoë", "李"])


@pytest.fixture
def path(replay, tmp_path):
    return replay.save(tmp_path / "game.json")


def reformat_json(text, **options):
    return json.dumps(json.loads(text), **options)


RESAVES = {
    "unchanged": lambda text: text.encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16 without a BOM": lambda text: text.encode("utf-16-be"),
    "tabs and sorted keys": lambda text: reformat_json(text, indent="\t", sort_keys=True).encode(),
    "one line": lambda text: reformat_json(text, separators=(",", ":")).encode(),
    "unescaped non-ASCII": lambda text: reformat_json(text, ensure_ascii=False).encode(),
    "1 as 1.0": lambda text: json.dumps(json.loads(text, parse_int=float)).encode(),
}


@pytest.mark.parametrize("resave", RESAVES)
def test_load_accepts_reencoded_or_reformatted_file(replay, path, resave):
    path.write_bytes(RESAVES[resave](path.read_text()))
    assert Replay.load(path) == replay


def test_load_rejects_truncated_file(path):
    text = path.read_bytes().rstrip()
    for length in range(0, len(text), 7):
        path.write_bytes(text[:length])
        with pytest.raises(ValueError, match=r"game\.json.*truncated"):
            Replay.load(path)


EDITS = {
    "actions": lambda fields: fields["actions"].pop(),
    "catches": lambda fields: fields["catches"].append([0, 0]),
    "deal": lambda fields: fields["deal"].reverse(),
    "names": lambda fields: fields["names"].reverse(),
    "rules": lambda fields: fields["rules"].update(catch_probability=0.9),
    "result": lambda fields: fields["result"].update(ending=None),
    "digest": lambda fields: fields.pop("digest"),
    "new field": lambda fields: fields.update(note=""),
}


@pytest.mark.parametrize("edit", EDITS)
def test_load_rejects_digest_mismatch(path, edit):
    fields = json.loads(path.read_text())
    EDITS[edit](fields)
    path.write_text(json.dumps(fields))
    with pytest.raises(ValueError, match="was edited"):
        Replay.load(path)


@pytest.mark.parametrize("version", ["format_version", "rules_version"])
def test_load_rejects_newer_version_with_upgrade_message(path, version):
    path.write_text(json.dumps(json.loads(path.read_text()) | {version: 999}))
    with pytest.raises(ValueError, match=f"{version} is 999.*upgrade"):
        Replay.load(path)


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b" " * (file_format.MAX_BYTES + 1), "limit of 1,000,000 bytes"),
        (b"[" * 100_000, "not JSON"),
        (b"\x89PNG\r\n\x1a\n\xff", "not JSON"),
        (b"[1, 2]", "not a replay"),
        (b'{"steps": 3}', "not a replay"),
        (b'{"format": "battle-pairs-replay"}', "format_version must be"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_load_rejects_non_replay_file(path, content, expected_message):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=expected_message):
        Replay.load(path)


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"actions": 3}, "wrong type"),
        ({"actions": [[0, 999]]}, "action of seat 1"),
        ({"actions": [[0, 0]] * 200}, "the game ends after"),
        ({"deal": ["99", "KK"]}, "lacks"),
        ({"rules": {"jokers": 2}}, "unknown setting"),
        ({"result": {}}, "differs from the result"),
    ],
)
def test_load_rejects_invalid_content_with_valid_digest(path, overrides, expected_message):
    fields = file_format.read_replay(path)
    path.write_bytes(file_format.encode_replay(fields | overrides))
    with pytest.raises(ValueError, match=expected_message):
        Replay.load(path)


def test_load_accepts_older_rules_version_if_result_matches(replay, path, monkeypatch):
    monkeypatch.setattr(file_format, "RULES_VERSION", file_format.RULES_VERSION + 1)
    assert Replay.load(path) == replay


def test_save_requires_overwrite_flag_for_existing_file(replay, path):
    renamed, original_bytes = replace(replay, names=("a", "b")), path.read_bytes()
    with pytest.raises(ValueError, match="exists"):
        renamed.save(path)
    assert path.read_bytes() == original_bytes
    assert Replay.load(renamed.save(path, overwrite=True)) == renamed


def test_zero_tick_replay_round_trips(tmp_path):
    empty_replay = Replay.of(Game(seed=0), [])
    assert Replay.load(empty_replay.save(tmp_path / "new" / "dealt.json")) == empty_replay
    assert empty_replay.results() is None
