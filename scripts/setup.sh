# Sourced by the other scripts: installs what is missing, and builds.
# FLUXNN_TOOLCHAIN is apt, brew or conda. Without it, apt is taken if it has every package in a version that will do,
# and on macOS Homebrew if it is there.
# shellcheck shell=bash

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
source scripts/apt.sh
source scripts/macos.sh

library_packages=(g++ cmake ninja-build libxtensor-dev libhwy-dev libxbyak-dev zlib1g-dev
    libzip-dev nlohmann-json3-dev libpng-dev libjpeg-dev libexif-dev libsndfile1-dev libxtensor-blas-dev libcli11-dev
    dataset-fashion-mnist)
test_packages=(libboost-test-dev libopenmpi-dev openmpi-bin libonnx-dev libprotobuf-dev)
# What every `configure` passes to CMake.
toolchain_options=()

# Environments outlive a checkout. Each is named by what it was made from, so a changed lock file makes a new one.
cache=${XDG_CACHE_HOME:-${HOME:-/tmp}/.cache}/fluxnn

# cached_folder NAME prints the folder for an environment whose recipe is on the standard input.
cached_folder() { echo "$cache/$1-$(sha256sum | cut -c 1-12)"; }

# use_python NAME LOCK_FILE sets `venv` to a Python environment that has the file's packages.
use_python() {
    install_packages python3-venv
    venv=$(cat "$2" <(python3 --version) | cached_folder "$1")
    if [[ ! -e $venv/complete ]]; then
        python3 -m venv --clear "$venv"
        "$venv/bin/pip" install --quiet --disable-pip-version-check -r "$2"
        touch "$venv/complete"
    fi
}

# stage NAME COMMAND... runs a command. When the script ends, it prints how long each stage took.
stage() {
    local start=$SECONDS
    trap 'printf "\n%s%5d s  in all\n" "${stage_times:-}" "$SECONDS"' EXIT
    echo "=== $1"
    "${@:2}"
    stage_times+=$(printf '%5d s  %s' $((SECONDS - start)) "$1")$'\n'
}

# Prints the path of micromamba, mamba or conda. The argument says why one is needed.
find_conda() {
    local conda
    conda=$(command -v micromamba mamba conda | head -n 1) || true
    if [[ -z $conda ]]; then
        echo "$1, so the build needs micromamba, mamba or conda. Install one of them, and run this again." >&2
        return 1
    fi
    echo "$conda"
}

download_data() {
    [[ -n ${FLUXNN_DATA:-} || -d /usr/share/datasets/fashion-mnist ]] || scripts/download-fashion-mnist.sh
}

# Makes the environment of environment.yml, unless it is there, and builds with it from here on. The argument says why.
use_conda() {
    local conda prefix cache=$cache
    ((EUID != 0)) || cache=/var/cache/fluxnn # MPI's tests run as an ordinary user, who cannot enter root's home
    prefix=$(conda_environment | cached_folder conda)
    if [[ ! -e $prefix/complete ]]; then
        conda=$(find_conda "$1") || return
        echo "$1, so the libraries come from conda-forge, into $prefix."
        rm -rf "$prefix"
        mkdir -p "$cache"
        conda_environment >"$prefix.yml"
        CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$conda" env create -q -p "$prefix" -f "$prefix.yml" >/dev/null
        touch "$prefix/complete"
    fi
    export PATH=$prefix/bin:$PATH CMAKE_PREFIX_PATH=$prefix
    is_macos || export CXX=$prefix/bin/g++
    download_data
}

# Provides the compiler, the libraries and Fashion-MNIST. The arguments are further Debian packages.
install_dependencies() {
    local obstacle= toolchain=${FLUXNN_TOOLCHAIN:-}
    if [[ -z $toolchain ]] && is_macos && has_homebrew; then
        toolchain=brew
    fi
    case $toolchain in
        apt) ;;
        conda) obstacle="FLUXNN_TOOLCHAIN is conda" ;;
        brew) use_homebrew "$@"; return ;;
        "") obstacle=$(apt_obstacle "${library_packages[@]}" "$@") ;;
        *)
            echo "FLUXNN_TOOLCHAIN must be apt, brew or conda, not '$FLUXNN_TOOLCHAIN'." >&2
            return 1
            ;;
    esac
    if [[ -n $obstacle ]]; then
        use_conda "$obstacle"
    else
        install_packages "${library_packages[@]}" "$@"
    fi
}

# Builds with Clang and its sanitizers from here on: the one that FLUXNN_CLANG names, or else one from apt.
use_clang() {
    local clang=${FLUXNN_CLANG:-clang++} version
    if [[ -z ${FLUXNN_CLANG:-} ]] && has_apt; then
        version=$(apt_clang_version)
        install_packages "clang-$version" "llvm-$version" "libclang-rt-$version-dev"
        clang=clang++-$version
    fi
    export CXX=$clang
    toolchain_options=(-DCMAKE_CXX_COMPILER="$clang")
}

# Provides Debian's cross compiler for aarch64, qemu, and the libraries that the light build and its tests need there.
install_arm_dependencies() {
    local packages=(libhwy-dev nlohmann-json3-dev libboost-test-dev libxtensor-dev) folder
    folder=$(cat /etc/debian_version <(echo "${packages[*]}") | cached_folder arm64)
    install_packages cmake ninja-build g++-aarch64-linux-gnu qemu-user
    unpack_foreign_packages arm64 "$folder" 'libhwy|nlohmann|libboost|libxtensor|xtl' "${packages[@]}"
    toolchain_options=(-DCMAKE_FIND_ROOT_PATH="$folder")
}

# configure PRESET [CMAKE OPTIONS...]
configure() {
    if command -v ccache >/dev/null; then
        export CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_CUDA_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$PWD
    fi
    # CI's presets make their own choice. The others build CUDA only where there is a GPU, and for that card.
    local options=() toolchain=${CXX:-}${CMAKE_PREFIX_PATH:-} record=build/$1.toolchain
    if [[ $1 == release || $1 == debug ]]; then
        options=(-DFLUXNN_CUDA=OFF)
        if [[ $(nvidia-smi -L 2>/dev/null) == GPU* ]]; then
            options=(-DFLUXNN_CUDA=AUTO -DCMAKE_CUDA_ARCHITECTURES=native)
        fi
    fi
    # CMake would keep the compiler and libraries that it found first.
    [[ $(cat "$record" 2>/dev/null) == "$toolchain" ]] || options+=(--fresh)
    cmake --preset "$1" "${options[@]}" "${toolchain_options[@]}" "${@:2}" --log-level=NOTICE >/dev/null
    echo "$toolchain" >"$record"
}

# build PRESET [TARGETS...]
build() {
    cmake --build --preset "$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" ${2:+--target "${@:2}"}
}
