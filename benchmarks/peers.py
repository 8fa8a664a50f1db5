"""Other programs that the benchmarks compare with."""

import subprocess
import sys

from platformdirs import user_cache_path


def environment(*requirements):
    """The `bin` of a virtual environment with these packages, whose pins clash with ours. It is kept for next time."""
    folder = user_cache_path("opboard") / requirements[0].replace("==", "-")
    if not (folder / "complete").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True, capture_output=True)
        subprocess.run([folder / "bin" / "pip", "install", *requirements], check=True, capture_output=True)
        (folder / "complete").touch()
    return folder / "bin"
