"""Runs the programs in the build folder that FLUXNN_BUILD names."""

import os
import subprocess
from pathlib import Path


def run(program: str, *arguments: object, status: int = 0) -> str:
    """Returns all that the program printed."""
    command = [str(Path(os.environ["FLUXNN_BUILD"]) / program), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def interop(*arguments: object, status: int = 0) -> str:
    return run("tests/interop/fluxnn_interop", *arguments, status=status)
