"""Unsupported tools get a one-line error, and the test runners name each failed test."""

import os
import shutil
import subprocess
import sys

import pytest

from harness.seawall import ROOT


def write_script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def run_command(*command, **variables):
    environment = {"PATH": os.environ["PATH"], "HOME": "/nonexistent", **variables}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.fixture
def old_compiler(tmp_path):
    """The real preprocessor, with the version macros of GCC 15."""
    compiler = shutil.which(os.environ.get("CC", "cc").split()[-1])
    options = "-U__GNUC__ -D__GNUC__=15 -U__clang_major__"
    return write_script(tmp_path / "cc", f'exec {compiler} {options} "$@"')


def test_an_older_compiler_gets_a_one_line_error(tmp_path, old_compiler):
    result = run_command("make", "-s", "-C", ROOT, f"BUILD={tmp_path}", f"CC={old_compiler}")

    assert result.returncode != 0
    (line,) = result.stderr.splitlines()
    assert f"GCC 16 or later is required, and CC={old_compiler} is older" in line


@pytest.mark.parametrize("tool, requirement", [("gcc", "GCC 16"), ("node", "Node.js 26")])
def test_an_older_tool_without_micromamba_gets_a_one_line_error(
    tmp_path, old_compiler, tool, requirement
):
    write_script(tmp_path / "node", "echo v24.1.0")
    (tmp_path / "uname").symlink_to(shutil.which("uname"))

    result = run_command(ROOT / "tests/toolchain", tool, PATH=tmp_path, SEAWALL_TOOLCHAIN=tmp_path)

    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert line.startswith(f"{requirement} is required") and "micromamba" in line


def test_the_runner_names_failed_skipped_and_crashed_tests(tmp_path):
    runner = shutil.copy(ROOT / "tests/run.py", tmp_path)
    shutil.copy(ROOT / "tests/pytest.ini", tmp_path)
    (tmp_path / "area").mkdir()
    (tmp_path / "area/test_sample.py").write_text(
        "import pytest\n"
        "def test_passes(): pass\n"
        "def test_fails(): assert False\n"
        "def test_skips(): pytest.skip()\n"
    )
    output = "[ RUN      ] passes\n[       OK ] passes\n[ RUN      ] crashes"
    unit = write_script(tmp_path / "test_unit", f"echo '{output}'; exit 139")

    result = run_command(sys.executable, runner, f"--unit={unit}", "--numprocesses=0")

    assert result.returncode == 1
    assert result.stdout.splitlines()[-4:] == [
        "FAILED test_unit::crashes",
        "FAILED area/test_sample.py::test_fails",
        "FAILED area/test_sample.py::test_skips",
        "2 passed, 3 failed",
    ]


def test_ci_runs_every_stage_and_names_the_stage_of_each_failure(tmp_path):
    write_script(
        tmp_path / "make",
        """case "$*" in
        *lint*) exit 2 ;;
        *thread*) echo 'FAILED test_a.py::test_b[c d]'; echo '9 passed, 1 failed'; exit 2 ;;
        *) echo '10 passed, 0 failed' ;;
        esac""",
    )

    result = run_command(ROOT / ".ci/run", PATH=f"{tmp_path}:{os.environ['PATH']}")

    assert result.returncode == 1
    assert result.stdout.splitlines()[-3:] == [
        "FAILED [lint] make exited with status 2",
        "FAILED [tsan] test_a.py::test_b[c d]",
        "29 passed, 2 failed",
    ]
