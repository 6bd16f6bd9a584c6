#!/usr/bin/env bash
# Packs the tests, examples, benchmarks and the libraries that they need into one archive for a GPU host.
#
#   scripts/gpu-bundle.sh [--from BUILD_FOLDER] [ARCHIVE.tar.xz]
#
# Without --from it first builds in build/gpu-bundle, for the common architectures or those in $CUDAARCHS.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
limit=45000000

fail() {
    echo "gpu-bundle.sh: $*" >&2
    exit 1
}

build=
if [[ ${1-} == --from ]]; then
    build=${2-}
    [[ -n $build ]] || fail "--from needs a build folder"
    shift 2
fi
[[ $# -le 1 && ${1-} != -* ]] || fail "usage: scripts/gpu-bundle.sh [--from BUILD_FOLDER] [ARCHIVE.tar.xz]"
archive=${1-$root/out/fluxnn-gpu.tar.xz}

if [[ -z $build ]]; then
    build=$root/build/gpu-bundle
    cmake -S "$root" --preset release -B "$build" -DFLUXNN_CUDA=ON \
        ${CUDAARCHS:+"-DCMAKE_CUDA_ARCHITECTURES=$CUDAARCHS"}
    cmake --build "$build"
fi
[[ -x $build/tests/fluxnn_tests ]] || fail "$build has no tests/fluxnn_tests. Build it first."
grep -qa libcudnn "$build/tests/fluxnn_tests" "$build"/libfluxnn.* || fail "$build was built without CUDA"

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
bundle=$stage/fluxnn-gpu
mkdir -p "$bundle"/{lib,tests,examples,benchmarks}

# Copies a program, and its libraries but for glibc's, which must be the host's own.
add_program() {
    strip -o "$bundle/$2/$(basename "$1")" "$1"
    ldd "$1" | awk '$2 == "=>" { print $1, $3 }' | while read -r name path; do
        case $name in
            libc.so.* | libm.so.* | libmvec.so.* | libdl.so.* | librt.so.* | libpthread.so.* | *ld-linux*) ;;
            *) cp -L "$path" "$bundle/lib/$name" ;;
        esac
    done
}

add_program "$build/tests/fluxnn_tests" tests
for folder in examples benchmarks; do
    while IFS= read -r -d '' program; do
        add_program "$program" "$folder"
    done < <(find "$build/$folder" -name CMakeFiles -prune -o -type f -executable -print0)
done
cp -r "$root/tests/data" "$bundle/tests"
find "$root/benchmarks" -maxdepth 1 -name '*.py' -exec cp {} "$bundle/benchmarks" \;
cp "$root/LICENSE" "$bundle"
install -m 755 "$root/scripts/gpu-bundle-run.sh" "$bundle/run.sh"

# The programs share most of their code, which a large dictionary finds.
tar -C "$stage" -c fluxnn-gpu | xz --lzma2=preset=3,dict=128MiB > "$stage/archive"
size=$(wc -c < "$stage/archive")
((size < limit)) || fail "the archive has $size bytes, and the limit is $limit. Name fewer architectures in CUDAARCHS."
mkdir -p "$(dirname "$archive")"
mv "$stage/archive" "$archive"
echo "$archive: $size bytes. On the GPU host: tar xf $(basename "$archive") && fluxnn-gpu/run.sh"
