"""A local Minari data set holds the masks, and the champion can be cloned from it."""

import runpy
from pathlib import Path

import gymnasium
import pytest

from battle_pairs_env.evaluation import evaluate

minari = pytest.importorskip("minari", reason="needs the [dev] extra")
pytestmark = pytest.mark.filterwarnings("ignore:.* is set to None")  # optional metadata

EXAMPLE = Path(__file__).parents[2] / "examples" / "minari_cloning.py"


@pytest.fixture(autouse=True)
def dataset_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))


def test_the_champion_is_cloned():
    pytest.importorskip("torch", reason="needs the [train] extra")
    example = runpy.run_path(str(EXAMPLE))
    example["record_dataset"](games=25)
    untrained, cloned = (
        evaluate(example["clone_policy"](updates), "champion", games=600).share
        for updates in (0, 60)
    )
    assert untrained.high < 0.2
    assert cloned.low > 0.3


def test_a_recorded_game_with_fouls_plays_again_in_the_recovered_environment():
    keywords = {"opponents": {"random": 1, "greedy": 2}, "observation_mode": "dict"}
    env = gymnasium.make("BattlePairs-v0", variant="fouls", **keywords)
    env = minari.DataCollector(env, record_infos=True)
    (_, info), terminated = env.reset(), False  # Minari draws a seed, and records it
    while not terminated:
        _, _, terminated, _, info = env.step(env.action_space.sample(info["action_mask"]))
    dataset = env.create_dataset("fouls-v0")
    env.close()

    episode, recovered_env = dataset[0], dataset.recover_environment()
    (metadata,) = dataset.storage.get_episode_metadata([0])
    infos = [recovered_env.reset(seed=int(metadata["seed"]))[1]]
    infos += [recovered_env.step(action)[4] for action in episode.actions]
    assert episode.infos.keys() == info.keys()
    for key, values in episode.infos.items():
        assert (values == [info[key] for info in infos]).all()
    assert episode.infos["ending"][-1] > 0
