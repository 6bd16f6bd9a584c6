#!/usr/bin/env bash
# Runs the README's two commands on a bare Debian 13, where nothing hides a missing package. It needs root or sudo.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
install_packages debootstrap git

root=$(mktemp -d)
trap 'as_root "" rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"
as_root debootstrap debootstrap --variant=minbase trixie "$root" >/dev/null
as_root "" mkdir "$root/fluxnn"
git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - |
    as_root "" tar -x -C "$root/fluxnn"

# The mounts belong to the command's own namespace, and go with it.
inside() {
    # shellcheck disable=SC2016
    as_root "" unshare --mount sh -c 'root=$1 && shift && mount -t proc proc "$root/proc" &&
        mount --rbind /dev "$root/dev" && mount --rbind /sys "$root/sys" &&
        exec chroot "$root" env -i -C /fluxnn HOME=/root PATH=/usr/sbin:/usr/bin "$@"' sh "$root" "$@"
}

inside scripts/test.sh
output=$(inside scripts/run.sh | tee -a /dev/stderr)
percent=$(grep -oP 'test accuracy \K[0-9]+' <<<"$output" | tail -n 1)
((percent >= 89)) || {
    echo "FAILED: the last test accuracy is below 89%" >&2
    exit 1
}
