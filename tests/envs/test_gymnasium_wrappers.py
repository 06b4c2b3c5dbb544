"""Every wrapper that Gymnasium ships. CartPole is the control: it validates the arguments."""

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers

import battle_pairs_env  # noqa: F401 (registers the id)

pytest.importorskip("gymnasium", "1.4")  # some older wrappers leave their spaces with CartPole too

#: These need Atari, continuous actions or an environment written in JAX.
UNSUPPORTED = {"AtariPreprocessing", "ClipAction", "DiscretizeAction", "RescaleAction"}
UNSUPPORTED |= {"JaxToNumpy", "JaxToTorch"}
IMAGE_WRAPPERS = {"GrayscaleObservation", "ResizeObservation"}
RENDER_WRAPPERS = {"AddRenderObservation", "AddWhiteNoise", "HumanRendering", "ObstructView"}
RENDER_WRAPPERS |= {"RecordVideo", "RenderCollection", *IMAGE_WRAPPERS}
BOUNDED_WRAPPERS = {"DiscretizeObservation", "RescaleObservation"}
LIBRARIES = {
    "ArrayConversion": ["array_api_compat"],
    "NumpyToTorch": ["array_api_compat", "torch"],
    "RecordVideo": ["moviepy"],
    "ResizeObservation": ["cv2"],
}


def identity(value):
    return value


ARGUMENTS = {
    "AddWhiteNoise": (0.001,),
    "ArrayConversion": (np, np),
    "ClipReward": (-0.5, 0.5),
    "DelayObservation": (2,),
    "DiscretizeObservation": (2, True),
    "DtypeObservation": (np.float64,),
    "FilterObservation": (["state"],),
    "FrameStackObservation": (3,),
    "ObstructView": (0.01, 20),
    "RecordVideo": ("videos",),
    "RepeatAction": (3,),
    "RescaleObservation": (-1, 1),
    "ResizeObservation": ((32, 32),),
    "StickyAction": (0.3,),
    "TimeLimit": (2,),
    "TransformAction": (identity, None),
    "TransformObservation": (identity, None),
    "TransformReward": (identity,),
    "VectorizeTransformAction": (lambda env: wrappers.TransformAction(env, identity, None),),
    "VectorizeTransformObservation": (wrappers.FlattenObservation,),
    "VectorizeTransformReward": (lambda env: wrappers.TransformReward(env, identity),),
}
ENV_KWARGS = {"CartPole-v1": {}, "BattlePairs-v0": {"variant": "mini", "fouls": True}}


def adapt_observations(env, name, module):
    """Give the environment the kind of observation that the wrapper takes."""
    space = getattr(env, "single_observation_space", env.observation_space)
    if name in IMAGE_WRAPPERS:
        if module is wrappers:
            return wrappers.AddRenderObservation(env)
        env.reset(seed=0)
        space = gymnasium.spaces.Box(0, 255, env.render()[0].shape, np.uint8)
        transform = lambda _: np.stack(env.render())  # noqa: E731
    elif name in BOUNDED_WRAPPERS:
        space = gymnasium.spaces.Box(space.low.clip(-20), space.high.clip(None, 20))
        transform = identity
    elif name == "FilterObservation":
        space = gymnasium.spaces.Dict(state=space, other=space)
        transform = lambda observation: {"state": observation, "other": observation}  # noqa: E731
    else:
        return env
    if module is wrappers:
        return wrappers.TransformObservation(env, transform, space)
    batch = gymnasium.vector.utils.batch_space(space, env.num_envs)
    env = wrappers.vector.TransformObservation(env, transform, batch)
    env.single_observation_space = space
    return env


def make_wrapped_env(env_id, name, module):
    kwargs = ENV_KWARGS[env_id] | {"render_mode": "rgb_array" if name in RENDER_WRAPPERS else None}
    if module is wrappers:
        env = gymnasium.make(env_id, **kwargs)
        size = env.observation_space.shape[0]
    else:
        env = gymnasium.make_vec(env_id, 2, "vector_entry_point", **kwargs)
        size = env.single_observation_space.shape[0]
    env.unwrapped.metadata = env.metadata | {"render_fps": 100}  # HumanRendering waits
    args = ((2, size // 2),) if name == "ReshapeObservation" else ARGUMENTS.get(name, ())
    return getattr(module, name)(adapt_observations(env, name, module), *args)


def list_required_modules(name, module):
    yield from LIBRARIES.get(name, [])
    if name in RENDER_WRAPPERS:
        yield "pygame"  # CartPole draws with it
    if name == "HumanRendering" and module is wrappers.vector:
        yield "cv2"


def list_cases():
    for module in (wrappers, wrappers.vector):
        for name in sorted(set(module.__all__) - UNSUPPORTED - {"vector"}):
            yield pytest.param(module, name, id=f"{module.__name__}.{name}")


@pytest.mark.filterwarnings("ignore::UserWarning")  # Gymnasium's advice on style
@pytest.mark.filterwarnings("ignore:overflow encountered in cast")  # in Gymnasium's Box
@pytest.mark.parametrize(("module", "name"), list(list_cases()))
def test_wrapper_observations_are_in_its_space(module, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")
    libraries = {
        library: pytest.importorskip(library, reason=f"{name} needs {library}")
        for library in list_required_modules(name, module)
    }
    convert = libraries["torch"].as_tensor if "torch" in libraries else identity
    for env_id in ENV_KWARGS:
        env, episode_count = make_wrapped_env(env_id, name, module), 0
        env.reset(seed=0)
        env.action_space.seed(0)
        for _ in range(1 if name in RENDER_WRAPPERS else 40):
            observation, _, terminated, truncated, _ = env.step(convert(env.action_space.sample()))
            assert (
                observation.numpy() if convert is not identity else observation
            ) in env.observation_space
            episode_count += (done := bool(np.any(np.asarray(terminated | truncated))))
            if done and module is wrappers and name != "Autoreset":
                env.reset()
        assert episode_count or name in RENDER_WRAPPERS
        env.close()
