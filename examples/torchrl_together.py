"""MAPPO and QMIX in TorchRL, on the cooperative variant. Both learn with the help of `state()`.

Only the critic and the mixer see the state, so each seat still plays from its own observation.
Run `python examples/torchrl_together.py`.
"""

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule, TensorDictSequential
from torchrl.data import Categorical, LazyTensorStorage, ReplayBuffer
from torchrl.modules import (
    MLP,
    EGreedyModule,
    MaskedCategorical,
    ProbabilisticActor,
    QMixer,
    QValueModule,
)
from torchrl.objectives import SoftUpdate, ValueEstimators
from torchrl.objectives.multiagent import MAPPOLoss, QMixerLoss

from battle_pairs_env import BatchEnv, Rules, battle_pairs_v0
from battle_pairs_env.evaluation import evaluate

RULES = Rules.of("together", ranks="9TJQKA", hand_size=5)  # a small deck, to learn in seconds
STATE_SIZE = battle_pairs_v0.parallel_env(rules=RULES).state_space.shape[0]
NUM_GAMES, TICKS_PER_ITERATION = 256, 16
MAPPO_GAMMA, QMIX_GAMMA = 1.0, 0.99
OBSERVATION, MASK = ("agents", "observation"), ("agents", "action_mask")
ACTION, SCORES = ("agents", "action"), ("agents", "action_value")


def make_tensordict(games, step):
    """Return a tick in the layout that TorchRL's multi-agent losses expect."""
    seats = {"observation": games.features(step.observation), "action_mask": step.action_mask == 1}
    return TensorDict(
        agents=TensorDict(seats, batch_size=step.reward.shape),
        state=games.features(games.state()),
        batch_size=games.num_games,
    )


@torch.no_grad()
def collect_rollouts(policy, iterations, seed, gamma):
    """Yield the ticks of each iteration, [games, ticks]. Finished games are dealt again."""
    games = BatchEnv(NUM_GAMES, rules=RULES, shaping_gamma=gamma, illegal_action="raise", seed=seed)
    current = make_tensordict(games, games.reset())
    for _ in range(iterations):
        ticks = []
        for _ in range(TICKS_PER_ITERATION):
            tick = policy(current.copy())
            step = games.step(tick[ACTION].numpy())
            current, done = make_tensordict(games, step), step.done[:, None]
            # All seats get the same reward, so the first seat's is the team's.
            transition = {"reward": step.reward[:, :1], "done": done, "terminated": done}
            ticks.append(tick.set("next", current.copy().update(transition)))
        yield torch.stack(ticks, 1).refine_names(None, "time")


def make_greedy_agent(network):
    """Return a function that plays the legal action with the highest score."""

    @torch.no_grad()
    def policy(observation):
        scores = network(torch.as_tensor(observation["observation"]))
        masked = torch.as_tensor(observation["action_mask"] == 0)
        return int(scores.masked_fill(masked, -torch.inf).argmax())

    return policy


def train_mappo(iterations=40, seed=0):
    """One actor plays every seat, and a critic values the state."""
    torch.manual_seed(seed)
    network = MLP(RULES.num_features, RULES.num_actions, num_cells=[64])
    actor = ProbabilisticActor(
        TensorDictModule(network, [OBSERVATION], [SCORES]),
        in_keys={"logits": SCORES, "mask": MASK},
        out_keys=[ACTION],
        distribution_class=MaskedCategorical,
        default_interaction_type="random",
        return_log_prob=True,
    )
    values = torch.nn.Sequential(
        MLP(STATE_SIZE, RULES.num_players, num_cells=[64]),
        torch.nn.Unflatten(-1, (RULES.num_players, 1)),
    )
    loss = MAPPOLoss(actor, TensorDictModule(values, ["state"], [("agents", "state_value")]))
    loss.set_keys(action=ACTION, value=("agents", "state_value"))
    loss.make_value_estimator(ValueEstimators.MAGAE, gamma=MAPPO_GAMMA, lmbda=0.9)
    optimizer = torch.optim.Adam(loss.parameters(), 3e-3)

    for ticks in collect_rollouts(actor, iterations, seed, MAPPO_GAMMA):
        with torch.no_grad():
            loss.value_estimator(ticks)
        for _ in range(4):
            losses = loss(ticks)
            optimizer.zero_grad()
            (losses["loss_objective"] + losses["loss_critic"] + losses["loss_entropy"]).backward()
            optimizer.step()
    return make_greedy_agent(network)


def train_qmix(iterations=40, seed=0):
    """One Q-network plays every seat, and a mixer combines the seats' values, given the state."""
    torch.manual_seed(seed)
    network = MLP(RULES.num_features, RULES.num_actions, num_cells=[64])
    chosen = ("agents", "chosen_action_value")
    greedy = TensorDictSequential(
        TensorDictModule(network, [OBSERVATION], [SCORES]),
        QValueModule("categorical", SCORES, MASK, out_keys=[ACTION, SCORES, chosen]),
    )
    actions = Categorical(RULES.num_actions, (NUM_GAMES, RULES.num_players))
    explore = EGreedyModule(actions, 0.1, 0.1, action_key=ACTION, action_mask_key=MASK)
    mixer = QMixer((STATE_SIZE,), 32, RULES.num_players, device="cpu")
    mixer = TensorDictModule(mixer, [chosen, "state"], ["chosen_action_value"])
    loss = QMixerLoss(greedy, mixer, action_space="categorical")
    loss.make_value_estimator(ValueEstimators.TD0, gamma=QMIX_GAMMA)
    targets, optimizer = SoftUpdate(loss, tau=0.05), torch.optim.Adam(loss.parameters(), 3e-3)
    buffer = ReplayBuffer(storage=LazyTensorStorage(50_000), batch_size=512)

    for ticks in collect_rollouts(
        TensorDictSequential(greedy, explore), iterations, seed, QMIX_GAMMA
    ):
        buffer.extend(ticks.flatten())
        for _ in range(20):
            optimizer.zero_grad()
            loss(buffer.sample())["loss"].backward()
            optimizer.step()
            targets.step()
    return make_greedy_agent(network)


if __name__ == "__main__":
    torch.set_num_threads(1)
    for name, agent in {"random": "random", "MAPPO": train_mappo(), "QMIX": train_qmix()}.items():
        print(f"{name} wins {evaluate(agent, agent, RULES, games=6000).share:.1%}")
