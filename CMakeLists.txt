cmake_minimum_required(VERSION 3.25)
project(fluxnn VERSION 0.1.0 DESCRIPTION "Flux's layer API as a small C++20 framework" LANGUAGES CXX)

option(FLUXNN_BUILD_TESTS "Build the test suite" ${PROJECT_IS_TOP_LEVEL})
option(FLUXNN_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(FLUXNN_BUILD_BENCHMARKS "Build the benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(FLUXNN_WARNINGS_AS_ERRORS "Treat compiler warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

add_library(fluxnn)
add_library(fluxnn::fluxnn ALIAS fluxnn)
target_compile_features(fluxnn PUBLIC cxx_std_20)
set_target_properties(fluxnn PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_link_libraries(fluxnn PRIVATE OpenMP::OpenMP_CXX hwy::hwy ZLIB::ZLIB ${FLUXNN_OPENBLAS})

add_subdirectory(framework)
add_subdirectory(autodiff)
add_subdirectory(layers)
add_subdirectory(training)
include(cmake/Install.cmake)

if(FLUXNN_BUILD_EXAMPLES)
    add_subdirectory(examples)
endif()
if(FLUXNN_BUILD_BENCHMARKS)
    add_subdirectory(benchmarks)
endif()
if(FLUXNN_BUILD_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
