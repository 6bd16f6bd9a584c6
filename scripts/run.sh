#!/usr/bin/env bash
# Installs what is missing, builds, and trains on Fashion-MNIST. Arguments go to the example: try --help.
set -euo pipefail
caller=$PWD
source "$(dirname "$0")/setup.sh"

install_dependencies
configure release -DFLUXNN_BUILD_TESTS=OFF
build release example_fashion_mnist
program=$PWD/build/release/examples/fashion_mnist
cd "$caller"
exec "$program" "$@"
