# A SIMULATED GPU (see simulator.hpp). Programs are linked with the library's own objects, but not with the CUDA runtime.
file(GLOB emulator CONFIGURE_DEPENDS ptx/*.cpp)
fluxnn_add_gpu_objects(fluxnn_simulator ${emulator}
    cublas.cpp cudnn_graph.cpp cudnn_legacy.cpp kernels.cpp loader.cpp memory.cpp real_plans.cpp runtime.cpp)
target_include_directories(fluxnn_simulator PUBLIC ..)
target_compile_options(fluxnn_simulator PRIVATE -O3 -ffp-contract=off)
target_link_libraries(fluxnn_simulator PRIVATE fluxnn_cuda)

add_library(fluxnn_simulated STATIC)
set_target_properties(fluxnn_simulated PROPERTIES LINKER_LANGUAGE CXX)
get_target_property(libraries fluxnn LINK_LIBRARIES)
list(REMOVE_ITEM libraries ${CUDA_cudart_static_LIBRARY})
target_link_libraries(fluxnn_simulated PUBLIC fluxnn_framework fluxnn_backends fluxnn_simd fluxnn_autodiff fluxnn_layers
    fluxnn_inference_run fluxnn_inference_build fluxnn_io fluxnn_training fluxnn_cuda fluxnn_cuda_kernels fluxnn_simulator ${libraries})
target_link_options(fluxnn_simulated INTERFACE LINKER:--wrap=dlopen,--wrap=dlsym)

function(fluxnn_add_simulated_program target)
    add_executable(${target} ${ARGN})
    fluxnn_set_options(${target})
    target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/backends ${PROJECT_SOURCE_DIR}/backends/cuda)
    target_compile_options(${target} PRIVATE -O0)
    target_link_libraries(${target} PRIVATE fluxnn_simulated)
endfunction()

file(GLOB own_suites CONFIGURE_DEPENDS *_test.cpp)
fluxnn_add_simulated_program(fluxnn_simulated_tests ${own_suites} $<TARGET_OBJECTS:fluxnn_tests>)
get_target_property(test_libraries fluxnn_tests LINK_LIBRARIES)
list(REMOVE_ITEM test_libraries fluxnn::fluxnn)
target_link_libraries(fluxnn_simulated_tests PRIVATE ${test_libraries})

# `name` is the test's, and the rest are settings of its environment.
function(fluxnn_add_simulated_test name filter)
    add_test(NAME ${name}.simulated_gpu COMMAND fluxnn_simulated_tests --run_test=${filter}
        WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/..)
    set_tests_properties(${name}.simulated_gpu PROPERTIES
        LABELS simulated_gpu ENVIRONMENT "FLUXNN_TEST_DEVICE=cuda;FLUXNN_REQUIRE_GPU=1;${ARGN}")
endfunction()

foreach(file IN LISTS suites own_suites)
    cmake_path(GET file STEM suite)
    fluxnn_add_simulated_test(${suite} ${suite})
endforeach()

# The real cuDNN suggests the engines and builds the plans, for an H100.
fluxnn_add_simulated_test(h100_plans backend_test FLUXNN_SIMULATE_PLANS=h100)
# Each tensor then ends near a page that nothing may touch.
fluxnn_add_simulated_test(without_cache gpu_kernels_test FLUXNN_GPU_CACHE=0)

# Each of these needs a process in which no GPU has been used.
fluxnn_add_simulated_test(second_card_alone second_card_test FLUXNN_TEST_DEVICE=cpu)
fluxnn_add_simulated_test(without_pooling missing_pooling_test FLUXNN_SIMULATE_MISSING=cudnnPoolingForward)
foreach(capability 70 120)
    fluxnn_add_simulated_test(card_${capability} other_card_test
        FLUXNN_TEST_DEVICE=cpu FLUXNN_SIMULATE_CAPABILITY=${capability})
endforeach()
# A machine that lacks these computes on the CPU, and Device::cuda() names them.
foreach(missing libcuda.so libnvrtc.so libnvrtc-builtins libcublas libcudnn.so libcudnn_heuristic libcuda.so,libcublas,libcudnn)
    fluxnn_add_simulated_test(without_${missing} missing_library_test
        FLUXNN_TEST_DEVICE=cpu FLUXNN_SIMULATE_MISSING=${missing})
endforeach()

if(NOT FLUXNN_BUILD_BENCHMARKS)
    fluxnn_skip_test(launches.simulated_gpu simulated_gpu "built without the benchmarks")
    fluxnn_skip_test(bundle_runner.simulated_gpu simulated_gpu "built without the benchmarks")
    return()
endif()
fluxnn_add_simulated_program(fluxnn_gpu_launches launches.cpp $<TARGET_OBJECTS:bench_workloads>)
target_include_directories(fluxnn_gpu_launches PRIVATE ${PROJECT_SOURCE_DIR}/benchmarks)
fluxnn_add_simulated_program(fluxnn_simulated_gpu_check $<TARGET_OBJECTS:gpu_check> $<TARGET_OBJECTS:bench_workloads>)

add_test(NAME launches.simulated_gpu COMMAND fluxnn_gpu_launches --check)
add_test(NAME bundle_runner.simulated_gpu COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/rehearse-bundle.sh
    $<TARGET_FILE:fluxnn_simulated_tests> $<TARGET_FILE:fluxnn_simulated_gpu_check>)
set_tests_properties(launches.simulated_gpu bundle_runner.simulated_gpu PROPERTIES
    LABELS simulated_gpu)
