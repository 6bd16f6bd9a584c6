# Sourced after setup.sh: the compilers and libraries that build for other systems, on Debian.
# shellcheck shell=bash disable=SC2154

# use_zig TARGET sets `tools` to a folder with cc, c++, ar and ranlib for one of Zig's targets. Zig is Clang with libc++
# and the headers of each system. It links, but its Clang is called directly, since Zig would hide what old macOS lacks.
use_zig() {
    local zig command flags
    use_python zig scripts/zig-requirements.txt
    zig=$(echo "$venv"/lib/*/site-packages/ziglang/zig)
    export ZIG_GLOBAL_CACHE_DIR=$venv/cache ZIG_LOCAL_CACHE_DIR=$venv/cache
    tools=$(declare -f use_zig | cached_folder "$(basename "$venv")-$1")
    [[ ! -e $tools/complete ]] || return 0
    mkdir -p "$tools"
    for command in cc c++; do
        echo "int number_$RANDOM$RANDOM;" >"$tools/probe.${command/cc/c}"
        flags=$(cd / && "$zig" "$command" -target "$1" -O2 -v -c "$tools/probe.${command/cc/c}" -o "$tools/probe.o" 2>&1 |
            grep -oP -- ' -(triple|isystem|D) (?!NDEBUG)\S+' | tr -d '\n' |
            sed -E 's/-triple/-target/; s|-isystem /?|-isystem /|g; s/(AVAILABILITY_ANNOTATIONS)=0/\1=1/')
        [[ $1 == *macos* ]] || flags=${flags/AVAILABILITY_ANNOTATIONS=1/AVAILABILITY_ANNOTATIONS=0}
        cat >"$tools/$command" <<END
#!/bin/sh
case " \$* " in *" -c "* | *" -E "* | *" -fsyntax-only "*) exec "$zig" clang -nostdinc $flags "\$@" ;; esac
exec "$zig" $command -target $1 "\$@"
END
    done
    for command in ar ranlib; do
        printf '#!/bin/sh\nexec "%s" %s "$@"\n' "$zig" "$command" >"$tools/$command"
    done
    chmod +x "$tools"/{cc,c++,ar,ranlib}
    touch "$tools/complete"
}

# conda_folder PLATFORM ARGUMENTS... sets `conda_prefix` to an environment with these packages of conda-forge's.
conda_folder() {
    conda_prefix=$(echo "$*" | cached_folder "$1")
    [[ ! -e $conda_prefix/complete ]] || return 0
    rm -rf "$conda_prefix"
    CONDA_SUBDIR=$1 "$(find_conda "Other systems' libraries come from conda-forge")" create -q -y -p "$conda_prefix" \
        --override-channels -c conda-forge "${@:2}" >/dev/null
    touch "$conda_prefix/complete"
}

# Emscripten, node, and the libraries that are only headers, which serve every system.
use_portable_packages() {
    conda_folder linux-64 emscripten=4.0.9 libhwy fast_float nlohmann_json cli11 xbyak xtensor=0.27 libboost-headers
    portable=$conda_prefix
}

# make_root NAME sets `root` to a folder for one system's libraries. If it is new, the headers above are linked into it,
# and the result is true.
make_root() {
    local name
    use_portable_packages
    root=$(cat scripts/platforms.sh /etc/debian_version | cached_folder "root-$1")
    cross_options+=(-DCMAKE_FIND_ROOT_PATH="$root" -DCMAKE_PREFIX_PATH="$root"
        -DCMAKE_FIND_ROOT_PATH_MODE_{INCLUDE,LIBRARY,PACKAGE}=ONLY)
    [[ ! -e $root/complete ]] || return 1
    rm -rf "$root"
    mkdir -p "$root"/{bin,include,lib/cmake,share/cmake}
    for name in fast_float nlohmann CLI xbyak xtensor xtl boost; do
        ln -s "$portable/include/$name" "$root/include"
    done
    cp -r "$portable"/share/cmake/{nlohmann_json,CLI11} "$root/share/cmake"
}

# build_from_debian_source PACKAGE CMAKE_OPTIONS... installs a library into `root`.
build_from_debian_source() {
    local source
    source=$(cached_folder "source-$1" </etc/debian_version)
    unpack_source_package "$source" "$1"
    cmake -S "$source/tree" -B "$root/build-$1" "${cross_options[@]}" -DCMAKE_INSTALL_PREFIX="$root" \
        -DCMAKE_INSTALL_LIBDIR=lib -DBUILD_SHARED_LIBS=OFF "${@:2}" >/dev/null
    cmake --build "$root/build-$1" --target install >/dev/null
    source_tree=$source/tree
}

build_highway() {
    build_from_debian_source highway -DBUILD_TESTING=OFF -DHWY_ENABLE_{CONTRIB,EXAMPLES,TESTS}=OFF "$@"
    cp -r "$source_tree/hwy/contrib" "$root/include/hwy" # fluxnn needs only its headers
}

start_options() {
    install_packages cmake ninja-build ccache
    export CMAKE_C_COMPILER_LAUNCHER=ccache CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$PWD
    cross_options=(-G Ninja -DCMAKE_BUILD_TYPE=Release --log-level=ERROR -Wno-dev --no-warn-unused-cli "$@")
}

zig_options() {
    use_zig "$1"
    cross_options+=(-DCMAKE_C_COMPILER="$tools/cc" -DCMAKE_CXX_COMPILER="$tools/c++" -DCMAKE_AR="$tools/ar"
        -DCMAKE_RANLIB="$tools/ranlib" -DCMAKE_CXX_SCAN_FOR_MODULES=OFF -DCMAKE_LINK_DEPENDS_USE_LINKER=OFF)
}

# Each of the next three sets `cross_options` to what CMake needs for a system.

# for_windows clang|mingw
for_windows() {
    install_packages g++-mingw-w64-x86-64-posix libz-mingw-w64-dev wine wine64
    start_options -DCMAKE_SYSTEM_NAME=Windows -DCMAKE_SYSTEM_PROCESSOR=AMD64 -DCMAKE_CROSSCOMPILING_EMULATOR=wine
    if [[ $1 == clang ]]; then
        zig_options x86_64-windows-gnu
    else
        cross_options+=(-DCMAKE_{C_COMPILER=x86_64-w64-mingw32-gcc,CXX_COMPILER=x86_64-w64-mingw32-g++}-posix
            -DCMAKE_EXE_LINKER_FLAGS=-static -DCMAKE_MODULE_LINKER_FLAGS=-static)
    fi
    if make_root "windows-$1"; then
        conda_folder win-64 --no-deps libiconv
        cp "$conda_prefix"/Library/bin/{iconv,charset}.dll "$root/bin"
        cp "$conda_prefix/Library/include/iconv.h" /usr/x86_64-w64-mingw32/include/{zlib,zconf}.h "$root/include"
        cp "$conda_prefix/Library/lib/iconv.lib" /usr/x86_64-w64-mingw32/lib/libz.a "$root/lib"
        build_highway
        build_from_debian_source libzip -DBUILD_{TOOLS,REGRESS,EXAMPLES,DOC}=OFF \
            -DCMAKE_C_FLAGS="-w -Wno-incompatible-pointer-types" -DENABLE_{WINDOWS_CRYPTO,GNUTLS,MBEDTLS,OPENSSL,BZIP2,LZMA,ZSTD}=OFF
        touch "$root/complete"
    fi
    export WINEPREFIX=$cache/wine WINEDEBUG=-all WINEDLLOVERRIDES="mscoree,mshtml=" LC_ALL=C.UTF-8
    [[ -e $WINEPREFIX/system.reg ]] || wineboot -i >/dev/null 2>&1
    export WINEPATH="Z:$root/bin"
}

# for_macos arm64|x86_64
for_macos() {
    start_options -DCMAKE_SYSTEM_NAME=Darwin -DCMAKE_SYSTEM_PROCESSOR="$1" -DCMAKE_INSTALL_NAME_TOOL=true
    zig_options "${1/arm64/aarch64}-macos.12.0"
    if make_root "macos-$1"; then
        # Zig has the header of macOS's own iconv. This describes its library to the linker.
        printf '%s\n' '--- !tapi-tbd' 'tbd-version: 4' "targets: [ $1-macos ]" "install-name: '/usr/lib/libiconv.2.dylib'" \
            'exports:' "  - targets: [ $1-macos ]" '    symbols: [ _iconv, _iconv_close, _iconv_open ]' '...' >"$root/lib/libiconv.tbd"
        ln -s "$venv"/lib/*/site-packages/ziglang/lib/libc/include/any-darwin-any/iconv.h "$root/include"
        build_highway -DCMAKE_CXX_FLAGS="$([[ $1 == x86_64 ]] || echo -DHWY_COMPILE_ONLY_STATIC)"
        touch "$root/complete"
    fi
}

for_webassembly() {
    use_portable_packages
    start_options --toolchain "$(echo "$portable"/lib/emscripten-*/cmake/Modules/Platform/Emscripten.cmake)" \
        -DCMAKE_CROSSCOMPILING_EMULATOR="$portable/bin/node"
    export PATH=$PATH:$portable/bin EMSDK_PYTHON=$portable/bin/python3
    if make_root webassembly; then
        # Debian 12's Highway has no float64 for WebAssembly. With one kind of vector, the headers are all that is needed.
        ln -s "$portable/include/hwy" "$root/include"
        mkdir "$root/lib/cmake/hwy"
        emar rc "$root/lib/libhwy.a"
        echo "add_library(hwy::hwy STATIC IMPORTED)
            set_target_properties(hwy::hwy PROPERTIES IMPORTED_LOCATION $root/lib/libhwy.a)
            target_include_directories(hwy::hwy INTERFACE $root/include)" >"$root/lib/cmake/hwy/hwy-config.cmake"
        touch "$root/complete"
    fi
}
