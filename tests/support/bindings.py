"""The Python package: the one that was built beside the command, or else an installed one."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

from support import SHEAF, TIMEOUT

FOLDER = str(Path(SHEAF).with_name("python"))
sys.path.insert(0, FOLDER)
sheaf = importlib.import_module("sheaf")


def run_script(text, **options):
    """Runs Python in a process of its own."""
    return subprocess.run([sys.executable, "-B", "-c", text], capture_output=True, text=True,
                          timeout=TIMEOUT, env={**os.environ, "PYTHONPATH": FOLDER}, **options)
