# A project of its own, which scripts/fuzz.sh builds with Clang. Only the parsers are instrumented.
cmake_minimum_required(VERSION 3.25)
project(fluxnn_fuzz LANGUAGES CXX)

cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../..)
set(FLUXNN_CUDA OFF CACHE STRING "The parsers need no GPU")
set(FLUXNN_AUDIO ON CACHE STRING "Its reader is among the targets")
set(FLUXNN_IMAGES ON CACHE STRING "Their readers are among the targets")
set(FLUXNN_ONNX ON CACHE STRING "Its importer is among the targets")
set(FLUXNN_UNITY OFF CACHE BOOL "The files that are replaced below must be objects of their own")
set(FLUXNN_PRECOMPILE_HEADERS ON CACHE BOOL "With so many objects, this saves minutes")
add_subdirectory(${root} fluxnn EXCLUDE_FROM_ALL)
find_package(nlohmann_json REQUIRED)
include(${root}/onnx/FindOnnxProto.cmake)

set(src ${root}/io/src)
file(GLOB_RECURSE parsers CONFIGURE_DEPENDS ${src}/*.cpp ${root}/onnx/src/import/*.cpp
    ${root}/inference/run/src/*.cpp ${root}/training/src/checkpoint/load.cpp)
list(FILTER parsers EXCLUDE REGEX "/no_[a-z]+/") # what stands in for a missing library
add_executable(fluxnn_fuzz targets.cpp onnx_mutator.cpp exact_allocator.cpp ${parsers})
target_include_directories(fluxnn_fuzz PRIVATE ${src} ${root}/inference/run/src
    ${root}/training/src ${root}/onnx/src ${root}/onnx/include)
target_link_libraries(fluxnn_fuzz PRIVATE
    fluxnn::fluxnn nlohmann_json::nlohmann_json ${FLUXNN_ONNX_PROTO} protobuf::libprotobuf)
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
target_compile_options(fluxnn_fuzz PRIVATE -O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS
    -DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION ${sanitizers})
target_link_options(fluxnn_fuzz PRIVATE ${sanitizers})
