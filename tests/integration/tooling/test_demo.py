"""The script behind `make demo`, with and without a terminal."""

import os
import pty
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psycopg
import pytest

from harness.seawall import ROOT

DEMO = [sys.executable, ROOT / "tests/demo.py"]
SCENE = re.compile(r"^(\w+) {2,}.+? {2,}(.+?) {2,}([\d,]+) +([\d,]+)$", re.MULTILINE)


@pytest.fixture
def temporary_directory(monkeypatch):
    """The demo's temporary directory. The `postgres` user must be able to enter it."""
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        monkeypatch.setenv("TMPDIR", directory)
        yield Path(directory)


def test_without_a_terminal_the_demo_shows_each_scene_and_ends(temporary_directory):
    result = subprocess.run(DEMO, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    assert result.returncode == 0, result.stderr
    scenes = SCENE.findall(result.stdout)
    answers = {title: answer for title, answer, _, _ in scenes}
    reached = {title: int(count.replace(",", "")) for title, _, _, count in scenes}
    assert answers == {
        "Miss": "Compass no. 42, 51.99",
        "Hit": "Compass no. 42, 51.99",
        "Absent": "no rows",
        "Stampede": "Lantern no. 7, 16.99",
        "Write": "Compass no. 42, 19.99",
    }
    assert reached.pop("Absent") < 200
    assert reached == {"Miss": 1, "Hit": 0, "Stampede": 1, "Write": 1}
    assert list(temporary_directory.iterdir()) == []


def test_at_a_terminal_the_demo_stays_up_until_ctrl_c(temporary_directory):
    screen, terminal = pty.openpty()
    with open(screen) as lines, subprocess.Popen(DEMO, stdin=terminal, stdout=terminal) as demo:
        os.close(terminal)
        try:
            url = next(line.split()[1] for line in lines if line.lstrip().startswith("psql "))
            with psycopg.connect(url) as connection:
                assert connection.execute("SELECT count(*) FROM categories").fetchone() == (4,)
        finally:
            demo.send_signal(signal.SIGINT)

    assert demo.returncode == 0
    assert list(temporary_directory.iterdir()) == []
    with pytest.raises(psycopg.OperationalError):
        psycopg.connect(url)
