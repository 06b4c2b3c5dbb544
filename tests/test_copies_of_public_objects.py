"""An instance of every public class behaves identically after `pickle` and `deepcopy`."""

import copy
import importlib
import pickle
import pkgutil
import re
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from engine_kit import to_builtin_values

from battle_pairs_env import (
    BatchEnv,
    Game,
    Player,
    RecordBatch,
    RecordReplays,
    Rules,
    battle_pairs_v0,
    evaluation,
    gym_env,
    load_agent,
    record_game,
    sb3_vec_env,
)
from battle_pairs_env.agents import AGENT_NAMES, SearchAgent
from battle_pairs_env.evaluation import analyze_agent, evaluate, tournament
from battle_pairs_env.evaluation.suite import summarise
from battle_pairs_env.play import Session
from battle_pairs_env.policies.weights import Weights
from battle_pairs_env.render import Picture
from battle_pairs_env.text import ScoredTextAgent, TextAgent, TransformersScorer

RULES = Rules()
PACKAGES = ["battle_pairs_training", "battle_pairs_env"]
PACKAGES += [f"battle_pairs_env.{name}" for name in ("agents", "agents.networks", "evaluation")]
PACKAGES += [f"battle_pairs_env.{name}" for name in ("play", "render", "replay")]
COPIERS = {"deepcopy": copy.deepcopy, "pickle": lambda value: pickle.loads(pickle.dumps(value))}
#: By class name: a factory that returns an instance and a function that exercises it.
CASES = {}


def import_or_skip(module):
    return pytest.importorskip(module, reason=f"needs {module}")


def register_case(*names):
    def register(function):
        CASES.update({name: partial(function, name) for name in names})

    return register


def get_observation():
    return Game(seed=0).observation(0)


def get_features():
    return import_or_skip("torch").as_tensor(get_observation()["observation"][None])


def reset_env(env):
    env.reset(seed=0)
    return env


def step_three_times(env, actions):
    return [env.step(actions) for _ in range(3)]


@register_case("Rules", "Replay", "Estimate", "Evaluation", "Tournament")
def make_value_case(name):
    factories = {
        "Rules": lambda: Rules.of("fouls"),
        "Replay": lambda: record_game(["random", "greedy"], seed=0),
        "Estimate": lambda: evaluate("random", "greedy", games=8).share,
        "Evaluation": lambda: evaluate("random", "greedy", games=8),
        "Tournament": lambda: tournament(["random", "greedy"], games=8),
    }
    return factories[name](), lambda value: (repr(value), str(value))


@register_case("JaxEnv", "State")
def make_jax_case(name):
    key = import_or_skip("jax").random.key(0)
    env = import_or_skip("battle_pairs_env.envs.jax").jax_env()
    state = env.init(key)
    if name == "State":
        return state, lambda state: np.asarray(env.step(state, [0, 0]).observation)
    return env, lambda env: np.asarray(env.step(state, [0, 0]).observation)


@register_case("BestResponse")
def make_best_response_case(_):
    rules = Rules(ranks="9A", hand_size=3)
    response = evaluation.compute_best_response("greedy", rules)
    return response, lambda copied: repr(evaluate(copied.agent, "greedy", rules, games=40))


@register_case("Equilibrium", "ActionValues", "GameTreeSize")
def make_solution_case(name):
    rules = Rules(ranks="9A", hand_size=3)
    factories = {
        "Equilibrium": evaluation.solve_equilibrium,
        "ActionValues": partial(evaluation.compute_action_values, "greedy", "random"),
        "GameTreeSize": evaluation.count_game_tree,
    }
    return factories[name](rules), repr


@register_case("Summary")
def make_summary_case(_):
    run = {"task": "mini", "seed": 0, "measures": {"exploitability": 0.1}}
    return summarise({"name": "a", "track": "open", "quick": False, "runs": [run]}), repr


@register_case("Game")
def make_game_case(_):
    return Game(seed=0), lambda game: (game.step([0, 0]), game.state())


@register_case("Picture")
def make_picture_case(_):
    return Picture(Game(seed=0), 0), Picture.svg


@register_case("Session")
def make_session_case(_):
    return Session("random", seed=0), lambda session: (session.play(0), session.game.state())


@register_case("BattlePairsEnv", "RecordReplays")
def make_parallel_case(name):
    def play_game(env):
        steps = []
        while env.agents:
            steps.append(env.step(dict.fromkeys(env.agents, 0)))
        return steps, getattr(env, "replays", None)

    env = battle_pairs_v0.parallel_env()
    return reset_env(RecordReplays(env) if name == "RecordReplays" else env), play_game


@register_case("BattlePairsAECEnv")
def make_aec_case(_):
    return reset_env(battle_pairs_v0.env()), lambda env: (step_three_times(env, 0), env.last())


@register_case("BatchEnv", "RecordBatch")
def make_batch_case(name):
    env = RecordBatch(BatchEnv(2)) if name == "RecordBatch" else BatchEnv(2)
    return reset_env(env), lambda env: [env.step(env.sample_actions()) for _ in range(60)]


@register_case("Step", "Result")
def make_step_case(name):
    step = reset_env(BatchEnv(8, ranks="A", hand_size=1)).step(np.zeros((8, 2), int))
    return step.result if name == "Result" else step, to_builtin_values


@register_case("BattlePairsGymEnv")
def make_gym_case(_):
    return reset_env(gym_env("random")), lambda env: (step_three_times(env, 0), env.reset())


@register_case("BattlePairsVectorEnv")
def make_vector_case(_):
    envs = gymnasium.make_vec("BattlePairs-v0", 2, opponents="random")
    return reset_env(envs), lambda envs: [envs.step([0, 0]) for _ in range(60)]


@register_case(*AGENT_NAMES, "Agent", "RecurrentAgent", "SearchAgent", "Player")
def make_agent_case(name):
    if name == "SearchAgent":
        agent = SearchAgent(RULES, seed=0)
    elif name == "equilibrium":
        rules = Rules.of("mini")
        observation = Game(rules, seed=0).observation(0)
        return load_agent(name, rules, seed=0), lambda agent: Player(agent).decide(observation)
    elif name in AGENT_NAMES:
        agent = load_agent(name, RULES, seed=0)
    elif name == "Agent":
        import_or_skip("torch")
        agent = load_agent(import_or_skip("user_code").Highest, RULES, seed=0)
    else:
        import_or_skip("torch")
        training = import_or_skip("battle_pairs_training")
        config = training.Config(network="gru", games=16, width=8)
        agent = training.Learner(RULES, config).agent().seeded(0)
    if name != "Player":
        return agent, lambda agent: Player(agent).decide(get_observation())
    game, player = Game(seed=0), Player(agent)
    game.step([player.act(game.observation(0)), 0])
    observation = game.observation(0)  # of the second tick, so the result depends on the state
    return player, lambda player: player.decide(observation)


def generate_waits(prompts):
    return ["[wait]"] * len(prompts)


def score_by_length(prompts, candidates):
    return [[-len(reply) for reply in replies] for replies in candidates]


@register_case("TextAgent", "ScoredTextAgent", "Transcript", "TransformersScorer")
def make_text_case(name):
    if name == "TransformersScorer":  # transformers is not installed here
        return TransformersScorer("model", "tokenizer"), repr
    agent = TextAgent(RULES, generate_waits)
    if name == "ScoredTextAgent":
        agent = ScoredTextAgent(RULES, score_by_length, seed=0)
    agent.act(get_observation())
    if name == "Transcript":
        return agent.transcript, lambda transcript: list(transcript.records.values())
    return agent, lambda agent: (agent.act(get_observation()), list(agent.transcript.records))


@register_case("Weights")
def make_weights_case(_):
    layer = np.random.default_rng(0).random((40, 80)), np.zeros(40)
    return Weights(RULES, "mlp", [layer]), Weights.tensors


@register_case("TabularWeights")
def make_table_case(_):
    weights = load_agent("equilibrium", Rules.of("mini")).weights
    return weights, lambda table: table.probabilities[table.find_rows(weights.observations[::500])]


@register_case("Analysis")
def make_analysis_case(_):
    analysis = analyze_agent("greedy", ranks="9A", hand_size=3, reference="patient")
    return analysis, lambda analysis: analysis.to_html()


@register_case("GRU", "RankFeatures", "RankHead", "RankNetwork")
def make_network_case(name):
    hidden = import_or_skip("torch").ones(1, 64)
    cls = getattr(import_or_skip("battle_pairs_env.agents.networks"), name)
    inputs = {"GRU": (get_features(), hidden), "RankHead": (hidden, get_features())}.get(
        name, [get_features()]
    )
    module = cls(RULES, 64) if name == "RankHead" else cls(RULES)
    return module, lambda module: [part.tolist() for part in module(*inputs)]


@register_case("BattlePairsVecEnv")
def make_sb3_case(_):
    import_or_skip("stable_baselines3")
    envs = sb3_vec_env(2, opponents="random", seed=0)
    envs.reset()
    return envs, lambda envs: [envs.step(np.zeros(2, int)) for _ in range(60)]


def train_model(policy, callback=None):
    env = sb3_vec_env(1, opponents="random")
    model = import_or_skip("sb3_contrib").MaskablePPO(
        policy, env, n_steps=4, batch_size=4, n_epochs=1
    )
    return model.learn(4, callback)


@register_case("RankPolicy")
def make_rank_policy_case(_):
    import_or_skip("sb3_contrib")
    policy = train_model(import_or_skip("battle_pairs_env.envs.sb3_policy").RankPolicy).policy
    return policy, lambda policy: load_agent(policy, RULES).probabilities(get_observation())


@register_case("SnapshotOpponents")
def make_snapshots_case(_):
    import_or_skip("sb3_contrib")
    train_model(
        "MlpPolicy", callback := import_or_skip("battle_pairs_env.envs.sb3").SnapshotOpponents(4)
    )
    return callback, lambda callback: train_model("MlpPolicy", callback).env.pool.name


@register_case("BattlePairsGame", "BattlePairsState", "AgentPolicy", "PolicyBot", "Observer")
def make_openspiel_case(name):
    import_or_skip("pyspiel")
    module = importlib.import_module("battle_pairs_env.envs.openspiel")

    def make_dealt_state(game):
        state = game.new_initial_state()
        while state.is_chance_node():
            state.apply_action(state.legal_actions()[-1])
        return state

    def play_tick(state):
        state.apply_actions([0, 0])
        return state.history(), state.information_state_tensor(0), state.get_game().rules

    game = module.openspiel_game(variant="mini", goal="together")
    return {
        "BattlePairsGame": (game, lambda game: (str(game), play_tick(make_dealt_state(game)))),
        "BattlePairsState": (make_dealt_state(game), play_tick),
        "AgentPolicy": (
            module.AgentPolicy(game, "patient"),
            lambda policy: policy.action_probabilities(make_dealt_state(policy.game), 0),
        ),
        "PolicyBot": (
            module.PolicyBot(0, np.random.default_rng(0), module.AgentPolicy(game, "random")),
            lambda bot: [bot.step(make_dealt_state(game)) for _ in range(9)],
        ),
        "Observer": (
            game.make_py_observer(),
            lambda observer: (
                observer.set_from(make_dealt_state(game), 0),
                observer.tensor,
                observer.dict,
            ),
        ),
    }[name]


@register_case("Config", "Run", "LearnedExploitability", "Minibatch")
def make_training_case(name):
    import_or_skip("torch")
    result, agent = evaluate("random", "greedy", games=8), load_agent("champion", RULES, seed=0)
    if name == "Config":
        return import_or_skip("battle_pairs_training").Config(opponents=["patient"], width=8), repr
    if name == "Run":
        cls = import_or_skip("battle_pairs_training.run.results").Run
        run = cls(Path("run"), RULES, 1, 1.0, [], {"greedy": result}, agent)
        return run, lambda run: (run.results, run.agent.act(get_observation()))
    if name == "LearnedExploitability":
        cls = import_or_skip("battle_pairs_training.exploiter").LearnedExploitability
        return cls(1, {"from_scratch": result}, result), repr
    cls = import_or_skip("battle_pairs_training.hooks").Minibatch
    fields = dict.fromkeys(cls._fields, get_features())
    return cls(**fields)._replace(config=import_or_skip("battle_pairs_training").Config()), repr


@register_case("Learner")
def make_learner_case(_):
    import_or_skip("torch")
    training = import_or_skip("battle_pairs_training")
    learner = training.Learner(RULES, training.Config(games=16, width=8))
    learner.iterate(0)
    return learner, lambda learner: (
        learner.iterate(0.5),
        learner.agent().probabilities(get_observation()),
    )[1]


@pytest.mark.parametrize("name", CASES)
def test_copy_behaves_like_the_original(name):
    original, exercise = CASES[name]()
    copies = {method: copier(original) for method, copier in COPIERS.items()}
    # The copies go first, so one that shared state with the original would change its result.
    results = {method: to_builtin_values(exercise(clone)) for method, clone in copies.items()}
    assert results == dict.fromkeys(COPIERS, to_builtin_values(exercise(original)))


def test_every_public_class_has_a_case_and_every_function_can_be_pickled():
    import_or_skip("sb3_contrib"), import_or_skip("pyspiel"), import_or_skip("jax")
    pages = "".join(page.read_text() for page in Path(__file__).parents[1].glob("docs/api/*.md"))
    names = re.findall(r"^::: (\S+)$", pages, re.M)
    names += [
        f"{package}.{name}" for package in PACKAGES for name in import_or_skip(package).__all__
    ]
    public = [pkgutil.resolve_name(name) for name in names]
    for module in [member for member in public if isinstance(member, type(re))]:
        members = (item for name, item in vars(module).items() if not name.startswith("_"))
        public += [item for item in members if getattr(item, "__module__", "") == module.__name__]
    for member in public:
        if isinstance(member, type):
            assert member.__name__ in CASES
        if isinstance(member, type | type(import_or_skip)):
            assert COPIERS["pickle"](member) is member
