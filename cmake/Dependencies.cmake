# Sets FLUXNN_<name>_FOUND, _INCLUDE_DIR and _LIBRARY for a C library. The further arguments are its names.
function(fluxnn_find_library name header)
    find_path(FLUXNN_${name}_INCLUDE_DIR ${header})
    find_library(FLUXNN_${name}_LIBRARY NAMES ${ARGN} NAMES_PER_DIR)
    if(FLUXNN_${name}_INCLUDE_DIR AND FLUXNN_${name}_LIBRARY)
        set(FLUXNN_${name}_FOUND TRUE PARENT_SCOPE)
    endif()
endfunction()

# Notes a library as missing unless the variable `found` is true.
function(fluxnn_require found what package)
    if(NOT ${found})
        fluxnn_note_missing("${what}" ${package})
        # Configuring goes on to the optional libraries, for what they lack. The programs would stop it.
        foreach(programs TESTS EXAMPLES BENCHMARKS)
            set(FLUXNN_BUILD_${programs} OFF PARENT_SCOPE)
        endforeach()
    endif()
endfunction()

set(FLUXNN_ZIP AUTO CACHE STRING "Read and write .npz and read .gz: AUTO (unless FLUXNN_LIGHT), ON or OFF")
fluxnn_check_choice(FLUXNN_ZIP)
set(with_tests ${FLUXNN_BUILD_TESTS})

if(FLUXNN_BUILD_EXAMPLES OR FLUXNN_BUILD_BENCHMARKS)
    find_package(CLI11 QUIET)
    fluxnn_require(CLI11_FOUND "CLI11, for the examples and benchmarks" libcli11-dev)
endif()
if(with_tests)
    find_package(Boost CONFIG QUIET COMPONENTS unit_test_framework)
    fluxnn_require(Boost_FOUND "Boost.Test, for the tests" libboost-test-dev)
endif()

find_package(hwy QUIET)
fluxnn_require(hwy_FOUND Highway libhwy-dev)
# Headers that only the library's own sources see.
find_package(nlohmann_json QUIET)
fluxnn_require(nlohmann_json_FOUND nlohmann/json nlohmann-json3-dev)

set(FLUXNN_GENERATED_CODE AUTO CACHE STRING "Generate x86-64 code for formulas, with Xbyak: AUTO (unless FLUXNN_LIGHT), ON or OFF")
fluxnn_check_choice(FLUXNN_GENERATED_CODE)
if(FLUXNN_GENERATED_CODE AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
    find_path(FLUXNN_XBYAK_INCLUDE_DIR xbyak/xbyak.h)
    if(FLUXNN_XBYAK_INCLUDE_DIR)
        set(FLUXNN_XBYAK_FOUND TRUE)
    else()
        fluxnn_leave_out(FLUXNN_GENERATED_CODE STATUS "generated code, so formulas are interpreted (libxbyak-dev is missing)")
    endif()
else()
    fluxnn_leave_out(FLUXNN_GENERATED_CODE VERBOSE "generated code, which is for x86-64")
endif()

# Where GNU's libiconv lies beside the other libraries, as in conda, its header hides the C library's.
find_library(FLUXNN_SEPARATE_ICONV iconv)
if(FLUXNN_SEPARATE_ICONV)
    set(Iconv_IS_BUILT_IN FALSE)
endif()
find_package(Iconv QUIET)
fluxnn_require(Iconv_FOUND iconv libc6-dev)

find_package(Threads REQUIRED)

if(FLUXNN_ZIP)
    find_package(ZLIB QUIET)
    fluxnn_require(ZLIB_FOUND zlib zlib1g-dev)
    # Debian's CMake package for libzip fails unless its programs are installed too.
    fluxnn_find_library(ZIP zip.h zip)
    fluxnn_require(FLUXNN_ZIP_FOUND libzip libzip-dev)
endif()

# Only the headers of xtensor: the package's own target would add -march=native.
if(with_tests)
    find_path(FLUXNN_XTENSOR_INCLUDE_DIR NAMES xtensor/xarray.hpp xtensor/containers/xarray.hpp)
    fluxnn_require(FLUXNN_XTENSOR_INCLUDE_DIR "xtensor, for the tests" libxtensor-dev)
endif()
