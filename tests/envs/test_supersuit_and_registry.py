"""PettingZoo's registry, and SuperSuit's wrappers and vectorisers."""

import numpy as np
import pettingzoo
import pytest
from integration_kit import sample_from_masks
from pettingzoo.test import api_test, parallel_api_test

from battle_pairs_env import battle_pairs_v0, read_observation


@pytest.fixture
def supersuit():
    return pytest.importorskip("supersuit", reason="needs SuperSuit, from the [bench] extra")


@pytest.mark.skipif(not hasattr(pettingzoo, "make"), reason="the registry needs PettingZoo 1.27")
@pytest.mark.parametrize("name", ["battle_pairs_v0", "battle_pairs-v0"])
def test_registry_makes_parallel_and_aec_envs(name):
    parallel, aec = (pettingzoo.make(view, name, num_players=3) for view in ("parallel", "aec"))
    assert isinstance(parallel, battle_pairs_v0.parallel_env)
    assert isinstance(aec, pettingzoo.AECEnv)
    assert len(parallel.possible_agents) == len(aec.possible_agents) == 3


WRAPPERS = {
    "agent_indicator_v0": (),
    "clip_reward_v0": (),
    "dtype_v0": (np.float64,),
    "flatten_v0": (),
    "frame_stack_v1": (3,),
    "normalize_obs_v0": (),
    "pad_action_space_v0": (),
    "pad_observations_v0": (),
}


@pytest.mark.parametrize("name", WRAPPERS)
@pytest.mark.filterwarnings("ignore::UserWarning")  # the API test's advice on style
def test_wrapped_environments_pass_the_api_tests_and_keep_their_masks(supersuit, name):
    parallel, aec = (
        getattr(supersuit, name)(make_env(observation_mode="flat"), *WRAPPERS[name])
        for make_env in (battle_pairs_v0.parallel_env, battle_pairs_v0.env)
    )
    parallel_api_test(parallel, num_cycles=60)
    api_test(aec, num_cycles=60)
    observations, infos = parallel.reset(seed=0)
    assert observations["player_1"] in parallel.observation_space("player_1")
    legal = np.flatnonzero(infos["player_1"]["action_mask"])
    assert legal.tolist() == parallel.unwrapped.game.legal_actions(1)


def make_vector_env(supersuit, **kwargs):
    env = supersuit.pettingzoo_env_to_vec_env_v1(battle_pairs_v0.parallel_env(**kwargs))
    return supersuit.concat_vec_envs_v1(env, 4, base_class="gymnasium")


@pytest.mark.parametrize("mode", ["flat", "dict"])
def test_both_observation_layouts_vectorise(supersuit, mode):
    """PettingZoo #551, and SuperSuit #232 for the observation that ends a game."""
    env = make_vector_env(supersuit, observation_mode=mode, illegal_action="raise")
    rng, rules, episode_count = np.random.default_rng(0), battle_pairs_v0.parallel_env().rules, 0
    observations, infos = env.reset(seed=0)
    for _ in range(80):
        masks = [info["action_mask"] for info in infos]
        if mode == "dict":
            assert (observations["action_mask"] == masks).all()
        observations, _, terminations, _, infos = env.step(sample_from_masks(masks, rng))
        assert (observations if mode == "flat" else observations["observation"]).shape[0] == 8
        for env_index in np.flatnonzero(terminations):
            final_view = read_observation(infos[env_index]["terminal_observation"], rules)
            assert final_view.seats[0].points == infos[env_index]["score"]
            episode_count += 1
    assert episode_count >= 8


def test_vectorised_copies_have_distinct_deals(supersuit):
    """SuperSuit #89: the copies of a vectorised environment must not play one game."""
    for seed in (None, 0):
        observations, _ = make_vector_env(supersuit, observation_mode="flat").reset(seed=seed)
        assert len({game.tobytes() for game in observations.reshape(4, -1)}) == 4
