# A project of its own, for scripts/check-compatibility.sh. SOURCE holds the files of the release RELEASE.
cmake_minimum_required(VERSION 3.25)
project(fluxnn_compatibility LANGUAGES CXX)
enable_testing()

find_package(fluxnn ${RELEASE} REQUIRED COMPONENTS mpi onnx)
find_package(CLI11 REQUIRED)
find_package(MPI REQUIRED COMPONENTS CXX)
find_path(XTENSOR_INCLUDE_DIR NAMES xtensor/xarray.hpp xtensor/containers/xarray.hpp REQUIRED)

function(add_program name library)
    add_executable(${name} ${ARGN})
    target_include_directories(${name} SYSTEM PRIVATE ${XTENSOR_INCLUDE_DIR})
    target_link_libraries(${name} PRIVATE fluxnn::${library} CLI11::CLI11)
endfunction()

function(add_manual_program name library page fence)
    execute_process(COMMAND ${CMAKE_COMMAND} -DPAGE=${page} -DFENCE=${fence} -DOUTPUT=${PROJECT_BINARY_DIR}/${name}.cpp
        -P ${PROJECT_SOURCE_DIR}/../manual/extract.cmake COMMAND_ERROR_IS_FATAL ANY)
    add_program(${name} ${library} ${PROJECT_BINARY_DIR}/${name}.cpp)
endfunction()

function(run_in_a_new_folder name)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${name}.files)
    add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_BINARY_DIR}/${name}.files)
endfunction()

file(GLOB mains ${SOURCE}/examples/*/main.cpp)
foreach(main IN LISTS mains)
    cmake_path(GET main PARENT_PATH folder)
    cmake_path(GET folder FILENAME name)
    add_program(example_${name} fluxnn ${main})
endforeach()
add_program(example_data_parallel mpi ${SOURCE}/mpi/example/main.cpp)
run_in_a_new_folder(example_physics_informed)

file(GLOB pages ${SOURCE}/README.md ${SOURCE}/docs/*.md)
foreach(page IN LISTS pages)
    cmake_path(GET page STEM name)
    file(READ ${page} text)
    # The code of the architecture page is the library's own, and uses its internal headers.
    if(text MATCHES "```cpp\n" AND NOT name STREQUAL "architecture")
        add_manual_program(manual_${name} fluxnn ${page} cpp)
        run_in_a_new_folder(manual_${name})
    endif()
endforeach()

add_manual_program(onnx_manual onnx ${SOURCE}/docs/onnx.md c++)
run_in_a_new_folder(onnx_manual)
add_manual_program(mpi_manual mpi ${SOURCE}/docs/training.md c++)
add_test(NAME mpi_manual
    COMMAND ${PROJECT_SOURCE_DIR}/../../mpi/tests/launch.sh ${MPIEXEC_EXECUTABLE} 2 $<TARGET_FILE:mpi_manual>)
set_tests_properties(mpi_manual PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300)
