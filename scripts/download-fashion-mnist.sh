#!/usr/bin/env bash
# Downloads Fashion-MNIST (31 MB) into a folder: ~/.cache/fluxnn/fashion-mnist, where fluxnn looks, unless given.
# FASHION_MNIST_URL names a mirror.
set -euo pipefail
folder=${1:-$HOME/.cache/fluxnn/fashion-mnist}
url=${FASHION_MNIST_URL:-https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion}
command -v sha256sum >/dev/null || sha256sum() { shasum -a 256; } # on macOS

# The sums are those of the unpacked files, since mirrors such as Debian compress them differently.
is_intact() { [[ -f $1 && $(gzip -dc <"$1" 2>/dev/null | sha256sum || true) == "$2 "* ]]; }

mkdir -p "$folder"
partial=$folder/.partial-$$
trap 'rm -f "$partial"' EXIT
while read -r sum name; do
    is_intact "$folder/$name" "$sum" && continue
    echo "Downloading $url/$name"
    if command -v curl >/dev/null; then
        curl --fail --silent --show-error --location --retry 2 --output "$partial" "$url/$name"
    else
        wget --no-verbose --tries=3 --output-document="$partial" "$url/$name"
    fi || {
        echo "Could not download it with curl or wget. Set FASHION_MNIST_URL to a mirror, or put the file in $folder" >&2
        exit 1
    }
    if ! is_intact "$partial" "$sum"; then
        echo "$url/$name has the wrong checksum, and was not kept." >&2
        exit 1
    fi
    mv "$partial" "$folder/$name"
done <<'SUMS'
c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888 train-images-idx3-ubyte.gz
bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9 train-labels-idx1-ubyte.gz
5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b t10k-images-idx3-ubyte.gz
0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34 t10k-labels-idx1-ubyte.gz
SUMS
