set(FLUXNN_ONNX AUTO CACHE STRING "Build fluxnn::onnx: AUTO (if ONNX and protobuf are found), ON or OFF")
set_property(CACHE FLUXNN_ONNX PROPERTY STRINGS AUTO ON OFF)

string(TOUPPER "${FLUXNN_ONNX}" choice)
if(NOT choice MATCHES "^(AUTO|ON|OFF|TRUE|FALSE|YES|NO|1|0)$")
    message(FATAL_ERROR "FLUXNN_ONNX must be AUTO, ON or OFF, not '${FLUXNN_ONNX}'")
elseif(FLUXNN_ONNX)
    include(FindOnnxProto.cmake)
endif()

if(NOT FLUXNN_ONNX_PROTO)
    set(needs "fluxnn::onnx, which needs ONNX and protobuf (Debian: libonnx-dev libprotobuf-dev)")
    if(FLUXNN_ONNX AND NOT choice STREQUAL "AUTO")
        message(FATAL_ERROR "fluxnn: cannot build ${needs}")
    endif()
    message(STATUS "fluxnn: building without ${needs}")
    if(FLUXNN_BUILD_TESTS)
        add_test(NAME onnx COMMAND ${CMAKE_COMMAND} -E echo "built without ONNX")
        set_tests_properties(onnx PROPERTIES LABELS cpu SKIP_REGULAR_EXPRESSION "without ONNX")
    endif()
    return()
endif()

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
add_library(fluxnn_onnx ${sources})
add_library(fluxnn::onnx ALIAS fluxnn_onnx)
fluxnn_set_options(fluxnn_onnx)
set_target_properties(fluxnn_onnx PROPERTIES
    EXPORT_NAME onnx POSITION_INDEPENDENT_CODE ON INSTALL_RPATH "$ORIGIN"
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_include_directories(fluxnn_onnx
    PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> PRIVATE ${PROJECT_SOURCE_DIR}/training/src)
target_link_libraries(fluxnn_onnx PUBLIC fluxnn PRIVATE ${FLUXNN_ONNX_PROTO} protobuf::libprotobuf)
set_source_files_properties(src/file.cpp PROPERTIES COMPILE_DEFINITIONS FLUXNN_VERSION_TEXT="${PROJECT_VERSION}")

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/fluxnn)
install(TARGETS fluxnn_onnx EXPORT fluxnn-onnx-targets)
install(EXPORT fluxnn-onnx-targets NAMESPACE fluxnn:: DESTINATION ${package_dir})
install(FILES FindOnnxProto.cmake DESTINATION ${package_dir})
install(DIRECTORY include/ TYPE INCLUDE)

if(FLUXNN_BUILD_TESTS)
    add_subdirectory(tests)
endif()
