#!/usr/bin/env bash
# What a release has to pass besides .ci/run. It needs Debian on x86-64, root or sudo, a full clone, and micromamba, mamba
# or conda. The arguments choose among the checks, which all run unless some are named.
set -euo pipefail
source "$(dirname "$0")/setup.sh"

declare -A commands=(
    [debian]="scripts/check-debian.sh"
    [conda]="scripts/test.sh ci-conda"
    [arm]="scripts/test.sh ci-arm"
    [platforms]="scripts/check-platforms.sh"
    [packages]="scripts/check-packages.sh"
    [install]="scripts/check-install.sh"
    [light]="scripts/check-light.sh"
    [compatibility]="scripts/check-compatibility.sh"
    [tsan]="scripts/test.sh tsan"
    [fuzz]="scripts/fuzz.sh 60"
    [no-unity]="scripts/test.sh ci-no-unity"
)
(($# > 0)) || set -- debian conda arm platforms packages install light compatibility tsan fuzz no-unity

install_packages ccache
for check in "$@"; do
    read -ra command <<<"${commands[$check]:?is not one of: ${!commands[*]}}"
    stage "$check" "${command[@]}"
done
