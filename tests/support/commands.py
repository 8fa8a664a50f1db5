import os
import subprocess
import sys
from pathlib import Path

import pytest

OPBOARD = str(Path(sys.executable).with_name("opboard"))
ROOT = Path(__file__).parents[2]


def opboard(*arguments, env=None, timeout=300, **options):
    """Run the real command, and hold it to never showing a traceback."""
    done = subprocess.run(
        [OPBOARD, *map(str, arguments)],
        capture_output=True,
        text=True,
        env={**os.environ, **(env or {})},
        timeout=timeout,
        **options,
    )
    assert "Traceback (most recent call last)" not in done.stderr, done.stderr
    return done


def lacking(what):
    """A machine may lack something; CI may not."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this machine has no {what}")
