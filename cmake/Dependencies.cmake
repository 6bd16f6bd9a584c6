find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(hwy REQUIRED)
find_package(ZLIB REQUIRED)

# OpenBLAS's OpenMP build shares our threads; its pthread build would run a second pool against them.
# Debian keeps each build in a folder of its own.
find_library(FLUXNN_OPENBLAS NAMES openblas PATH_SUFFIXES openblas-openmp REQUIRED)

# Only the headers: the packages' own targets would add -march=native and a second BLAS.
find_path(FLUXNN_XTENSOR_INCLUDE_DIR NAMES xtensor/xarray.hpp xtensor/containers/xarray.hpp REQUIRED)
find_path(FLUXNN_XTENSOR_BLAS_INCLUDE_DIR NAMES xtensor-blas/xblas.hpp REQUIRED)

# Both are headers that only the library's own sources see.
find_package(nlohmann_json REQUIRED)
find_path(FLUXNN_STB_INCLUDE_DIR NAMES stb_image.h PATH_SUFFIXES stb)
