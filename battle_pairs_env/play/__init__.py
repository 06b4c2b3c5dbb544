"""Interactive play against agents, in the terminal or in a notebook."""

from typing import Any

from battle_pairs_env.agents.table import SeatAgents
from battle_pairs_env.play.session import Session

__all__ = ["Session", "play_widget"]


def play_widget(opponents: SeatAgents = None, **keywords: Any) -> Any:
    """Return a notebook widget with a button per legal action. It takes `Session`'s arguments.

    It needs ipywidgets, which comes with the [notebooks] extra.
    """
    from battle_pairs_env.play.widget import PlayWidget

    return PlayWidget(Session(opponents, **keywords))
