"""PettingZoo's own wrappers, which replace SuperSuit's."""

import numpy as np
import pettingzoo
import pytest
from pettingzoo.test import api_test, parallel_api_test
from pettingzoo.utils import wrappers

import battle_pairs_env  # noqa: F401 (registers the id)

pytestmark = pytest.mark.skipif(
    not hasattr(wrappers, "FrameStackV3"), reason="the wrappers need PettingZoo 1.28"
)

WRAPPERS = {
    "AgentIndicator{}V1": (),
    "ClipReward{}V1": (),
    "DelayObservation{}V1": (2,),
    "DtypeObservation{}V1": (np.float64,),
    "FlattenObservation{}V1": (),
    "FrameStackV3": (3,),
    "MaxObservation{}V1": (2,),
    "PadActionSpace{}V1": (),
    "PadObservations{}V1": (),
    "RescaleObservation{}V1": (),
    "ReshapeObservation{}V1": ((2, 40),),
    "StickyAction{}V1": (0.3,),
}


@pytest.mark.parametrize("name", WRAPPERS)
@pytest.mark.filterwarnings("ignore::UserWarning")  # the API test's advice on style
def test_wrapped_environments_pass_the_api_tests_and_keep_their_masks(name):
    parallel, aec = (
        getattr(wrappers, name.format(infix))(
            pettingzoo.make(view, "battle_pairs_v0", observation_mode="flat"), *WRAPPERS[name]
        )
        for view, infix in (("parallel", "Parallel"), ("aec", ""))
    )
    parallel_api_test(parallel, num_cycles=60)
    api_test(aec, num_cycles=60)
    observations, infos = parallel.reset(seed=0)
    assert observations["player_1"] in parallel.observation_space("player_1")
    legal = np.flatnonzero(infos["player_1"]["action_mask"])
    assert legal.tolist() == parallel.unwrapped.game.legal_actions(1)
