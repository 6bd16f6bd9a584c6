# Sourced by the other scripts: installs what is missing, and builds.
# shellcheck shell=bash

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

library_packages=(g++ cmake ninja-build libxtensor-dev libxtensor-blas-dev libopenblas-openmp-dev libhwy-dev zlib1g-dev
    nlohmann-json3-dev libstb-dev libcli11-dev dataset-fashion-mnist)
test_packages=(libboost-test-dev libopenmpi-dev openmpi-bin libonnx-dev libprotobuf-dev)
# What every `configure` passes to CMake.
toolchain_options=()

# Installs those of these Debian packages that are missing.
install_packages() {
    local package missing=() as_root=()
    if ! command -v apt-get >/dev/null; then
        echo "There is no apt here. If the build fails, install your system's equivalents of: $*"
        return
    fi
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0
    echo "Installing: ${missing[*]}"
    if ((EUID != 0)); then
        if ! command -v sudo >/dev/null; then
            echo "That needs root, and there is no sudo. As root, run: apt-get install ${missing[*]}" >&2
            return 1
        fi
        as_root=(sudo)
    fi
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Makes the environment of environment.yml in build/conda, unless it is there, and builds with it from here on.
use_conda() {
    local conda prefix=$PWD/build/conda
    if ! cmp -s environment.yml "$prefix/environment.yml"; then
        conda=$(command -v micromamba mamba conda | head -n 1) || true
        if [[ -z $conda ]]; then
            echo "There is no apt here, so the build needs micromamba, mamba or conda: install one of them." >&2
            return 1
        fi
        echo "Installing the compiler and libraries from conda-forge into build/conda"
        rm -rf "$prefix"
        CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$conda" env create -q -p "$prefix" -f environment.yml >/dev/null
        cp environment.yml "$prefix"
    fi
    export PATH=$prefix/bin:$PATH CXX=$prefix/bin/c++ CMAKE_PREFIX_PATH=$prefix
    # The system's MPI and ONNX do not go with conda's compiler.
    toolchain_options=(-DFLUXNN_MPI=OFF -DFLUXNN_ONNX=OFF)
}

# Provides the compiler, the libraries and Fashion-MNIST. The arguments are further Debian packages.
install_dependencies() {
    if command -v apt-get >/dev/null; then
        install_packages "${library_packages[@]}" "$@"
        return
    fi
    use_conda
    [[ -n ${FLUXNN_DATA:-} || -d /usr/share/datasets/fashion-mnist ]] || scripts/download-fashion-mnist.sh
}

# configure PRESET [CMAKE OPTIONS...]
configure() {
    if command -v ccache >/dev/null; then
        export CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_CUDA_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$PWD
    fi
    # CI's presets make their own choice. The others build CUDA only where there is a GPU, and for that card.
    local cuda=()
    if [[ $1 == release || $1 == debug ]]; then
        cuda=(-DFLUXNN_CUDA=OFF)
        if [[ $(nvidia-smi -L 2>/dev/null) == GPU* ]]; then
            cuda=(-DFLUXNN_CUDA=AUTO -DCMAKE_CUDA_ARCHITECTURES=native)
        fi
    fi
    cmake --preset "$1" "${cuda[@]}" "${toolchain_options[@]}" "${@:2}" --log-level=NOTICE >/dev/null
}

# build PRESET [TARGETS...]
build() {
    cmake --build --preset "$1" --parallel "$(nproc)" ${2:+--target "${@:2}"}
}
