"""`battle-pairs watch`."""

from dataclasses import dataclass, field
from typing import Annotated

from tyro.conf import Positional

from battle_pairs_env._util.paths import check_output_path
from battle_pairs_env.cli.options import (
    AGENT_HELP,
    DEFAULT_AGENT_HELP,
    AgentRuleFlags,
    Overwrite,
    describe_flag,
    describe_output_flag,
    reject_flags_unless,
    resolve_output_path,
)
from battle_pairs_env.replay.recording import record_game
from battle_pairs_env.replay.replay import Replay

_AGENTS_HELP = f"one for each seat or one for all: {AGENT_HELP}; or one .json replay"


@dataclass(kw_only=True)
class Command:
    """
    examples:
      battle-pairs watch
      battle-pairs watch patient greedy --seed 7 --out game.gif
      battle-pairs watch runs/first random random --seat 0 --save-replay game.json
      battle-pairs watch game.json --out game.html
    """

    agents: Annotated[
        Positional[tuple[str, ...]], describe_flag(_AGENTS_HELP, "AGENT ...", DEFAULT_AGENT_HELP)
    ] = ()
    out: Annotated[str | None, describe_output_flag("game.html", ".html or .gif")] = None
    seat: Annotated[int | None, describe_flag("write only what this seat saw", "N", "all")] = None
    seed: Annotated[int | None, describe_flag("for the deal and the agents", "N", "random")] = None
    save_replay: Annotated[str | None, describe_flag("also write the game as .json", "FILE")] = None
    scale: Annotated[float | None, describe_flag("a GIF is 960 x 640 times this", "X", "1")] = None
    fps: Annotated[float | None, describe_flag("a GIF's ticks per second", "X", "1.25")] = None
    overwrite: Overwrite = False
    rules: AgentRuleFlags = field(default_factory=AgentRuleFlags)

    def run(self) -> None:
        from battle_pairs_env.replay.viewer import VIEWER_SUFFIXES

        overwrite, replay_file = self.overwrite, self.save_replay
        reject_flags_unless(self.out or replay_file, "--out or --save-replay", overwrite=overwrite)
        # Both paths are checked first, so that an error writes neither file.
        out = resolve_output_path(self.out, "game", VIEWER_SUFFIXES, overwrite)
        if replay_file is not None:
            check_output_path(replay_file, (".json",), overwrite)
        replay = self._load_or_record_replay()
        viewer = replay.viewer(self.seat)
        written = [viewer.save(out, scale=self.scale, fps=self.fps, overwrite=overwrite)]
        if replay_file is not None:
            written.append(replay.save(replay_file, overwrite=overwrite))
        print(f"Wrote {' and '.join(map(str, written))}: {len(replay.actions)} ticks.")

    def _load_or_record_replay(self) -> Replay:
        agents = self.agents
        if not any(agent.lower().endswith(".json") for agent in agents):
            rules = self.rules.resolve_for_agents(agents, user_seats=0)
            players = self.rules.load_agents(agents, rules)
            return record_game(players or None, seed=self.seed, rules=rules)
        if len(agents) > 1 or self.rules != AgentRuleFlags() or self.seed is not None:
            raise ValueError(
                "a replay determines the game: pass no other agent, rule flag or --seed"
            )
        return Replay.load(agents[0])
