# The page takes two builds, which scripts/build-browser-page.sh makes. A native one has the program that prepares its data.
if(NOT EMSCRIPTEN)
    fluxnn_add_program(example_browser_prepare prepare.cpp)
    set_target_properties(example_browser_prepare PROPERTIES
        OUTPUT_NAME browser_prepare RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
    # The modules are plain C++, so every build checks that they compile.
    add_library(example_browser_modules OBJECT classifier.cpp trainer.cpp)
    fluxnn_set_options(example_browser_modules)
    target_link_libraries(example_browser_modules PRIVATE fluxnn::fluxnn)
    foreach(target example_browser_prepare example_browser_modules)
        target_compile_options(${target} PRIVATE -O0)
    endforeach()
    return()
endif()

# Emscripten's build has the target browser_page, which leaves the whole page in the folder browser.
set(FLUXNN_BROWSER_PREPARE "" CACHE FILEPATH "A native build's examples/browser_prepare, for the target browser_page")
if(NOT TARGET fluxnn::runtime OR NOT FLUXNN_BROWSER_PREPARE)
    add_custom_target(browser_page VERBATIM
        COMMAND ${CMAKE_COMMAND} -E echo
            "The page needs FLUXNN_RUNTIME and FLUXNN_BROWSER_PREPARE. Run scripts/build-browser-page.sh, which sets them."
        COMMAND ${CMAKE_COMMAND} -E false)
    return()
endif()
set(page ${PROJECT_BINARY_DIR}/browser)

# Builds <name>.cpp as <name>.js, with its WebAssembly inside, since a page in a folder may not fetch a file. Nor may it
# start a worker from one, so the script is all one function, <name>Module, whose text a worker can be made of.
function(add_module name library functions methods)
    set(target browser_${name})
    set(wrapper ${CMAKE_CURRENT_BINARY_DIR}/${name})
    file(CONFIGURE OUTPUT ${wrapper}-start.js CONTENT "function ${name}Module() {\n")
    file(CONFIGURE OUTPUT ${wrapper}-end.js CONTENT "return createModule();\n}\n")
    add_executable(${target} EXCLUDE_FROM_ALL ${name}.cpp)
    fluxnn_set_options(${target})
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SUFFIX .js RUNTIME_OUTPUT_DIRECTORY ${page})
    target_link_libraries(${target} PRIVATE ${library})
    target_link_options(${target} PRIVATE --no-entry -sSINGLE_FILE -sMODULARIZE -sEXPORT_NAME=createModule
        -sENVIRONMENT=web,worker -sEXPORTED_FUNCTIONS=${functions} -sEXPORTED_RUNTIME_METHODS=${methods}
        --extern-pre-js=${wrapper}-start.js --extern-post-js=${wrapper}-end.js ${ARGN})
    # A link at -O2 or more runs Binaryen's optimiser, and the one beside conda-forge's Emscripten is too old for that.
    target_link_options(${target} PRIVATE -O1)
endfunction()

# The two libraries have the same names inside, so each needs a module of its own.
add_module(classifier fluxnn::runtime _open_model,_classify,_fluxnn_last_error,_malloc,_free HEAPU8,HEAPF32,UTF8ToString)
add_module(trainer fluxnn::fluxnn _train_network,_malloc HEAPU8,UTF8ToString,addFunction -sALLOW_TABLE_GROWTH)

set(files ${page}/model.js ${page}/images.js)
add_custom_command(OUTPUT ${files} BYPRODUCTS ${page}/fashion.fluxnn COMMAND ${FLUXNN_BROWSER_PREPARE} ${page}
    DEPENDS ${FLUXNN_BROWSER_PREPARE} COMMENT "Training the page's model" VERBATIM)
foreach(file index.html style.css page.js drawing.js training.js)
    add_custom_command(OUTPUT ${page}/${file} DEPENDS ${file} VERBATIM
        COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${page}/${file})
    list(APPEND files ${page}/${file})
endforeach()
add_custom_target(browser_page DEPENDS ${files})
add_dependencies(browser_page browser_classifier browser_trainer)
