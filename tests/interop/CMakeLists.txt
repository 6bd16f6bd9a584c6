# scripts/check-interop.sh runs this program from Python.
fluxnn_add_program(fluxnn_interop program.cpp ../support/random_layers.cpp)
target_include_directories(fluxnn_interop PRIVATE ..)
target_compile_options(fluxnn_interop PRIVATE -O0)

add_test(NAME resume_in_a_new_process
    COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:fluxnn_interop> -P ${CMAKE_CURRENT_SOURCE_DIR}/resume.cmake)
set_tests_properties(resume_in_a_new_process PROPERTIES LABELS cpu)
