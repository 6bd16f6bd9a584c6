# Decides whether the CUDA back end is built. Sets FLUXNN_GPU_FOLDER to cuda or cuda/absent.
set(FLUXNN_CUDA AUTO CACHE STRING "Build the CUDA back end: AUTO (if CUDA and cuDNN are installed), ON or OFF")
fluxnn_check_choice(FLUXNN_CUDA)

# Sets `result` to what stands in the way of a CUDA build, or to nothing.
function(fluxnn_find_cuda result)
    set(${result} "" PARENT_SCOPE)
    if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT CUDA_cudart_static_LIBRARY)
        set(${result} "no CUDA Toolkit 12 or later was found (put nvcc on PATH, or set CUDAToolkit_ROOT)" PARENT_SCOPE)
        return()
    endif()
    find_path(FLUXNN_CUBLAS_INCLUDE_DIR cublas_v2.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
    # cudnn_graph.h came with version 9.
    find_path(FLUXNN_CUDNN_INCLUDE_DIR cudnn_graph.h
        HINTS ${CUDNN_ROOT} ENV CUDNN_ROOT ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES include)
    find_library(FLUXNN_CUDNN_LIBRARY NAMES libcudnn.so.9
        HINTS ${CUDNN_ROOT} ENV CUDNN_ROOT ${CUDAToolkit_LIBRARY_DIR} PATH_SUFFIXES lib lib64)
    if(NOT FLUXNN_CUBLAS_INCLUDE_DIR)
        set(${result} "the CUDA Toolkit has no cuBLAS headers" PARENT_SCOPE)
    elseif(NOT FLUXNN_CUDNN_INCLUDE_DIR OR NOT FLUXNN_CUDNN_LIBRARY)
        set(${result} "cuDNN 9 was not found (set CUDNN_ROOT to the folder above its include and lib)" PARENT_SCOPE)
    else()
        include(CheckLanguage)
        set(ENV{PATH} "${CUDAToolkit_BIN_DIR}:$ENV{PATH}")
        check_language(CUDA)
        if(NOT CMAKE_CUDA_COMPILER)
            unset(CMAKE_CUDA_COMPILER CACHE)
            set(${result} "nvcc cannot build a program (set CUDAHOSTCXX to a compiler that it supports)" PARENT_SCOPE)
        endif()
    endif()
endfunction()

# An object library that sees the back ends' headers.
function(fluxnn_add_gpu_objects target)
    add_library(${target} OBJECT ${ARGN})
    fluxnn_set_options(${target})
    set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
    target_include_directories(${target} PRIVATE $<TARGET_PROPERTY:fluxnn_framework,INTERFACE_INCLUDE_DIRECTORIES>
        ${fluxnn_SOURCE_DIR}/backends ${fluxnn_SOURCE_DIR}/backends/cuda)
endfunction()

# Sets `result` to generated sources that compile the kernels in `folder` after the header `launcher`.
function(fluxnn_wrap_kernels result folder launcher extension)
    set(root ${fluxnn_SOURCE_DIR}/backends)
    file(GLOB kernels CONFIGURE_DEPENDS ${root}/${folder}/*.cpp)
    fluxnn_unite(kernels ${root} EXTENSION ${extension} FIRST "#include <${launcher}>\n")
    set(${result} ${kernels} PARENT_SCOPE)
endfunction()

set(FLUXNN_GPU_FOLDER cuda/absent)
if(NOT FLUXNN_CUDA)
    return()
endif()

find_package(CUDAToolkit 12 QUIET)
fluxnn_find_cuda(cuda_obstacle)
if(cuda_obstacle)
    fluxnn_leave_out(FLUXNN_CUDA NOTICE "CUDA, because ${cuda_obstacle}")
    return()
endif()

# Code for 80 also runs on 86 and 89. The last entry carries PTX, which the driver compiles for newer cards.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    if(CUDAToolkit_VERSION VERSION_LESS 12.8)
        set(common_architectures 75-real 80-real 90)
    elseif(CUDAToolkit_VERSION VERSION_LESS 13)
        set(common_architectures 75-real 80-real 90-real 100-real 120)
    else()
        set(common_architectures 75-real 80-real 90-real 100-real 110-real 120)
    endif()
    set(CMAKE_CUDA_ARCHITECTURES "${common_architectures}" CACHE STRING "The GPUs to compile for")
endif()
set(FLUXNN_GPU_FOLDER cuda)
enable_language(CUDA)
message(STATUS "fluxnn: building with CUDA ${CUDAToolkit_VERSION}, for ${CMAKE_CUDA_ARCHITECTURES}")
