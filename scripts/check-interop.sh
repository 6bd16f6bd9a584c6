#!/usr/bin/env bash
# Checks that Python's libraries read what fluxnn writes, and the reverse, and runs the examples that take users' files.
# Exported models go through the ONNX checker and ONNX Runtime, so the build needs fluxnn::onnx.
# Usage: scripts/check-interop.sh [BUILD_DIR [PYTEST_ARGUMENT...]], after building. It installs its Python packages in
# ~/.cache/fluxnn, and downloads timm/resnet18.a1_in1k (47 MB), Xenova/all-MiniLM-L6-v2 (113 MB) and a piper voice (64 MB).
# More checks run if you install torch, onnxscript, timm, transformers, tensorflow-cpu and tf2onnx there.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
build=$(realpath "${1:-$root/build/release}")
source "$root/scripts/setup.sh"

use_python interop tests/interop/requirements.txt
FLUXNN_BUILD=$build "$venv/bin/python" -m pytest -q -rs -p no:cacheprovider "$root/tests/interop" "${@:2}"

# The oldest ONNX Runtime that exports are held to. Its folder comes before the newest one on the path.
oldest=$venv/oldest-onnxruntime
[[ -d $oldest/onnxruntime ]] ||
    "$venv/bin/pip" install --quiet --no-compile --disable-pip-version-check --no-deps --target "$oldest" 'onnxruntime==1.24.*'
PYTHONPATH=$oldest FLUXNN_BUILD=$build "$venv/bin/python" -m pytest -q -rs -p no:cacheprovider \
    "$root/tests/interop/test_onnx.py" -k test_onnx_runtime
