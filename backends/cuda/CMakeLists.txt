# The headers that generated kernels include, as text for NVRTC.
set(embedded "")
foreach(header
        backends/cuda/divisor.hpp backends/cuda/lanes.hpp backends/cuda/thread_block.cuh backends/cuda/formulas/arguments.hpp
        backends/cuda/formulas/operands.cuh backends/cuda/formulas/reductions.cuh backends/cuda/formulas/std.cuh
        backends/general/element_maths.hpp framework/graph/include/fluxnn/internal/element_ops.hpp
        framework/system/include/fluxnn/internal/shared_code.hpp)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${fluxnn_SOURCE_DIR}/${header})
    file(READ ${fluxnn_SOURCE_DIR}/${header} text)
    string(REGEX REPLACE "^(backends|.*/include)/" "" name ${header})
    string(APPEND embedded "{\"${name}\", R\"header(${text})header\"},\n")
endforeach()
configure_file(formulas/headers.cpp.in headers.cpp @ONLY)

# Host code, which any C++ compiler builds.
file(GLOB host_sources CONFIGURE_DEPENDS *.cpp formulas/*.cpp)
fluxnn_unite(host_sources .. FOLDER host)
fluxnn_add_gpu_objects(fluxnn_cuda ${host_sources} ${CMAKE_CURRENT_BINARY_DIR}/headers.cpp)
target_include_directories(fluxnn_cuda SYSTEM PUBLIC
    ${FLUXNN_CUDNN_INCLUDE_DIR} ${FLUXNN_CUBLAS_INCLUDE_DIR} ${FLUXNN_NVRTC_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})
cmake_path(GET FLUXNN_CUDNN_LIBRARY PARENT_PATH cudnn_folder)
target_compile_definitions(fluxnn_cuda PRIVATE
    FLUXNN_TOOLKIT_FOLDER="${CUDAToolkit_LIBRARY_DIR}" FLUXNN_CUDNN_FOLDER="${cudnn_folder}")

# The general kernels and the GPU's own. Without fused multiply-adds they round as the CPU's general path does. CMake before 3.25.2 does
# not know nvcc's flag for C++20.
file(GLOB general_kernels CONFIGURE_DEPENDS ${fluxnn_SOURCE_DIR}/backends/general/*.cpp)
fluxnn_unite(general_kernels .. EXTENSION cu FIRST "#include <cuda/launch.cuh>\n")
file(GLOB tuned_kernels CONFIGURE_DEPENDS kernels/*.cu)
fluxnn_unite(tuned_kernels .. EXTENSION cu AT_MOST 4)
fluxnn_add_gpu_objects(fluxnn_cuda_kernels ${general_kernels} ${tuned_kernels})
target_include_directories(fluxnn_cuda_kernels SYSTEM PRIVATE $<TARGET_PROPERTY:fluxnn_cuda,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(fluxnn_cuda_kernels PRIVATE NVTX_DISABLE)
if(FLUXNN_SIMULATED_GPU)
    target_compile_options(fluxnn_cuda_kernels PRIVATE --no-compress)  # it reads their PTX
endif()
target_compile_options(fluxnn_cuda_kernels PRIVATE
    --extended-lambda --expt-relaxed-constexpr --fmad=false "SHELL:-Werror cross-execution-space-call")
if(CMAKE_VERSION VERSION_LESS 3.25.2)
    set_target_properties(fluxnn_cuda_kernels PROPERTIES COMPILE_FEATURES "")
    target_compile_options(fluxnn_cuda_kernels PRIVATE -std=c++20)
else()
    target_compile_features(fluxnn_cuda_kernels PRIVATE cuda_std_20)
endif()

# The runtime is static, and it and we load everything else on demand: a program starts without any of it.
target_sources(fluxnn PRIVATE $<TARGET_OBJECTS:fluxnn_cuda> $<TARGET_OBJECTS:fluxnn_cuda_kernels>)
target_link_libraries(fluxnn PRIVATE ${CUDA_cudart_static_LIBRARY} rt pthread)
set_target_properties(fluxnn PROPERTIES LINKER_LANGUAGE CXX CUDA_RUNTIME_LIBRARY None)
