file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
fluxnn_add_part(layers USES autodiff SOURCES ${sources})
target_include_directories(fluxnn_layers SYSTEM PRIVATE ${FLUXNN_XTENSOR_INCLUDE_DIR} ${FLUXNN_XTENSOR_BLAS_INCLUDE_DIR})
