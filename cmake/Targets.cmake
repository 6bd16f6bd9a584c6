# Code without hot loops is smaller at -O2, and no slower.
set(FLUXNN_FOR_COLD_CODE "")
if(CMAKE_CXX_FLAGS_RELEASE MATCHES "-O3")
    set(FLUXNN_FOR_COLD_CODE $<$<CONFIG:Release>:-O2>)
endif()

# The language level and warnings of every target in this project. None of it reaches users' targets.
function(fluxnn_set_options target)
    target_compile_features(${target} PRIVATE cxx_std_20)
    set_target_properties(${target} PROPERTIES
        CXX_EXTENSIONS OFF COMPILE_WARNING_AS_ERROR ${FLUXNN_WARNINGS_AS_ERRORS})
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wpedantic>")
    # g++ takes a source that another includes for a header, and warns of its unnamed namespace.
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>")
    # Clang 22 warns of Boost.Test's __COUNTER__, and at -O1 of a loop that it chose not to unroll.
    if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 22 AND target MATCHES "simd|tests")
        target_compile_options(${target} PRIVATE -Wno-pass-failed -Wno-c2y-extensions)
    endif()
    if(FLUXNN_ARM64)
        # Plain arithmetic rounds as on x86-64, which has no fused multiply-add in its baseline. The notes of -Wpsabi
        # are about linking with g++ 9.
        target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-Wno-psabi>")
    endif()
endfunction()

# Precompiles the usual standard headers, and any others that are given, under FLUXNN_PRECOMPILE_HEADERS.
function(fluxnn_precompile target)
    if(FLUXNN_PRECOMPILE_HEADERS)
        # So that ccache knows the result again.
        target_compile_options(${target} PRIVATE "$<$<COMPILE_LANG_AND_ID:CXX,Clang>:SHELL:-Xclang -fno-pch-timestamp>")
        target_precompile_headers(${target} PRIVATE <algorithm> <atomic> <chrono> <cmath> <filesystem> <functional> <map>
            <memory> <mutex> <optional> <span> <sstream> <unordered_map> <variant> <vector> ${ARGN})
    endif()
endfunction()

# For the sources in `list` that match, whose own time does not count.
function(fluxnn_compile_for_size list pattern)
    list(FILTER ${list} INCLUDE REGEX "${pattern}")
    set_property(SOURCE ${${list}} APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
    set_property(SOURCE ${${list}} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
endfunction()

# In the light build, compiles these sources at another level of optimisation than the rest of their part.
function(fluxnn_optimise_light level)
    if(FLUXNN_LIGHT)
        set_property(SOURCE ${ARGN} APPEND PROPERTY COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:${level}>)
        set_property(SOURCE ${ARGN} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
    endif()
endfunction()

# Takes from `list` either the files that `real` matches, or if `option` is on, their stand-ins.
function(fluxnn_choose_sources list option real stand_ins)
    if(${option})
        list(FILTER ${list} EXCLUDE REGEX "${stand_ins}")
    else()
        list(FILTER ${list} EXCLUDE REGEX "${real}")
    endif()
    set(${list} ${${list}} PARENT_SCOPE)
endfunction()

# One folder of the library, as the object library fluxnn_<name>. It sees the headers of the folders that it USES, and of
# those below them, and no others. Its include/ and src/ lie in each of its FOLDERS, if it has any. The light build
# compiles it for size.
function(fluxnn_add_part name)
    cmake_parse_arguments(PARSE_ARGV 1 part "WITHOUT_HOT_LOOPS" "" "USES;FOLDERS;SOURCES")
    set(target fluxnn_${name})
    add_library(${target} OBJECT ${part_SOURCES})
    fluxnn_set_options(${target})
    set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON VISIBILITY_INLINES_HIDDEN ON)
    if(FLUXNN_LIGHT)
        target_compile_options(${target} PRIVATE -ffunction-sections -fdata-sections $<$<NOT:$<CONFIG:Debug>>:-Os>)
    elseif(part_WITHOUT_HOT_LOOPS)
        target_compile_options(${target} PRIVATE ${FLUXNN_FOR_COLD_CODE})
    endif()
    fluxnn_precompile(${target})
    foreach(used IN LISTS part_USES)
        target_link_libraries(${target} PUBLIC fluxnn_${used})
    endforeach()
    target_sources(fluxnn PRIVATE $<TARGET_OBJECTS:${target}>)
    if(NOT part_FOLDERS)
        set(part_FOLDERS .)
    endif()
    foreach(folder IN LISTS part_FOLDERS)
        cmake_path(ABSOLUTE_PATH folder NORMALIZE)
        cmake_path(APPEND folder include OUTPUT_VARIABLE headers)
        cmake_path(APPEND folder src OUTPUT_VARIABLE private_headers)
        if(EXISTS ${headers})
            target_include_directories(${target} PUBLIC ${headers} PRIVATE ${private_headers})
            target_include_directories(fluxnn INTERFACE $<BUILD_INTERFACE:${headers}>)
            if(FLUXNN_INSTALL)
                install(DIRECTORY ${headers}/ TYPE INCLUDE PATTERN internal EXCLUDE)
            endif()
        endif()
    endforeach()
endfunction()

# A program that uses the library as any user's would.
function(fluxnn_add_program target)
    add_executable(${target} ${ARGN})
    fluxnn_set_options(${target})
    target_link_libraries(${target} PRIVATE fluxnn::fluxnn)
endfunction()
