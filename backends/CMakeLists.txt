file(GLOB general_sources CONFIGURE_DEPENDS general/*.cpp cpu/*.cpp)
file(GLOB tuned_sources CONFIGURE_DEPENDS cpu/tuned/*.cpp)
file(GLOB simd_sources CONFIGURE_DEPENDS cpu/tuned/simd/*.cpp)
if(FLUXNN_XBYAK_FOUND)
    file(GLOB generator_sources CONFIGURE_DEPENDS cpu/generated/*.cpp)
    fluxnn_unite(generator_sources .)
endif()

# The tuned kernels are compiled a second time, for float64. A SIMD file includes itself for each target, so stays alone.
set(tuned_float64 ${tuned_sources})
set(simd_float64 ${simd_sources})
fluxnn_unite(tuned_float64 . FOLDER float64 FIRST "#define FLUXNN_FLOAT64\n")
fluxnn_unite(simd_float64 . FOLDER float64 FIRST "#define FLUXNN_FLOAT64\n" AT_MOST 1)
fluxnn_unite(general_sources .)
fluxnn_unite(tuned_sources .)
list(APPEND simd_sources ${simd_float64})

# These checks make the unrolled loops six times as slow to compile. Every access to memory is still checked.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=[a-z,]*undefined")
    set_source_files_properties(${simd_sources} PROPERTIES COMPILE_OPTIONS
        "-fno-sanitize=null,alignment,object-size,pointer-overflow,vptr;-fno-sanitize-address-use-after-scope")
endif()

# The light build gives up no speed in float32's SIMD loops or in the code that feeds them.
fluxnn_optimise_light(-O2 ${general_sources})
fluxnn_optimise_light(-O3 ${tuned_sources} ${simd_sources})
fluxnn_optimise_light(-O2 ${simd_float64})

# float64's time goes into its SIMD loops, and the generator's into the code that it writes.
set(cold_sources ${tuned_float64} ${generator_sources})
fluxnn_compile_for_size(cold_sources .)

add_library(fluxnn_kernel_options INTERFACE)
# cpu provides the launch.hpp that the kernels include.
target_include_directories(fluxnn_kernel_options INTERFACE . cpu)
target_link_libraries(fluxnn_kernel_options INTERFACE hwy::hwy)
if(FLUXNN_XBYAK_FOUND)
    target_include_directories(fluxnn_kernel_options SYSTEM INTERFACE ${FLUXNN_XBYAK_INCLUDE_DIR})
    target_compile_definitions(fluxnn_kernel_options INTERFACE FLUXNN_XBYAK)
endif()
# Neither flag changes a result. They let the compiler vectorise square roots and selections.
target_compile_options(fluxnn_kernel_options INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:-fno-math-errno;-fno-trapping-math>")

fluxnn_add_part(backends USES framework SOURCES ${general_sources} ${tuned_sources} ${tuned_float64} ${generator_sources})
# fluxnn::runtime links these objects too, and leaves out the functions that it does not call.
fluxnn_add_part(simd USES framework SOURCES ${simd_sources})
target_compile_options(fluxnn_simd PRIVATE -ffunction-sections -fdata-sections)
foreach(part backends simd)
    target_link_libraries(fluxnn_${part} PRIVATE fluxnn_kernel_options)
endforeach()
target_link_libraries(fluxnn PRIVATE hwy::hwy)

# Highway's targets are bits, each processor's best first, so ranges also cover those of later releases. Left out are
# the x86 ones above AVX-512 or below SSE4, which add only size, and the ARM ones above NEON and RISC-V's, since register
# tiles need a vector width that is known when compiling. float64 also goes without SSE4, whose vectors hold only two.
set(unused_targets "(HWY_AVX3-1)|(HWY_NEON-HWY_SSSE3)|HWY_RVV")
set_property(SOURCE ${simd_sources} PROPERTY COMPILE_DEFINITIONS "HWY_DISABLED_TARGETS=(${unused_targets})")
set_property(SOURCE ${simd_float64} PROPERTY COMPILE_DEFINITIONS "HWY_DISABLED_TARGETS=(${unused_targets}|HWY_SSE4)")
if(FLUXNN_ARM64 OR EMSCRIPTEN)
    # Every ARM processor has NEON, whose variants differ only in instructions that we do not use. WebAssembly has one kind.
    target_compile_definitions(fluxnn_kernel_options INTERFACE HWY_COMPILE_ONLY_STATIC)
endif()

add_subdirectory(${FLUXNN_GPU_FOLDER})
