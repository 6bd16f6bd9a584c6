fluxnn_add_program(fluxnn_mpi_tests ranks_test.cpp)
target_link_libraries(fluxnn_mpi_tests PRIVATE fluxnn::mpi)
target_compile_options(fluxnn_mpi_tests PRIVATE -O0)

function(add_mpi_test name ranks target)
    add_test(NAME mpi.${name}
        COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/launch.sh ${MPIEXEC_EXECUTABLE} ${ranks} $<TARGET_FILE:${target}> ${ARGN})
    # The time limit turns a hang into a failure. Open MPI never frees some of its memory.
    set_tests_properties(mpi.${name} PROPERTIES
        LABELS mpi SKIP_RETURN_CODE 77 TIMEOUT 300 ENVIRONMENT "ASAN_OPTIONS=detect_leaks=0")
endfunction()

add_mpi_test(two_ranks 2 fluxnn_mpi_tests)
add_mpi_test(three_ranks 3 fluxnn_mpi_tests)
add_mpi_test(an_error_ends_all_ranks 2 fluxnn_mpi_tests fail)
set_tests_properties(mpi.an_error_ends_all_ranks PROPERTIES PASS_REGULAR_EXPRESSION
    "error on rank 1: train stopped after 1 batch: [^\n]*the loss is not finite.*exit status [1-9]")

fluxnn_add_manual_program(fluxnn_mpi_manual docs/training.md c++)
target_link_libraries(fluxnn_mpi_manual PRIVATE fluxnn::mpi)
add_mpi_test(manual 2 fluxnn_mpi_manual)
