# A program made of one page's code blocks. `fence` is cpp for fragments, or c++ for a whole program.
function(fluxnn_add_manual_program target page fence)
    set(extractor ${fluxnn_SOURCE_DIR}/tests/manual/extract.cmake)
    set(source ${CMAKE_CURRENT_BINARY_DIR}/${target}.cpp)
    add_custom_command(OUTPUT ${source} DEPENDS ${extractor} ${fluxnn_SOURCE_DIR}/${page}
        COMMAND ${CMAKE_COMMAND} -DPAGE=${page} -DFENCE=${fence} -DOUTPUT=${source} -P ${extractor}
        WORKING_DIRECTORY ${fluxnn_SOURCE_DIR} COMMENT "Extracting the code of ${page}" VERBATIM)
    fluxnn_add_program(${target} ${source})
    # A page may name a result only to show what it is.
    target_compile_options(${target} PRIVATE -O0 -Wno-unused-variable -Wno-unused-but-set-variable)
endfunction()
