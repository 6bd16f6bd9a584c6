# A program made of one page's code blocks. `fence` is cpp for fragments, or c++ for a whole program.
function(fluxnn_add_manual_program target page fence)
    set(extractor ${fluxnn_SOURCE_DIR}/tests/manual/extract.cmake)
    set(source ${CMAKE_CURRENT_BINARY_DIR}/${target}.cpp)
    add_custom_command(OUTPUT ${source} DEPENDS ${extractor} ${fluxnn_SOURCE_DIR}/${page}
        COMMAND ${CMAKE_COMMAND} -DPAGE=${page} -DFENCE=${fence} -DOUTPUT=${source} -P ${extractor}
        WORKING_DIRECTORY ${fluxnn_SOURCE_DIR} COMMENT "Extracting the code of ${page}" VERBATIM)
    fluxnn_add_extracted_program(${target} ${source})
endfunction()

# A program made of the code blocks in the comments of all public headers.
function(fluxnn_add_headers_program target)
    set(parts framework/* autodiff layers inference/* io training onnx mpi)
    list(TRANSFORM parts REPLACE ".+" "${fluxnn_SOURCE_DIR}/\\0/include/fluxnn/*.hpp" OUTPUT_VARIABLE patterns)
    file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${fluxnn_SOURCE_DIR} ${patterns})
    list(TRANSFORM headers PREPEND ${fluxnn_SOURCE_DIR}/ OUTPUT_VARIABLE paths)
    set(extractor ${fluxnn_SOURCE_DIR}/tests/manual/extract_headers.cmake)
    set(source ${CMAKE_CURRENT_BINARY_DIR}/${target}.cpp)
    add_custom_command(OUTPUT ${source} DEPENDS ${extractor} ${paths}
        COMMAND ${CMAKE_COMMAND} "-DHEADERS=${headers}" -DOUTPUT=${source} -P ${extractor}
        WORKING_DIRECTORY ${fluxnn_SOURCE_DIR} COMMENT "Extracting the code of the headers" VERBATIM)
    fluxnn_add_extracted_program(${target} ${source})
endfunction()

function(fluxnn_add_extracted_program target source)
    fluxnn_add_program(${target} ${source})
    # An example may name a result only to show what it is.
    target_compile_options(${target} PRIVATE -O0 -Wno-unused-variable -Wno-unused-but-set-variable)
endfunction()
