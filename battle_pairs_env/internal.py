"""The utilities that `battle_pairs_training` may import. They are not public, and may change."""

# ruff: noqa: F401
from battle_pairs_env._util.arrays import DeviceArray, Indices
from battle_pairs_env._util.atomic_write import (
    PARTIAL_FILE_PATTERN,
    add_path_to_errors,
    write_atomically,
)
from battle_pairs_env._util.checks import check_bool, check_choice, check_int, validate_keys
from battle_pairs_env._util.console import PlainConsole
from battle_pairs_env._util.json_text import parse_json, parse_number
from battle_pairs_env._util.names import sanitize_name
from battle_pairs_env._util.notebook import CellOutput, get_running_cell
from battle_pairs_env._util.options import (
    check_options,
    choice_option,
    float_option,
    int_option,
    option,
    set_frozen_field,
)
from battle_pairs_env._util.progress import Bar, hide_progress_bars, show_progress_bar
from battle_pairs_env._util.threads import limit_threads
from battle_pairs_env._util.user_code import (
    get_code_name,
    is_code_reference,
    load_code,
    wrap_user_errors,
)
