#!/usr/bin/env bash
# Checks all C++ with clang-format and clang-tidy, and all Python with ruff and mypy.
# The argument is a preset that has been built with CUDA: ci-cuda unless given.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
database=build/${1:-ci-cuda}
use_python lint scripts/lint-requirements.txt
tools=$venv/bin

git ls-files -z '*.cpp' '*.hpp' '*.cu' '*.cuh' | xargs -0 "$tools/clang-format" --dry-run --Werror
git ls-files -z '*.py' | xargs -0 "$tools/ruff" check --no-cache
git ls-files -z '*.py' | xargs -0 "$tools/mypy" --cache-dir "$venv/mypy"

# Files that are compiled together are checked together, and the rest one by one.
mapfile -t units < <(grep -oP '"file": "\K.*/units/(?!float64/|general/.*\.cu").*\.(cpp|cu)(?=")' "$database/compile_commands.json" | sort -u)
mapfile -t singles < <(git ls-files '*.cpp' ':!*/windows/*' | grep -vxFf <(cat "${units[@]/%/.txt}" | xargs -d '\n' realpath --relative-to=.))

"$tools/python" scripts/tidy.py "$tools/clang-tidy" "$database" "$venv/passed" "${units[@]}" "${singles[@]}"
