# What differs between compilers, linkers and systems.
if(MSVC)
    message(FATAL_ERROR "fluxnn itself is built with clang++ or MinGW's g++, not with cl or clang-cl. "
        "See the section on Windows in docs/platforms.md.")
endif()

set(processor "${CMAKE_SYSTEM_PROCESSOR}")
if(APPLE AND CMAKE_OSX_ARCHITECTURES)
    set(processor "${CMAKE_OSX_ARCHITECTURES}")
endif()
string(REGEX MATCH "^(aarch64|arm64|ARM64)$" FLUXNN_ARM64 "${processor}")
string(REGEX MATCH "^(x86_64|AMD64)$" FLUXNN_X86_64 "${processor}")

# How the linker drops what nothing calls, and how an installed file names its own folder.
set(FLUXNN_DROP_UNUSED LINKER:--gc-sections)
set(FLUXNN_ORIGIN "$ORIGIN")
if(APPLE)
    set(FLUXNN_DROP_UNUSED LINKER:-dead_strip)
    set(FLUXNN_ORIGIN @loader_path)
elseif(EMSCRIPTEN OR CMAKE_CXX_SIMULATE_ID STREQUAL "MSVC")
    set(FLUXNN_DROP_UNUSED "")
endif()

# A DLL cannot share its thread-local variables, and WebAssembly is linked as a whole.
if(BUILD_SHARED_LIBS AND (WIN32 OR EMSCRIPTEN))
    message(NOTICE "fluxnn: the library is static on this system, whatever BUILD_SHARED_LIBS says")
    set(BUILD_SHARED_LIBS OFF)
endif()

if(LINUX)
    add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition>")
elseif(WIN32)
    add_compile_definitions(NOMINMAX)
    if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
        # g++ does not align AVX values on Windows' stack, and a unit has more sections than a plain object file holds.
        add_compile_options(-Wa,-muse-unaligned-vector-move,-mbig-obj)
    endif()
elseif(EMSCRIPTEN)
    set(FLUXNN_FOR_WEBASSEMBLY -msimd128 -fwasm-exceptions)
    # The usual stack of 64 KB is too small for a tape and a kernel's tiles.
    set(FLUXNN_FOR_WEBASSEMBLY_LINK -fwasm-exceptions -sALLOW_MEMORY_GROWTH -sSTACK_SIZE=2MB)
    add_compile_options(${FLUXNN_FOR_WEBASSEMBLY})
endif()

# Gives a library what the programs that use it need on this system.
function(fluxnn_pass_on_platform_options target)
    if(EMSCRIPTEN)
        target_compile_options(${target} INTERFACE ${FLUXNN_FOR_WEBASSEMBLY})
        target_link_options(${target} INTERFACE ${FLUXNN_FOR_WEBASSEMBLY_LINK})
    elseif(WIN32)
        target_compile_options(${target} INTERFACE "$<$<CXX_COMPILER_ID:MSVC>:/Zc:preprocessor>") # for FLUXNN_LAYER
    endif()
endfunction()
