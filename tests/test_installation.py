"""The wheel, used outside the checkout."""

import importlib
import inspect
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCES = [*ROOT.glob("battle_pairs_env/**/*.py"), *ROOT.glob("training/**/*.py")]
TYPE_CHECKING_SOURCES = sorted(
    path for path in SOURCES if "TYPE_CHECKING" in path.read_text("utf-8")
)


def test_the_wheel_holds_every_file_and_its_command_works_elsewhere(tmp_path):
    pytest.importorskip("build", reason="needs the [dev] extra")
    source, site = tmp_path / "source", tmp_path / "site"
    for directory in ("battle_pairs_env", "training"):
        shutil.copytree(
            ROOT / directory, source / directory, ignore=shutil.ignore_patterns("__pycache__")
        )
    expected = {
        path.relative_to(source).as_posix().replace("training/", "battle_pairs_training/")
        for path in source.rglob("*.*")
    }
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path]
    subprocess.run(build, cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info" not in name} == expected
        wheel.extractall(site)

    script = (
        "import battle_pairs_env.cli as cli, battle_pairs_training as training\n"
        "print(cli.__file__, training.__file__); cli.main(['train', '--help'])"
    )
    environment = os.environ | {"PYTHONPATH": str(site)}
    output = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True
    )
    assert output.count(str(site)) == 2
    assert "--seconds" in output


@pytest.mark.parametrize("path", TYPE_CHECKING_SOURCES, ids=lambda path: path.stem)
def test_type_checking_imports_leave_signatures_readable(path):
    name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    module = importlib.import_module(re.sub("^training", "battle_pairs_training", name))
    classes = [member for member in vars(module).values() if inspect.isclass(member)]
    members = [member for owner in (module, *classes) for member in vars(owner).values()]
    functions = [member for member in members if inspect.isfunction(member)]
    assert all(
        inspect.signature(function)
        for function in functions
        if function.__module__ == module.__name__
    )
