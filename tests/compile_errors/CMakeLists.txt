# A test that `file`, with the macro `slip` defined, does not compile, and that the first error has the words `message`.
function(fluxnn_test_compile_error file slip message)
    string(TOLOWER ${slip} name)
    set(includes "$<TARGET_PROPERTY:fluxnn,INTERFACE_INCLUDE_DIRECTORIES>")
    add_test(NAME compile_error.${name} COMMAND_EXPAND_LISTS
        COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -Wfatal-errors "-I$<JOIN:${includes},;-I>" -D${slip}
            ${CMAKE_CURRENT_SOURCE_DIR}/${file})
    set_tests_properties(compile_error.${name} PROPERTIES LABELS cpu PASS_REGULAR_EXPRESSION "error: [^\n]*${message}")
endfunction()

add_subdirectory(layers)
add_subdirectory(training)
