# What only Windows can get wrong. Each case needs a process of its own, and the time limit turns a hang into a failure.
add_library(fluxnn_test_plugin MODULE ../process/plugin.cpp)
fluxnn_set_options(fluxnn_test_plugin)
target_link_libraries(fluxnn_test_plugin PRIVATE fluxnn::fluxnn)
set_target_properties(fluxnn_test_plugin PROPERTIES PREFIX "")

fluxnn_add_program(fluxnn_windows_tests main.cpp)
target_compile_options(fluxnn_windows_tests PRIVATE -O0 -UNOMINMAX)
add_dependencies(fluxnn_windows_tests fluxnn_test_plugin)
foreach(case unloading exit_with_a_plugin unicode_paths replacing_an_open_file killed_while_saving device_names console)
    add_test(NAME windows.${case} COMMAND fluxnn_windows_tests ${case})
    set_tests_properties(windows.${case} PROPERTIES LABELS cpu TIMEOUT 120 ENVIRONMENT OMP_NUM_THREADS=3)
endforeach()
