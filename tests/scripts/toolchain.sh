#!/usr/bin/env bash
# Checks the scripts' choice between apt, Homebrew and conda, with functions in their place.
# shellcheck disable=SC2317
set -euo pipefail
command -v dpkg >/dev/null || exit 77 # it compares the versions
source "$(dirname "$0")/../../scripts/setup.sh"
unset FLUXNN_TOOLCHAIN

lists=$(mktemp -d)
trap 'rm -rf "$lists"' EXIT

# A new system, on which nothing is installed and apt knows nothing until it is updated.
dpkg-query() { return 1; }
as_root() { "${@:2}"; }
apt-get() { touch "$lists/updated"; }
install_packages() { echo "install"; }
use_conda() { echo "conda: $1"; }
apt-cache() {
    local package=${*: -1} offer version=9:99
    [[ -e $lists/updated ]] || return 0
    if [[ $1 == pkgnames ]]; then
        printf '%s\n' clang-tidy-15 clang-21 clang-14 clang-17 clang-20
        return
    fi
    for offer in $offers; do
        [[ ${offer%=*} != "$package" ]] || version=${offer#*=}
    done
    printf '%s:\n  Installed: (none)\n  Candidate: %s\n' "$package" "$version"
}

# expect PATTERN OFFERS COMMAND
expect() {
    local offers=$2 output
    rm -f "$lists/updated"
    output=$("$3" 2>&1) || true
    # shellcheck disable=SC2053
    [[ $output == $1 ]] || {
        echo "With '$2', $3 should give '$1', but gave '$output'"
        exit 1
    }
}

expect install "g++=4:12.2.0-3 cmake=3.25.1-1 libhwy-dev=1.0.3-3" install_dependencies
expect "conda: apt's g++ is too old*" "g++=4:11.2.0-1ubuntu1" install_dependencies
expect "conda: apt's cmake is too old*" "cmake=3.22.1-1ubuntu1" install_dependencies
expect "conda: apt has no libhwy-dev" "libhwy-dev=(none)" install_dependencies
FLUXNN_TOOLCHAIN=conda expect "conda: FLUXNN_TOOLCHAIN is conda" "" install_dependencies
FLUXNN_TOOLCHAIN=apt expect install "cmake=3.22.1-1ubuntu1" install_dependencies
FLUXNN_TOOLCHAIN=pip expect "*must be apt, brew or conda*" "" install_dependencies
expect 17 "clang=1:14.0-55" apt_clang_version
expect 20 "clang=1:20.0-63" apt_clang_version

# A Mac, first without Homebrew and then with it.
is_macos() { true; }
has_apt() { false; }
has_homebrew() { false; }
download_data() { :; }
expect "conda: There is no apt here" "" install_dependencies
expect "*fast_float*" "" conda_environment
if conda_environment | grep gxx; then
    exit 1
fi
has_homebrew() { true; }
brew() {
    case $1 in
        list) printf '%s\n' cmake ninja ;;
        install) echo "brew $*" ;;
    esac
}
expect "*brew install highway *fast_float*" "" install_dependencies
