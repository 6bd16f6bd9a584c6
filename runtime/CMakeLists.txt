# fluxnn::runtime: the library's own sources for loading and running a saved model, compiled for size and without what
# only training needs. It exports the C interface alone, so it can share a program with any version of the library.
set(FLUXNN_RUNTIME AUTO CACHE STRING "Build fluxnn::runtime: AUTO (unless the build is light), ON or OFF")
fluxnn_check_choice(FLUXNN_RUNTIME)
if(NOT FLUXNN_RUNTIME)
    if(FLUXNN_BUILD_TESTS)
        fluxnn_skip_test(runtime.c_program cpu "built without fluxnn::runtime")
    endif()
    return()
endif()

set(root ${PROJECT_SOURCE_DIR})
file(GLOB_RECURSE cold CONFIGURE_DEPENDS ${root}/framework/*.cpp ${root}/inference/run/*.cpp)
list(APPEND cold ${root}/io/src/arrays/safetensors.cpp ${root}/io/src/bytes/elements.cpp ${root}/io/src/bytes/input.cpp
    ${root}/io/src/bytes/output.cpp ${root}/io/src/text/encoding.cpp ${root}/backends/cuda/absent/no_cuda.cpp)
if(FLUXNN_XBYAK_FOUND)
    file(GLOB generators CONFIGURE_DEPENDS ${root}/backends/cpu/generated/*.cpp)
    list(APPEND cold ${generators})
endif()
file(GLOB general CONFIGURE_DEPENDS ${root}/backends/general/*.cpp ${root}/backends/cpu/*.cpp)
file(GLOB tuned CONFIGURE_DEPENDS ${root}/backends/cpu/tuned/*.cpp)
set(tuned_float64 ${tuned})
fluxnn_unite(cold ${root})
fluxnn_unite(general ${root})
fluxnn_unite(tuned ${root})
fluxnn_unite(tuned_float64 ${root} FOLDER float64 FIRST "#define FLUXNN_FLOAT64\n")

add_library(fluxnn_runtime SHARED ${cold} ${general} ${tuned} ${tuned_float64} $<TARGET_OBJECTS:fluxnn_simd>)
add_library(fluxnn::runtime ALIAS fluxnn_runtime)
fluxnn_set_options(fluxnn_runtime)
set_target_properties(fluxnn_runtime PROPERTIES EXPORT_NAME runtime VISIBILITY_INLINES_HIDDEN ON DEFINE_SYMBOL ""
    VERSION ${PROJECT_VERSION} SOVERSION 1 LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_include_directories(fluxnn_runtime
    PUBLIC $<BUILD_INTERFACE:${root}/inference/run/include>
    PRIVATE ${root} ${root}/framework $<TARGET_PROPERTY:fluxnn_io,INCLUDE_DIRECTORIES>
        $<TARGET_PROPERTY:fluxnn_framework,INCLUDE_DIRECTORIES> ${root}/inference/run/src)
target_compile_definitions(fluxnn_runtime PRIVATE FLUXNN_ONLY_INFERENCE)
target_compile_options(fluxnn_runtime PRIVATE
    -fno-semantic-interposition -ffunction-sections -fdata-sections $<$<NOT:$<CONFIG:Debug>>:-Os>)
set_property(SOURCE ${tuned} APPEND PROPERTY COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O2>)
target_link_libraries(fluxnn_runtime PRIVATE
    $<BUILD_INTERFACE:fluxnn_kernel_options> Threads::Threads Iconv::Iconv nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
# Binding every function at once keeps the loader out of the first call.
target_link_options(fluxnn_runtime PRIVATE
    LINKER:--gc-sections,--as-needed,-z,now LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

if(FLUXNN_INSTALL)
    install(TARGETS fluxnn_runtime EXPORT fluxnn-runtime-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
    install(EXPORT fluxnn-runtime-targets NAMESPACE fluxnn:: DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/fluxnn)
endif()
if(FLUXNN_BUILD_TESTS)
    add_subdirectory(tests)
endif()
