"""Which Python the Makefile selects. A shell script fakes each version."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FAKE_PYTHON = """#!/bin/sh
if [ "$1" = -c ]; then echo VERSION; exit; fi
for directory; do :; done
rm -rf "$directory"; mkdir -p "$directory/bin"; cp "$0" "$directory/bin/python"
touch "$directory/pyvenv.cfg"
for tool in pip uv battle-pairs pytest; do
  printf '#!/bin/sh\\necho %s on VERSION\\n' $tool > "$directory/bin/$tool"
done
chmod +x "$directory"/bin/*
"""


@pytest.fixture
def make(tmp_path):
    shutil.copytree(ROOT / "requirements", tmp_path / "requirements")
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    for name, version in [("python3", "3.9"), ("python3.14", "3.14"), ("python3.15", "3.15")]:
        (tmp_path / name).write_text(FAKE_PYTHON.replace("VERSION", version))
        (tmp_path / name).chmod(0o755)

    def run_make(*arguments):
        environment = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
        command = ["make", "--silent", *arguments]
        process = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        return process.stdout + process.stderr

    return run_make


def uninstall_python(directory, *versions):
    for version in versions:
        (directory / f"python{version}").write_text("#!/bin/sh\nexit 127\n")


def test_an_old_python_is_rejected_and_a_retry_works(make, tmp_path):
    (tmp_path / "python3.15").rename(tmp_path / "elsewhere")
    (tmp_path / "python3.15").touch(0o755)
    uninstall_python(tmp_path, "3.14", "3.15")
    assert "needs Python 3.14 or 3.15, but python3 is 3.9" in make("train")
    assert not (tmp_path / ".venv").exists()
    assert "python4 is not installed" in make("train", "PYTHON=python4")
    assert "battle-pairs on 3.15" in make("train", "PYTHON=elsewhere")
    assert make("train") == "battle-pairs on 3.15\n"


def test_python_3_15_alone_trains_and_tests(make, tmp_path):
    uninstall_python(tmp_path, "3.14")
    assert "battle-pairs on 3.15" in make("train")
    assert "pytest on 3.15" in make("test")
    assert "needs Python 3.14, but" in make("test-oldest")


def test_an_environment_of_another_python_is_recreated(make):
    assert "battle-pairs on 3.15" in make("train", "PYTHON=python3.15")
    assert "pytest on 3.15" in make("test")
    assert "pytest on 3.14" in make("test", "PYTHON=python3.14")
