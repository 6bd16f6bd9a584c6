enable_language(C)
add_executable(fluxnn_c_program main.c)
set_target_properties(fluxnn_c_program PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF COMPILE_WARNING_AS_ERROR ${FLUXNN_WARNINGS_AS_ERRORS})
target_compile_options(fluxnn_c_program PRIVATE -Wall -Wextra -Wpedantic)
target_link_libraries(fluxnn_c_program PRIVATE fluxnn::runtime)
if(EMSCRIPTEN)
    target_link_options(fluxnn_c_program PRIVATE -O1 -sNODERAWFS -sEXIT_RUNTIME)
elseif(WIN32) # which looks for a DLL beside the program
    set_target_properties(fluxnn_c_program PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/..)
endif()

add_test(NAME runtime.c_program COMMAND fluxnn_c_program WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests/data/files)
set_tests_properties(runtime.c_program PROPERTIES LABELS cpu)
