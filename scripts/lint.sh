#!/usr/bin/env bash
# Checks all C++ with clang-format and clang-tidy, and all Python with ruff and mypy.
# The argument is a preset that has been built with CUDA: ci-cuda unless given.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
database=build/${1:-ci-cuda}

# From version 22, clang-tidy leaves system headers alone, which makes it several times faster.
install_packages clang-format-16 clang-tidy-22 libomp-16-dev python3-venv
git ls-files -z '*.cpp' '*.hpp' '*.cu' '*.cuh' | xargs -0 clang-format-16 --dry-run --Werror

[[ -x build/lint/bin/mypy ]] || { python3 -m venv build/lint && build/lint/bin/pip install -q 'ruff==0.14.*' 'mypy==1.18.*'; }
git ls-files -z '*.py' | xargs -0 build/lint/bin/ruff check --no-cache
git ls-files -z '*.py' | xargs -0 build/lint/bin/mypy --cache-dir build/lint/cache

# Boost.Test's macros use __COUNTER__, which Clang calls a C2y extension.
# Debian lets only one version of Clang's omp.h be installed, and the sanitizer builds need this one.
git ls-files -z '*.cpp' | xargs -0 -n 2 -P "$(nproc)" clang-tidy-22 --quiet -p "$database" \
    --extra-arg=-Wno-c2y-extensions --extra-arg=-idirafter/usr/lib/llvm-16/lib/clang/16/include
