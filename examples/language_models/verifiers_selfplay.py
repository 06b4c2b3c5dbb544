"""Self-play for verifiers: one model plays both seats, and each seat's reward is its outcome.

With an OpenAI-compatible server, and its key in OPENAI_API_KEY:

    python examples/language_models/verifiers_selfplay.py http://127.0.0.1:8000/v1 MODEL

verifiers imports a taskset by its id, which is this module's name.
"""

import asyncio
import itertools
import sys

import verifiers.v1 as vf
from openai import AsyncOpenAI
from verifiers.v1.dialects.chat import message_to_wire

from battle_pairs_env import battle_pairs_v0
from battle_pairs_env.text import format_prompt, format_rules, parse_action

__all__ = ["ChatHarness", "DealTaskset", "SelfPlayEnv"]


class DealConfig(vf.TasksetConfig):
    variant: str = "mini"


class DealData(vf.TaskData):
    seed: int


class DealTask(vf.Task[DealData, vf.State, vf.TaskConfig]):
    pass


class DealTaskset(vf.Taskset[DealTask, DealConfig]):
    INFINITE = True

    def load(self):
        rules_text = format_rules(battle_pairs_v0.parallel_env(variant=self.config.variant).rules)
        for seed in itertools.count():
            data = DealData(prompt=None, system_prompt=rules_text, seed=seed)
            yield DealTask(data, self.config.task)


class ChatHarness(vf.Harness[vf.HarnessConfig]):
    """One in-process model call per turn. The `null` harness installs and launches a program."""

    APPENDS_SYSTEM_PROMPT = SUPPORTS_RESUME = True
    EXECUTES_CODE = NEEDS_CONTAINER = False

    async def launch(self, ctx, trace, runtime, endpoint, secret, mcp_urls, data):
        messages = [{"role": "system", "content": data.system_prompt}]
        messages += map(message_to_wire, data.prompt)
        async with AsyncOpenAI(base_url=endpoint, api_key=secret) as client:
            await client.chat.completions.create(model=ctx.model, messages=messages)
        return vf.ProgramResult(exit_code=0, stdout="", stderr="")


class SelfPlayConfig(vf.EnvConfig):
    # The default runtime is a remote sandbox, which a game in text does not need.
    player_0: vf.AgentConfig = vf.AgentConfig(runtime=vf.SubprocessConfig())
    player_1: vf.AgentConfig = vf.AgentConfig(runtime=vf.SubprocessConfig())


async def request_action(interaction, observation, rules):
    mask = observation["action_mask"]
    if mask.sum() == 1:
        return mask.argmax()
    segment = await interaction.turn(format_prompt(observation, rules))
    if segment.terminated:
        raise RuntimeError("the rollout ended before the game did")
    action = parse_action(segment.last_reply, rules)
    return mask.argmin() if action is None else action  # a masked action is a broken rule


class SelfPlayEnv(vf.Env[SelfPlayConfig]):
    async def run(self, task, agents):
        env = battle_pairs_v0.parallel_env(variant=self.config.taskset.variant, reward="outcome")
        observations, _ = env.reset(seed=task.data.seed)
        async with (
            agents.player_0.interaction(task) as first,
            agents.player_1.interaction(task) as second,
        ):
            interactions = dict(zip(env.agents, (first, second), strict=True))
            while env.agents:
                actions = {
                    seat: await request_action(interaction, observations[seat], env.rules)
                    for seat, interaction in interactions.items()
                }
                observations, rewards, _, _, infos = env.step(actions)
        for seat, interaction in interactions.items():
            interaction.trace.record_reward("outcome", float(rewards[seat]))
            interaction.trace.record_metric("broken_rules", infos[seat]["broken_rules"])


async def play_episodes(base_url, model, episode_count=4):
    env = vf.load_environment(vf.resolve_env_config({"taskset": {"id": "verifiers_selfplay"}}))
    client = vf.EvalClientConfig(base_url=base_url, api_key_var="OPENAI_API_KEY")
    context, tasks = vf.ModelContext(model, client), itertools.islice(env.taskset, episode_count)
    async with env.serving():
        return await asyncio.gather(*(env.run_episode(task, context) for task in tasks))


if __name__ == "__main__":
    for episode in asyncio.run(play_episodes(*sys.argv[1:3])):
        print({trace.agent.name: trace.reward for trace in episode.traces}, *episode.errors)
