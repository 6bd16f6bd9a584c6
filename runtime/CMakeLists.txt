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
fluxnn_choose_sources(cold WIN32 "/system/src/windows/" "/system/src/posix/")
list(APPEND cold ${root}/io/src/arrays/safetensors.cpp ${root}/io/src/bytes/elements.cpp ${root}/io/src/bytes/input.cpp
    ${root}/io/src/bytes/output.cpp ${root}/io/src/text/words.cpp ${root}/backends/cuda/absent/no_cuda.cpp)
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

set(kind SHARED)
if(EMSCRIPTEN)
    set(kind STATIC)
endif()
add_library(fluxnn_runtime ${kind} ${cold} ${general} ${tuned} ${tuned_float64} $<TARGET_OBJECTS:fluxnn_simd>)
add_library(fluxnn::runtime ALIAS fluxnn_runtime)
fluxnn_set_options(fluxnn_runtime)
set_target_properties(fluxnn_runtime PROPERTIES EXPORT_NAME runtime VISIBILITY_INLINES_HIDDEN ON DEFINE_SYMBOL ""
    VERSION ${PROJECT_VERSION} SOVERSION 1)
target_include_directories(fluxnn_runtime
    PUBLIC $<BUILD_INTERFACE:${root}/inference/run/include>
    PRIVATE ${root} ${root}/framework $<TARGET_PROPERTY:fluxnn_io,INCLUDE_DIRECTORIES>
        $<TARGET_PROPERTY:fluxnn_framework,INCLUDE_DIRECTORIES> ${root}/inference/run/src)
target_compile_definitions(fluxnn_runtime PRIVATE FLUXNN_ONLY_INFERENCE)
target_compile_options(fluxnn_runtime PRIVATE
    -ffunction-sections -fdata-sections $<$<NOT:$<CONFIG:Debug>>:-Os>)
set_property(SOURCE ${tuned} APPEND PROPERTY COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O2>)
target_link_libraries(fluxnn_runtime PRIVATE
    $<BUILD_INTERFACE:fluxnn_kernel_options> Threads::Threads nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_link_options(fluxnn_runtime PRIVATE ${FLUXNN_DROP_UNUSED})

# Each linker has its own way to export the C interface alone.
set(header ${root}/inference/run/include/fluxnn/runtime.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
file(STRINGS ${header} functions REGEX "^[a-z].* fluxnn_[a-z_]+\\(")
list(TRANSFORM functions REPLACE "^[^(]* (fluxnn_[a-z_]+)\\(.*" "\\1")
if(WIN32)
    list(JOIN functions "\n" lines)
    file(CONFIGURE OUTPUT exports.def CONTENT "EXPORTS\n${lines}\n")
    target_sources(fluxnn_runtime PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/exports.def)
    set_target_properties(fluxnn_runtime PROPERTIES PREFIX "")
    if(MINGW)
        target_link_options(fluxnn_runtime PRIVATE -static) # so that the compiler's own DLLs need not ship with it
    endif()
elseif(APPLE)
    list(JOIN functions "\n_" lines)
    file(CONFIGURE OUTPUT exports.txt CONTENT "_${lines}\n")
    target_link_options(fluxnn_runtime PRIVATE LINKER:-exported_symbols_list,${CMAKE_CURRENT_BINARY_DIR}/exports.txt)
elseif(EMSCRIPTEN)
    fluxnn_pass_on_platform_options(fluxnn_runtime)
else()
    file(CONFIGURE OUTPUT exports.map CONTENT "{ global: ${functions}; local: *; };\n")
    # Binding every function at once keeps the loader out of the first call.
    target_link_options(fluxnn_runtime PRIVATE
        LINKER:--as-needed,-z,now LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map)
endif()

if(FLUXNN_INSTALL)
    install(TARGETS fluxnn_runtime EXPORT fluxnn-runtime-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
    install(EXPORT fluxnn-runtime-targets NAMESPACE fluxnn:: DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/fluxnn)
endif()
if(FLUXNN_BUILD_TESTS)
    add_subdirectory(tests)
endif()
