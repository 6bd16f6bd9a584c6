# Sourced by setup.sh: what apt has, and installing it.
# shellcheck shell=bash

# The oldest version of a package that builds fluxnn.
oldest_version() {
    case $1 in
        g++) echo 4:12 ;;
        clang) echo 16 ;;
        cmake) echo 3.25 ;;
        libhwy-dev) echo 1.0.3 ;;
        libxtensor-dev) echo 0.24 ;;
        libzip-dev) echo 1.7 ;;
        *) echo '0~' ;;
    esac
}

has_apt() { command -v apt-get >/dev/null; }

is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

# The version that is installed, or else the one that would be. Nothing if apt knows no such package.
package_version() {
    if is_installed "$1"; then
        dpkg-query -W -f '${Version}\n' "$1" | sed -n 1p
    else
        LC_ALL=C apt-cache -o APT::Cmd::Pattern-Only=true policy "$1" 2>/dev/null |
            awk -v name="$1:" '/^[^ ]/ { found = $1 == name } found && $1 == "Candidate:" && $2 != "(none)" { print $2 }'
    fi
}

# as_root PACKAGES COMMAND...
as_root() {
    if ((EUID == 0)); then
        "${@:2}"
    elif command -v sudo >/dev/null; then
        sudo "${@:2}"
    else
        echo "Installing needs root, and there is no sudo. Set FLUXNN_TOOLCHAIN=conda, or as root, run:" >&2
        echo "apt-get update && apt-get install $1" >&2
        return 1
    fi
}

# Prints why apt cannot provide these packages, or nothing if it can. It installs nothing.
apt_obstacle() {
    local attempt package version unknown
    if ! has_apt; then
        echo "There is no apt here"
        return
    fi
    for attempt in first last; do
        unknown=()
        for package in "$@"; do
            version=$(package_version "$package")
            if [[ -z $version ]]; then
                unknown+=("$package")
            elif dpkg --compare-versions "$version" lt "$(oldest_version "$package")"; then
                echo "apt's $package is too old ($version, where $(oldest_version "$package") is needed)"
                return
            fi
        done
        ((${#unknown[@]} > 0)) || return 0
        # A new system has no lists of packages yet.
        [[ $attempt == last ]] || as_root "${unknown[*]}" apt-get update -qq >&2 || return
    done
    echo "apt has no ${unknown[*]}"
}

# Installs those of these packages that are missing.
install_packages() {
    local package missing=()
    if ! has_apt; then
        echo "There is no apt here. If this fails, install your system's equivalents of: $*"
        return
    fi
    for package in "$@"; do
        is_installed "$package" || missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0
    echo "Installing: ${missing[*]}"
    as_root "${missing[*]}" apt-get update -qq
    as_root "${missing[*]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# unpack_foreign_packages ARCHITECTURE FOLDER PATTERN PACKAGES...
# Unpacks another architecture's packages into a folder, with those of their dependencies whose names match the pattern.
# apt works from lists of its own there, so the system is left as it is.
unpack_foreign_packages() {
    local folder=$2 names file
    [[ $(cat "$folder/packages" 2>/dev/null) != "$*" ]] || return 0
    echo "Unpacking for $1: ${*:4}"
    rm -rf "$folder"
    mkdir -p "$folder/apt/lists/partial"
    local options=(-o APT::Architecture="$1" -o APT::Architectures="$1" -o APT::Sandbox::User="$(id -un)"
        -o Dir::State::Lists="$folder/apt/lists" -o Dir::State::Status=/dev/null -o Dir::Cache="$folder/apt")
    apt-get "${options[@]}" update -qq
    mapfile -t names < <(apt-cache "${options[@]}" depends --recurse --important "${@:4}" | grep -E "^($3)")
    (cd "$folder/apt" && apt-get "${options[@]}" download -qq "${names[@]}")
    for file in "$folder"/apt/*.deb; do
        dpkg-deb --extract "$file" "$folder"
    done
    rm -rf "$folder/apt"
    echo "$*" >"$folder/packages"
}

# unpack_source_package FOLDER PACKAGE leaves a package's source in FOLDER/tree. It too works from lists of its own.
unpack_source_package() {
    [[ ! -d $1/tree ]] || return 0
    install_packages dpkg-dev
    mkdir -p "$1/lists/partial"
    # shellcheck disable=SC2016
    apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Origin: Debian' | sort -u >"$1/sources.list"
    local options=(-qq -o Dir::Etc::SourceList="$1/sources.list" -o Dir::Etc::SourceParts=/dev/null
        -o Dir::State::Lists="$1/lists" -o Dir::Cache="$1" -o APT::Sandbox::User="$(id -un)")
    apt-get "${options[@]}" update
    (cd "$1" && apt-get "${options[@]}" source --download-only "$2" && dpkg-source -x ./*.dsc tree) >/dev/null 2>&1
}

# The major version of the system's usual Clang, or if that is too old, of the first that is not.
apt_clang_version() {
    local usual version
    [[ -n $(package_version clang) ]] || as_root clang apt-get update -qq >&2
    usual=$(package_version clang | sed -E 's/^[0-9]+://; s/[^0-9].*//')
    for version in $(apt-cache pkgnames clang- | sed -nE 's/^clang-([0-9]+)$/\1/p' | sort -n); do
        if ((version >= usual && version >= $(oldest_version clang))); then
            echo "$version"
            return
        fi
    done
    echo "apt has no Clang $(oldest_version clang) or later. Set FLUXNN_CLANG to the clang++ of one." >&2
    return 1
}
