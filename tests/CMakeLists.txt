# Each <name>_test.cpp holds the Boost suite <name>_test, and is one CTest test for each device.
file(GLOB suites CONFIGURE_DEPENDS framework/*_test.cpp autodiff/*_test.cpp layers/*_test.cpp io/*_test.cpp
    training/*_test.cpp api/*_test.cpp)
set(FLUXNN_TEST_SUITES "" CACHE STRING "A regular expression for the names of the suites to build, or nothing for all")
foreach(file IN LISTS suites)
    cmake_path(GET file STEM suite)
    if(NOT suite MATCHES "${FLUXNN_TEST_SUITES}")
        list(REMOVE_ITEM suites ${file})
    endif()
endforeach()

# Leaves the named suites unbuilt, and shows them as skipped.
function(skip_suites reason)
    foreach(file IN LISTS suites)
        cmake_path(GET file STEM suite)
        if(suite IN_LIST ARGN)
            list(REMOVE_ITEM suites ${file})
            fluxnn_skip_test(${suite}.cpu cpu "${reason}")
        endif()
    endforeach()
    set(suites ${suites} PARENT_SCOPE)
endfunction()

if(NOT FLUXNN_HAS_IMAGES)
    skip_suites("built without images" images_test out_of_memory_test)
elseif(CMAKE_CXX_FLAGS MATCHES "-fsanitize=")
    skip_suites("a sanitizer ends the program when memory runs out" out_of_memory_test)
endif()
if(FLUXNN_ZIP)
    list(FILTER suites EXCLUDE REGEX "/without_zip_test")
else()
    skip_suites("built without zlib and libzip" datasets_test files_test images_test misuse_training_test)
endif()

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
# Each file keeps its own names inside its suite, so that a folder's files can be compiled together.
set(sources ${suites})
fluxnn_unite(sources . AT_MOST 6)
fluxnn_add_program(fluxnn_tests ${sources} ${support})
target_include_directories(fluxnn_tests PRIVATE .)
target_include_directories(fluxnn_tests SYSTEM PRIVATE ${FLUXNN_XTENSOR_INCLUDE_DIR})
target_link_libraries(fluxnn_tests PRIVATE Boost::unit_test_framework nlohmann_json::nlohmann_json hwy::hwy)
if(FLUXNN_ZIP)
    target_link_libraries(fluxnn_tests PRIVATE ZLIB::ZLIB)
endif()
# The time goes into the library, so optimising the tests would only slow their build.
target_compile_options(fluxnn_tests PRIVATE -O0)
fluxnn_precompile(fluxnn_tests <boost/test/unit_test.hpp>)

foreach(file IN LISTS suites)
    cmake_path(GET file STEM suite)
    foreach(device cpu cuda)
        if(suite STREQUAL replay_test AND device STREQUAL cpu)
            fluxnn_skip_test(${suite}.cpu cpu "only a GPU replays")
            continue()
        endif()
        add_test(NAME ${suite}.${device} COMMAND fluxnn_tests --run_test=${suite} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
        set_tests_properties(${suite}.${device} PROPERTIES
            LABELS ${device} SKIP_RETURN_CODE 77 ENVIRONMENT "FLUXNN_TEST_DEVICE=${device}")
    endforeach()
endforeach()

add_test(NAME scripts.toolchain COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/scripts/toolchain.sh)
set_tests_properties(scripts.toolchain PROPERTIES LABELS cpu SKIP_RETURN_CODE 77)

# Work is divided by the count of threads, and odd counts leave ragged shares that a machine's own may never show.
foreach(suite backend_test ops_test tuned_test reference_test layer_reference_test optimisers_test random_models_test
    random_test threads_test plan_test random_programs_test accuracy_test fused_test)
    if(NOT suite MATCHES "${FLUXNN_TEST_SUITES}")
        continue()
    endif()
    foreach(threads 3 7)
        add_test(NAME ${suite}.${threads}_threads COMMAND fluxnn_tests --run_test=${suite}
            WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
        set_tests_properties(${suite}.${threads}_threads PROPERTIES
            LABELS threads ENVIRONMENT "FLUXNN_TEST_DEVICE=cpu;OMP_NUM_THREADS=${threads}")
    endforeach()
endforeach()

add_subdirectory(compile_errors)
add_subdirectory(follow_pytorch)
add_subdirectory(interop)
add_subdirectory(manual)
add_subdirectory(process)
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=")
    fluxnn_skip_test(realtime.plugin cpu "a sanitizer has a malloc of its own")
else()
    add_subdirectory(realtime)
endif()

option(FLUXNN_SIMULATED_GPU "In a CUDA build, also run the tests against a simulated GPU" OFF)
if(FLUXNN_SIMULATED_GPU AND TARGET fluxnn_cuda)
    add_subdirectory(simulator)
endif()
