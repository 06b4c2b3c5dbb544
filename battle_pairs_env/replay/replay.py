"""A recorded game."""

from __future__ import annotations  # else `inspect.signature` fails on the unimported `Viewer`

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from battle_pairs_env._util.arrays import Probabilities
from battle_pairs_env._util.checks import check_int
from battle_pairs_env._util.names import make_seat_names
from battle_pairs_env._util.paths import PathLike, check_output_path, write_output
from battle_pairs_env.game import Game
from battle_pairs_env.replay.file_format import encode_replay, read_replay
from battle_pairs_env.rules import RULES_VERSION, Rules

if TYPE_CHECKING:
    from battle_pairs_env.replay.viewer import Viewer


@dataclass(frozen=True)
class Replay:
    """A deterministic record of a game, finished or not. A notebook displays it in a viewer.

    Get one from `record_game`, `RecordReplays`, `RecordBatch`, `Replay.of` or `Replay.load`.
    """

    rules: Rules
    #: One string per seat: the hand, then the pile from the top down.
    deal: tuple[str, ...]
    #: [ticks, seats]: the actions as they were submitted, masked ones included.
    actions: tuple[tuple[int, ...], ...]
    #: The (tick, seat) of each foul that was caught. The first tick is 0.
    catches: tuple[tuple[int, int], ...]
    names: tuple[str, ...]
    #: [ticks, seats, actions]: the agents' policies, if recorded. Files do not hold them.
    probabilities: Probabilities | None = field(default=None, compare=False, repr=False)

    @classmethod
    def of(
        cls, start: Game, actions: Iterable[Sequence[int]], names: Sequence[str] | None = None
    ) -> Replay:
        """Build a replay from `start`, a game at tick 0, and each tick's `actions`."""
        if not isinstance(start, Game) or start.ticks:
            raise ValueError("start must be a Game at tick 0; copy it before the first step")
        game, names = start.copy(), make_seat_names(names, start.rules.num_players)
        recorded, catches = [], []
        for tick, tick_actions in enumerate(actions):
            _step_game(game, tick_actions, None)
            recorded.append(tuple(int(action) for action in tick_actions))
            if game.rules.fouls:
                seats = enumerate(game.view(0).seats)
                catches += [(tick, seat) for seat, state in seats if state.caught]
        return cls(start.rules, tuple(start.holdings), tuple(recorded), tuple(catches), names)

    def games(self) -> list[Game]:
        """Return the `Game` at tick 0 and after each tick. Each can be stepped further."""
        games, catches = [Game(self.rules, seed=0, deal=self.deal)], set(self.catches)
        seats = range(self.rules.num_players)
        for tick, actions in enumerate(self.actions):
            games.append(games[-1].copy())
            _step_game(games[-1], actions, [(tick, seat) in catches for seat in seats])
        return games

    def results(self) -> list[dict[str, Any]] | None:
        """Return each seat's final info, or None if the recording stops before the end."""
        final_game = self.games()[-1]
        return final_game.results() if final_game.done else None

    def viewer(self, seat: int | None = None) -> Viewer:
        """Return a viewer that contains only the view of `seat`. None includes every view."""
        from battle_pairs_env.replay.viewer import Viewer

        seat = None if seat is None else check_int("seat", seat, 0, self.rules.num_players - 1)
        return Viewer(self.games(), self.names, self.actions, self.probabilities, seat)

    def _repr_html_(self) -> str:
        return self.viewer()._repr_html_()

    def save(self, path: PathLike, *, overwrite: bool = False) -> Path:
        """Write a .json file and return its path."""
        target = check_output_path(path, (".json",), overwrite)
        content = {
            "rules": vars(self.rules),
            "names": self.names,
            "deal": self.deal,
            "actions": self.actions,
            "catches": self.catches,
            "result": self._summarise_result(),
        }
        return write_output(target, encode_replay(content))

    @classmethod
    def load(cls, path: PathLike) -> Replay:
        """Read a file that `save` wrote. Raise ValueError if it does not replay exactly."""
        try:
            return cls._from_content(read_replay(path))
        except ValueError as error:
            raise ValueError(f"cannot replay {path}: {error}") from None

    @classmethod
    def _from_content(cls, content: dict[str, Any]) -> Replay:
        try:
            rules = Rules.of(**content["rules"])
            replay = cls(
                rules,
                tuple(content["deal"]),
                tuple(tuple(actions) for actions in content["actions"]),
                tuple((tick, seat) for tick, seat in content["catches"]),
                make_seat_names(content["names"], rules.num_players),
            )
            result_matches = replay._summarise_result() == content["result"]
        except (KeyError, TypeError) as error:
            raise ValueError(f"a field is missing or has the wrong type ({error})") from None
        if not result_matches:
            raise ValueError(
                f"the result recorded under rules version {content['rules_version']} differs "
                f"from the result of its actions under version {RULES_VERSION}"
            )
        return replay

    def _summarise_result(self) -> dict[str, Any]:
        final_game = self.games()[-1]
        results = final_game.results() if final_game.done else []
        return {
            "ending": results[0]["ending"] if results else None,
            "points": [seat.points for seat in final_game.view(0).seats],
            "winners": [seat for seat, result in enumerate(results) if result["won"]],
        }

    def __repr__(self) -> str:
        return f"<replay of {len(self.actions)} ticks: {', '.join(self.names)}>"


def _step_game(game: Game, actions: Sequence[int], caught: list[bool] | None) -> None:
    if game.done:
        raise ValueError(f"actions is too long: the game ends after {game.ticks} ticks")
    game.step(actions, caught)
