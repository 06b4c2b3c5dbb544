"""Progress bars for long calls: Rich's in a terminal, and tqdm's in a notebook."""

import math
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from rich.console import Console
from rich.progress import Progress, TextColumn, TimeElapsedColumn
from tqdm import tqdm

from battle_pairs_env._util.notebook import CellOutput, get_running_cell

#: Called with the completed fraction of a task.
ProgressCallback = Callable[[float], None]
#: In a notebook, a call that ends sooner than this shows no bar.
_DELAY_SECONDS = 1.0
_REFRESH_SECONDS = 0.5


@dataclass
class Bar:
    """A handle that forwards progress to `on_update`. The default one displays nothing."""

    on_update: Callable[[float, str | None], object] = lambda fraction, description: None

    def update(self, fraction: float, description: str | None = None) -> None:
        self.on_update(fraction, description)

    def subdivide(self, start: float, end: float) -> ProgressCallback:
        """Return the callback of a subtask that fills the bar from `start` to `end`."""
        return lambda fraction: self.update(start + fraction * (end - start))


class _NotebookBar(tqdm):
    """Draws in one updatable output. A widget would need ipywidgets, and not survive saving."""

    monitor_interval = 0  # disables tqdm's background thread

    def __init__(self, description: str, console: Console | None) -> None:
        self.output, self.is_persistent = CellOutput(), console is not None and not console.quiet
        super().__init__(
            total=1,
            desc=description,
            bar_format="{l_bar}{bar:30}| {elapsed}<{remaining}",
            ascii=False,
            delay=_DELAY_SECONDS if console is None else math.inf if console.quiet else 0,
            mininterval=_REFRESH_SECONDS,
            miniters=0,
            gui=True,  # tqdm then writes nothing to stderr
        )
        if self.is_persistent:
            self.display()

    def display(self, *_: Any, **__: Any) -> None:
        self.output.show({"text/plain": str(self)}, raw=True)

    def set_progress(self, fraction: float, description: str | None) -> None:
        self.set_description_str(description or self.desc, refresh=False)
        self.update(min(fraction, 1) - self.n)


#: By cell, the handle for calls nested in an open bar. A suspended generator can keep its bar
#: open, which must not hide the bars of later cells.
_nested_bars: dict[int | None, Bar] = {}


@contextmanager
def show_progress_bar(description: str, console: Console | None = None) -> Iterator[Bar]:
    """In a notebook, show a bar from `_DELAY_SECONDS` after the block starts until it ends.

    With a `console`, the bar appears at once and persists, in a terminal too. A quiet console hides
    it, and every bar nested in it. In a notebook, only the outermost call shows a bar.
    """
    cell = get_running_cell()
    if cell in _nested_bars:
        yield _nested_bars[cell]
    elif cell is not None:
        with _NotebookBar(description, console) as bar:
            _nested_bars[cell] = Bar(lambda *_: bar.update(0))  # refreshes only the elapsed time
            try:
                yield Bar(bar.set_progress)
            finally:
                del _nested_bars[cell]
                bar.display() if bar.is_persistent else bar.output.clear()
    elif console is None or console.quiet:
        yield Bar()
    else:
        label = TextColumn("{task.description}", markup=False)
        columns = label, *Progress.get_default_columns()[1:], TimeElapsedColumn()
        with Progress(*columns, console=console, refresh_per_second=1 / _REFRESH_SECONDS) as bars:
            task = bars.add_task(description, total=1)
            yield Bar(lambda done, text: bars.update(task, completed=done, description=text))


def hide_progress_bars(hidden: bool) -> AbstractContextManager[object]:
    """If `hidden`, show no bar inside this block."""
    return show_progress_bar("", Console(quiet=True)) if hidden else nullcontext()


def track[Item](items: Collection[Item], description: str) -> Iterator[Item]:
    """Yield the items inside a `show_progress_bar`."""
    with show_progress_bar(description) as bar:
        for index, item in enumerate(items):
            bar.update(index / len(items))
            yield item
