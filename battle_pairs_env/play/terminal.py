"""The terminal front end. All output is wrapped in `Text`, so names are never parsed as markup."""

from itertools import groupby

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from battle_pairs_env.actions import DOUBLE_UP
from battle_pairs_env.play.move_parsing import normalise_move_text
from battle_pairs_env.play.session import Session
from battle_pairs_env.render.table_view import TableView, format_action, format_cards

_GOAL_HELP = {
    "win": "Be the first to empty your hand and pile. If nobody can play, most points wins.",
    "together": "All win if any seat empties its hand and pile. If nobody can play, all lose.",
}
_HELP = """\
{goal}
Lay a pair, a triplet, or a single that matches {owner} pair or triplet.
Type 99, k k k, 10 10 or pair of aces; Enter to wait; or hint, help or quit."""
_FOULS_HELP = """\
Fouls are caught {probability:.0%} of the time: pick up (in the countdown; then lay early),
draw (an extra card), eye 1 (the hand one place on), 99 kk (two pairs at once)."""


def play_in_terminal(session: Session) -> None:
    """Prompt for moves until the game ends, the user quits or stdin reaches EOF."""
    console, rules = Console(), session.rules
    owner = "any" if rules.lay_off_on_own else "another seat's"
    instructions = _HELP.format(goal=_GOAL_HELP[rules.goal], owner=owner)
    if rules.fouls:
        instructions += "\n" + _FOULS_HELP.format(probability=rules.catch_probability)
    console.print(Text(instructions, "dim"))
    while True:
        console.print(Text("\n".join(["", *session.news])), _build_table(session.table), sep="\n")
        if session.game.done:
            result, *points = session.summary()
            console.print(Text(result, "bold"), *map(Text, points), sep="\n\n")
            return
        console.print(_format_prompt(session))
        if not _prompt_for_move(session, console, instructions):
            console.print(Text("Game left unfinished."))
            return


def _prompt_for_move(session: Session, console: Console, instructions: str) -> bool:
    """Prompt until a legal move is played. Return False if the user quits."""
    while True:
        try:
            text = input("Your move: ")
        except (EOFError, KeyboardInterrupt) as error:
            console.print()
            if isinstance(error, KeyboardInterrupt):
                raise
            return False
        match normalise_move_text(text):
            case "quit" | "exit":
                return False
            case "hint" | "h":
                console.print(Text(session.hint(), "cyan"))
            case "help" | "?":
                console.print(Text(instructions, "dim"), _format_prompt(session), sep="\n")
            case _:
                try:
                    session.play(text)
                    return True
                except ValueError as error:
                    console.print(Text(str(error), "yellow"))


def _group_by_rank(cards: str) -> str:
    """Group cards as "9-9  K". A set holds no space, so a line never breaks inside one."""
    return "  ".join(format_cards("".join(run)).replace(" ", "-") for _, run in groupby(cards))


def _build_table(table: TableView) -> Table:
    count_columns = (Column(title, justify="right") for title in ("hand", "pile", "points"))
    name_column = Column("seat", max_width=20, no_wrap=True)
    grid = Table(name_column, *count_columns, "sets", "singles", box=box.ROUNDED)
    for view in table.seats:
        state = view.state
        counts = map(str, (state.hand_count, state.pile_count, state.points))
        cells = (*counts, _group_by_rank("".join(state.sets)), _group_by_rank(state.singles))
        grid.add_row(Text(f"{view.seat} {view.name}"), *map(Text, cells))
    return grid


def _format_prompt(session: Session) -> Text:
    user_seat, *opponents = session.table.seats
    lines = [Text(session.table.status.capitalize() + ".")] if session.table.status else []
    lines += [
        Text(f"You see seat {view.seat}'s hand: {_group_by_rank(view.state.hand)}", "magenta")
        for view in opponents
        if view.state.hand
    ]
    hand = "face down" if user_seat.state.hand is None else _group_by_rank(user_seat.state.hand)
    lines.append(Text.assemble("Your hand: ", (hand, "bold green")))
    moves = session.moves()
    ordinary = [format_action(move) for move in moves if not session.is_foul(move)]
    fouls = [format_action(m) for m in moves if session.is_foul(m) and m < DOUBLE_UP]
    fouls += ["two pairs at once"] * (moves[-1] >= DOUBLE_UP)
    lines.append(Text(f"You may: {', '.join(ordinary)}"))
    if fouls:
        lines.append(Text(f"Or cheat: {', '.join(fouls)}", "dim"))
    return Text("\n").join(lines)
