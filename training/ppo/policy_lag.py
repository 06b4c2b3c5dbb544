"""`policy_lag=1`: playing the next iteration's games on a second thread during the update."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import deepcopy

from ..model import Model
from .schedules import HEAD_START_ITERATIONS


class PolicyLag[Games]:
    """The games that were played ahead. `play(iteration, policy)` plays one iteration's."""

    def __init__(self, model: Model, play: Callable[[int, Model], Games]) -> None:
        self._model, self._play = model, play
        #: The weights that played the next iteration's games.
        self.behavior_policy = deepcopy(model)
        self._next_games: Games | None = None

    def pop_games(self, iteration: int) -> Games | None:
        """Return the iteration's games, if it has a lag. After a resume they are played again."""
        games, self._next_games = self._next_games, None
        if games is None and iteration > HEAD_START_ITERATIONS:
            return self._play(iteration, self.behavior_policy)
        return games

    @contextmanager
    def play_ahead(self, iteration: int) -> Iterator[None]:
        """Play the games of `iteration + 1` meanwhile, once the head start has ended."""
        if iteration < HEAD_START_ITERATIONS:
            yield
            return
        self.behavior_policy.load_state_dict(self._model.state_dict())
        with ThreadPoolExecutor(1) as executor:
            future = executor.submit(self._play, iteration + 1, self.behavior_policy)
            yield
        self._next_games = future.result()
