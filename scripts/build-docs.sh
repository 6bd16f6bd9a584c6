#!/usr/bin/env bash
# Builds the manual and the reference of the public headers as one site, in build/site. It fails on a broken link, and
# on a public name without a comment.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
install_packages doxygen
use_python site scripts/site/requirements.txt

rm -rf build/doxygen
mkdir -p build/doxygen
includes=(*/include */*/include)
FLUXNN_INCLUDES=${includes[*]} FLUXNN_HEADERS=${includes[*]/%//fluxnn} doxygen scripts/site/Doxyfile
NO_MKDOCS_2_WARNING=1 "$venv/bin/mkdocs" build --config-file scripts/site/mkdocs.yml
echo "Open build/site/index.html"
