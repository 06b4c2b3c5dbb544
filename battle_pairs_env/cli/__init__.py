"""The `battle-pairs` command.

Each subcommand is a module here with a dataclass `Command`: its docstring ends the help, its fields
are the options, and its `run` method executes it and imports any slow-loading library.
"""

import argparse
import importlib
import inspect
import io
import os
import sys
import traceback
from collections.abc import Sequence
from typing import Any

from battle_pairs_env import __version__
from battle_pairs_env._util.names import replace_unprintable
from battle_pairs_env._util.user_code import UserCodeError

COMMANDS = {
    "train": "Train an agent by self-play PPO, and save it with its results.",
    "plot": "Draw the learning curves of runs, with 95% intervals over seeds.",
    "evaluate": "Measure an agent against opponents on duplicate deals, with 95% intervals.",
    "tournament": "Play every agent against every other: ratings and a cross-play matrix.",
    "exploit": "Measure an agent's exploitability, exactly or by training a best response.",
    "solve": "Compute an equilibrium of a small deck, and save it as a weights file.",
    "analyze": "Write an HTML report of where an agent loses value, on a small deck.",
    "suite": "Run the benchmark suite on your training function, or on a baseline.",
    "compare": "Compare results of the suite, as a table and a figure.",
    "play": "Play against agents in the terminal.",
    "watch": "Render a game between agents, or a replay, as an HTML viewer or a GIF.",
    "bench": "Measure speed and memory, beside other libraries' environments in the same run.",
}


def parse_command(argv: Sequence[str]) -> Any:
    """Return the `Command` for `argv`. Help and usage errors raise SystemExit."""
    # argparse selects the subcommand, so that only that one's module is imported.
    parser = argparse.ArgumentParser(
        prog="battle-pairs",
        description="Train, measure, watch and play agents for the card game Battle Pairs.",
        epilog="battle-pairs COMMAND --help lists a command's options, with examples.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subparsers.add_parser(name, help=summary.replace("%", "%%"))
    name = parser.parse_args(argv[:1]).command

    import tyro

    command = importlib.import_module(f".{name}", __name__).Command
    return tyro.cli(
        command,
        args=argv[1:],
        prog=f"battle-pairs {name}",
        description=f"{COMMANDS[name]}\n\n{inspect.getdoc(command)}",
        config=(tyro.conf.OmitArgPrefixes, tyro.conf.DisallowNone),
    )


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. An invalid value prints a one-line error."""
    try:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a name may not fit the stream's encoding
            sys.stdout.reconfigure(errors="backslashreplace")
        _run_command(parse_command(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except SystemExit as request:  # after help or a usage error
        return request.code  # type: ignore[return-value]
    except BrokenPipeError:
        return 141
    except UserCodeError as error:
        if error.__cause__:
            traceback.print_exception(error.__cause__)
        return _report_error(str(error))
    except (ValueError, OSError) as error:
        return _report_error(str(error))
    except MemoryError as error:
        return _report_error(f"out of memory: {error}" if str(error) else "out of memory")
    except ModuleNotFoundError as error:
        return _report_error(f"{error}; training needs the [train] extra, and bench needs [bench]")
    except ImportError as error:  # a library is installed, but its binary does not load
        return _report_error(f"cannot load a library: {error}")
    except KeyboardInterrupt as interrupt:
        if advice := replace_unprintable(str(interrupt)):
            print(advice, file=sys.stderr)
        return 130
    finally:
        _discard_unwritable_output()
    return 0


def _run_command(command: Any) -> None:
    """Run `command`. A message that it raises names flags, and not Python's keywords."""
    from battle_pairs_env.cli.messages import replace_keywords

    try:
        command.run()
    except (ValueError, MemoryError, KeyboardInterrupt) as error:
        error.args = (replace_keywords(str(error), command),)
        raise


def _discard_unwritable_output() -> None:
    """Otherwise Python would flush stdout again at exit, and print a traceback."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _report_error(message: str) -> int:
    print(f"battle-pairs: error: {replace_unprintable(message)}", file=sys.stderr)
    return 2
