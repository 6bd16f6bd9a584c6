# What `cpack` makes: one Debian package of everything that is installed.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The fluxnn authors" CACHE STRING "The maintainer that the package names")
set(CPACK_PACKAGE_DESCRIPTION "Layers, automatic differentiation, optimisers and data loading for neural networks.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_PACKAGE_NAME libfluxnn-dev)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)

if(FLUXNN_LIBRARY_TYPE STREQUAL "STATIC_LIBRARY")
    set(CPACK_DEBIAN_PACKAGE_DEPENDS "libopenblas-openmp-dev, libhwy-dev, zlib1g-dev")
else()
    set(CPACK_DEBIAN_PACKAGE_DEPENDS libopenblas0-openmp)
    set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
    set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
endif()
# For fluxnn::mpi, fluxnn::onnx and <fluxnn/xtensor.hpp>.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libopenmpi-dev, libonnx-dev, libprotobuf-dev, libxtensor-dev")
include(CPack)
