#!/usr/bin/env bash
# Installs the light build in a temporary folder, and weighs a user's program that loads a checkpoint and predicts.
# It needs Debian.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
install_packages g++ cmake ninja-build libhwy-dev nlohmann-json3-dev pkg-config
source scripts/outside.sh

configure ci-light
build ci-light
quietly cmake --install build/ci-light --prefix "$work/prefix"

build_with_pkg_config "$work/prefix"
quietly "$work/by-pkg-config"

cd "$work"
mv app/predict.cpp app/main.cpp
build_with_package "$work/prefix"
strip build/app
quietly build/app

program=$(stat -c %s build/app)
libraries=0
for file in $(ldd build/app | awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|pthread|gcc_s|stdc\+\+)\.so/ { print $3 }'); do
    echo "It loads $file"
    libraries=$((libraries + $(stat -L -c %s "$file")))
done
echo "The stripped program has $program bytes, and its libraries beyond the C and C++ runtimes have $libraries."
((program < 3500000)) || fail "the program is over 3.5 MB"
((libraries < 1000000)) || fail "the libraries are over 1 MB"
