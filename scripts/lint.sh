#!/usr/bin/env bash
# Checks all C++ with clang-format and clang-tidy, and all Python with ruff and mypy.
# The argument is a preset that has been built with CUDA: ci-cuda unless given.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
database=build/${1:-ci-cuda}
tools=build/lint/bin

install_packages python3-venv
[[ -x $tools/pip ]] || python3 -m venv build/lint
$tools/pip install --quiet --disable-pip-version-check -r scripts/lint-requirements.txt

git ls-files -z '*.cpp' '*.hpp' '*.cu' '*.cuh' | xargs -0 $tools/clang-format --dry-run --Werror
git ls-files -z '*.py' | xargs -0 $tools/ruff check --no-cache
git ls-files -z '*.py' | xargs -0 $tools/mypy --cache-dir build/lint/cache

# Files that are compiled together are checked together, and the rest one by one.
mapfile -t units < <(grep -oP '"file": "\K.*/units/(?!float64/).*\.cpp(?=")' "$database/compile_commands.json" | sort -u)
mapfile -t singles < <(git ls-files '*.cpp' | grep -vxFf <(cat "${units[@]/%/.txt}" | xargs -d '\n' realpath --relative-to=.))

# Boost.Test's macros use __COUNTER__, which Clang calls a C2y extension. clang-tidy comes without omp.h, so it gets g++'s.
printf '%s\0' "${units[@]}" "${singles[@]}" | xargs -0 -n 1 -P "$(nproc)" $tools/clang-tidy --quiet -p "$database" \
    --extra-arg=-Wno-{c2y-extensions,unknown-warning-option} --extra-arg=-idirafter"$(g++ -print-file-name=include)"
