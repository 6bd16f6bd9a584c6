# Host code, which any C++ compiler builds.
file(GLOB host_sources CONFIGURE_DEPENDS *.cpp)
fluxnn_unite(host_sources .. FOLDER host)
fluxnn_add_gpu_objects(fluxnn_cuda ${host_sources})
target_include_directories(fluxnn_cuda SYSTEM PUBLIC
    ${FLUXNN_CUDNN_INCLUDE_DIR} ${FLUXNN_CUBLAS_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})
cmake_path(GET FLUXNN_CUDNN_LIBRARY PARENT_PATH cudnn_folder)
target_compile_definitions(fluxnn_cuda PRIVATE
    FLUXNN_CUBLAS_FOLDER="${CUDAToolkit_LIBRARY_DIR}" FLUXNN_CUDNN_FOLDER="${cudnn_folder}")

# The general kernels and the GPU's own. Without fused multiply-adds they round as the CPU's general path does. CMake before 3.25.2 does
# not know nvcc's flag for C++20.
fluxnn_wrap_kernels(general_kernels general cuda/launch.cuh cu)
fluxnn_wrap_kernels(tuned_kernels cuda/kernels cuda/thread_block.cuh cu)
fluxnn_add_gpu_objects(fluxnn_cuda_kernels ${general_kernels} ${tuned_kernels})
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
