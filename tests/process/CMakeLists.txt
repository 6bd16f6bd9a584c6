# Each case needs a process of its own. The time limit turns a hang into a failure.
function(add_process_test name environment)
    add_test(NAME process.${name} COMMAND ${ARGN})
    set_tests_properties(process.${name} PROPERTIES LABELS cpu SKIP_RETURN_CODE 77 TIMEOUT 120 ENVIRONMENT "${environment}")
endfunction()

fluxnn_add_program(fluxnn_process_tests main.cpp)
target_compile_options(fluxnn_process_tests PRIVATE -O0)
add_process_test(before_and_after_main "OMP_NUM_THREADS=2;FLUXNN_TEST_BEFORE_MAIN=1"
    fluxnn_process_tests before_and_after_main)
foreach(case fork fork_beside_busy_threads fork_inside_a_loop small_work out_of_memory no_room_for_threads
        no_executable_memory)
    add_process_test(${case} "OMP_NUM_THREADS=3" fluxnn_process_tests ${case})
endforeach()
add_process_test(thread_limit "OMP_NUM_THREADS=4;OMP_THREAD_LIMIT=2" fluxnn_process_tests thread_limit)
add_process_test(many_threads_on_one_core "OMP_NUM_THREADS=64" fluxnn_process_tests many_threads_on_one_core)
add_process_test(affinity "" ${CMAKE_COMMAND} -E env --unset=OMP_NUM_THREADS $<TARGET_FILE:fluxnn_process_tests> affinity)

add_library(fluxnn_test_plugin MODULE plugin.cpp)
fluxnn_set_options(fluxnn_test_plugin)
target_compile_options(fluxnn_test_plugin PRIVATE -O0)
set_target_properties(fluxnn_test_plugin PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_link_libraries(fluxnn_test_plugin PRIVATE fluxnn::fluxnn)
target_link_options(fluxnn_test_plugin PRIVATE LINKER:--exclude-libs,ALL)
add_executable(fluxnn_test_host host.cpp)
fluxnn_set_options(fluxnn_test_host)
target_link_libraries(fluxnn_test_host PRIVATE ${CMAKE_DL_LIBS})
# Threads that spin are sure to be running when their code goes. The allocator's lists are not freed at unloading.
add_process_test(unloading "OMP_NUM_THREADS=2;ASAN_OPTIONS=detect_leaks=0"
    fluxnn_test_host $<TARGET_FILE:fluxnn_test_plugin>)
