#!/usr/bin/env bash
# Builds the packages of packaging/ from source. Each recipe's test then builds and runs a program that trains.
# The argument is conan or conda; without one, both are built. Further arguments go to `conan create` or `rattler-build build`.
# The first needs Debian, and the second micromamba, mamba or conda. Your own Conan and conda caches are left alone.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
source scripts/outside.sh

if command -v ccache >/dev/null; then
    # The folders differ from run to run, and conda's compiler is installed anew.
    CMAKE_CXX_COMPILER_LAUNCHER=$(command -v ccache)
    export CMAKE_CXX_COMPILER_LAUNCHER CCACHE_BASEDIR=$work CCACHE_COMPILERCHECK=content
fi

check_conan() {
    install_packages "${library_packages[@]}"
    use_python conan scripts/conan-requirements.txt
    local -x CONAN_HOME=$work/conan
    quietly "$venv/bin/conan" profile detect
    quietly "$venv/bin/conan" create packaging/conan --no-remote -s compiler.cppstd=20 \
        -c tools.cmake.cmaketoolchain:generator=Ninja -c tools.build:jobs="$CMAKE_BUILD_PARALLEL_LEVEL" \
        -c tools.cmake.cmake_layout:test_folder="$work/conan-test" "$@"
    echo "The Conan package builds, and passes its test."
}

check_conda() {
    local tool=rattler-build=0.63.0 conda prefix isolation=strict
    prefix=$(cached_folder rattler-build <<<"$tool")
    if [[ ! -e $prefix/complete ]]; then
        conda=$(command -v micromamba mamba conda | head -n 1) || true
        [[ -n $conda ]] || fail "the conda package needs micromamba, mamba or conda"
        rm -rf "$prefix"
        CONDA_PKGS_DIRS=$work/pkgs MAMBA_ROOT_PREFIX=$work/mamba HOME=$work \
            quietly "$conda" create -q -y -p "$prefix" --override-channels -c conda-forge "$tool"
        touch "$prefix/complete"
    fi
    # ccache's settings reach the build through the environment.
    [[ -z ${CMAKE_CXX_COMPILER_LAUNCHER:-} ]] || isolation=none
    RATTLER_CACHE_DIR=$prefix/downloads CPU_COUNT=$CMAKE_BUILD_PARALLEL_LEVEL \
        quietly "$prefix/bin/rattler-build" build -r packaging/conda -c conda-forge --output-dir "$work/conda" \
        --no-build-id --env-isolation "$isolation" "$@"
    echo "The conda package builds, and passes its test."
}

[[ ${1:-} =~ ^(conan|conda|)$ ]] || fail "the argument must be conan or conda, not '$1'"
for manager in ${1:-conan conda}; do
    "check_$manager" "${@:2}"
done
