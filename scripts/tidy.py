"""Runs clang-tidy on each file that it has not yet passed as it stands, with its headers, flags and checks.

Usage: tidy.py CLANG_TIDY BUILD_DIR CACHE_DIR FILE...
"""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Boost.Test's macros use __COUNTER__, which Clang calls a C2y extension.
FLAGS = ["--quiet", "--extra-arg=-Wno-c2y-extensions", "--extra-arg=-Wno-unknown-warning-option"]


def output_of(*command: str, folder: str = ".") -> str:
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout


def tracked(*patterns: str) -> list[Path]:
    return [Path(name) for name in output_of("git", "ls-files", *patterns).splitlines()]


def inputs_of(file: Path, entry: dict[str, str] | None) -> list[Path]:
    """The project's files that a source includes. For one that the build does not compile, that may be any header."""
    if entry is None:
        return [file, *tracked("*.hpp")]
    command = shlex.split(entry["command"])
    rule = output_of(*command[: min(command.index("-o"), command.index("-c"))], "-MM", str(file), folder=entry["directory"])
    return [Path(entry["directory"], name) for name in shlex.split(rule.replace("\\\n", "").partition(":")[2])]


def compiler_flags(build: str, entry: dict[str, str] | None) -> list[str]:
    """Clang does not take nvcc's flags, so a CUDA file gets only its definitions and include folders."""
    if entry is None or not entry["file"].endswith(".cu"):
        return ["-p", build]
    nvcc, *words = shlex.split(entry["command"].replace("-isystem=", "-isystem").replace("-isystem ", "-isystem"))
    toolkit = Path(nvcc).resolve().parents[1]
    language = ["-xcuda", "--cuda-host-only", f"--cuda-path={toolkit}", f"-isystem{toolkit}/include/cccl", "-std=c++20"]
    return ["--", *language, *(word for word in words if word.startswith(("-I", "-D", "-isystem")))]


def main(tidy: str, build: str, cache: str, *files: str) -> int:
    entries = json.loads(Path(build, "compile_commands.json").read_text())
    database = {Path(entry["file"]): entry for entry in entries}
    settings = tracked(".clang-tidy", "*/.clang-tidy", "scripts/tidy.py")
    Path(cache).mkdir(parents=True, exist_ok=True)

    def passes(name: str) -> bool:
        file = Path(name).resolve()
        entry = database.get(file)
        digest = hashlib.sha256((entry["command"] if entry else name).replace(os.getcwd(), "").encode())
        for path in settings + inputs_of(file, entry):
            digest.update(path.read_bytes())
        stamp = Path(cache, digest.hexdigest())
        command = [tidy, *FLAGS, name, *compiler_flags(build, entry)]
        if not stamp.exists() and subprocess.run(command, check=False).returncode == 0:
            stamp.touch()
        return stamp.exists()

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(passes, files))) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
