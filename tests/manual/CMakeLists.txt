file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/*.md ${PROJECT_SOURCE_DIR}/docs/*.md)
add_test(NAME manual.links COMMAND ${CMAKE_COMMAND} "-DPAGES=${pages}" -P ${CMAKE_CURRENT_SOURCE_DIR}/links.cmake)
set_tests_properties(manual.links PROPERTIES LABELS cpu)

if(NOT FLUXNN_BUILD_EXAMPLES)
    return()
endif()

# Each page's fragments are one program, which runs in an empty folder.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})
foreach(page IN LISTS pages)
    cmake_path(GET page STEM name)
    file(READ ${page} text)
    if(text MATCHES "```[cC](\\+\\+|xx|PP|c)?\n" AND NOT name MATCHES "^(training|onnx)$")
        message(SEND_ERROR "Mark the C++ of ${page} as cpp. Only mpi/tests and onnx/tests compile whole programs.")
    endif()
    if(name MATCHES "^(weights-and-data|vision)$" AND NOT FLUXNN_HAS_IMAGES)
        fluxnn_skip_test(manual.${name} cpu "built without images")
    elseif(text MATCHES "```cpp\n")
        cmake_path(RELATIVE_PATH page BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
        fluxnn_add_manual_program(manual_${name} ${page} cpp)
        add_test(NAME manual.${name}
            COMMAND sh -c "rm -rf $1 && mkdir $1 && cd $1 && exec \"$0\"" $<TARGET_FILE:manual_${name}> ${name}.files)
        set_tests_properties(manual.${name} PROPERTIES LABELS cpu)
    endif()
endforeach()

target_include_directories(manual_tensors SYSTEM PRIVATE ${FLUXNN_XTENSOR_INCLUDE_DIR})
