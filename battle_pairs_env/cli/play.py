"""`battle-pairs play`."""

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
    reject_flags_unless,
)
from battle_pairs_env.play.session import Session

_OPPONENTS_HELP = f"one for each other seat or one for all: {AGENT_HELP}"


@dataclass(kw_only=True)
class Command:
    """
    examples:
      battle-pairs play
      battle-pairs play greedy --variant mini
      battle-pairs play patient runs/first --save-replay mine.json
      battle-pairs play random --variant fouls --players 4
    """

    opponents: Annotated[
        Positional[tuple[str, ...]],
        describe_flag(_OPPONENTS_HELP, "OPPONENT ...", DEFAULT_AGENT_HELP),
    ] = ()
    adviser: Annotated[str | None, describe_flag("gives hints", "AGENT", DEFAULT_AGENT_HELP)] = None
    seed: Annotated[int | None, describe_flag("for the deal and the agents", "N", "random")] = None
    save_replay: Annotated[str | None, describe_flag("a .json, even if unfinished", "FILE")] = None
    overwrite: Overwrite = False
    rules: AgentRuleFlags = field(default_factory=AgentRuleFlags)

    def run(self) -> None:
        from battle_pairs_env.play.terminal import play_in_terminal

        reject_flags_unless(self.save_replay, "--save-replay", overwrite=self.overwrite)
        if self.save_replay is not None:
            check_output_path(self.save_replay, (".json",), self.overwrite)
        rules = self.rules.resolve_for_agents(self.opponents, user_seats=1)
        advisers = [] if self.adviser is None else [self.adviser]
        opponents = self.rules.load_agents([*self.opponents, *advisers], rules)
        adviser = opponents.pop() if advisers else None
        session = Session(opponents or None, adviser=adviser, seed=self.seed, rules=rules)
        try:
            play_in_terminal(session)
        finally:
            if self.save_replay is not None:
                print(f"Wrote {session.replay().save(self.save_replay, overwrite=self.overwrite)}.")
