find_package(CLI11 REQUIRED)

# Each folder that has a main.cpp is one program, built as examples/<folder>.
file(GLOB mains CONFIGURE_DEPENDS */main.cpp)
foreach(main IN LISTS mains)
    cmake_path(GET main PARENT_PATH folder)
    cmake_path(GET folder FILENAME name)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
    fluxnn_add_program(example_${name} ${sources})
    set_target_properties(example_${name} PROPERTIES OUTPUT_NAME ${name})
    target_link_libraries(example_${name} PRIVATE CLI11::CLI11)
    # The time goes into the library, so optimising CLI11 would only slow the build.
    target_compile_options(example_${name} PRIVATE -O0)
endforeach()

if(FLUXNN_BUILD_TESTS)
    # It fails unless it comes within 0.01 of the exact solution.
    enable_testing()
    add_test(NAME physics_informed_example COMMAND example_physics_informed)
    set_tests_properties(physics_informed_example PROPERTIES LABELS cpu)
endif()
