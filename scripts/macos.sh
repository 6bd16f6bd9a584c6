# Sourced by setup.sh: what a Mac lacks, and installing from Homebrew. The compiler there is Apple's.
# shellcheck shell=bash

is_macos() { [[ $(uname) == Darwin ]]; }
has_homebrew() { command -v brew >/dev/null; }

# Its bash 3 takes an empty array for an unset variable.
((BASH_VERSINFO[0] >= 4)) || set +u
command -v nproc >/dev/null || nproc() { getconf _NPROCESSORS_ONLN; }
command -v sha256sum >/dev/null || sha256sum() { shasum -a 256; }

# Prints environment.yml as it suits this system.
conda_environment() {
    if is_macos; then
        sed -e 's/gxx=.*/fast_float/' -e '/xbyak/d' -e '/liblapack/d' environment.yml
    else
        cat environment.yml
    fi
}

# Installs the libraries that are missing, and with any argument those of the tests too.
use_homebrew() {
    local formula installed missing=
    if ! has_homebrew; then
        echo "There is no Homebrew here. Install it, or set FLUXNN_TOOLCHAIN=conda." >&2
        return 1
    fi
    installed=$(brew list --formula -1)
    for formula in cmake ninja highway nlohmann-json fast_float libzip libpng jpeg-turbo libexif libsndfile cli11 \
        ${1:+boost xtensor}; do
        grep -qx "$formula" <<<"$installed" || missing+=" $formula"
    done
    # shellcheck disable=SC2086
    [[ -z $missing ]] || brew install $missing
    CMAKE_PREFIX_PATH=$(brew --prefix)
    export CMAKE_PREFIX_PATH
    download_data
}
