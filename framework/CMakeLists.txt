file(GLOB core_sources CONFIGURE_DEPENDS src/*.cpp src/plan/*.cpp src/os/*.cpp)
file(GLOB kernel_sources CONFIGURE_DEPENDS src/kernels/*.cpp)
file(GLOB_RECURSE cpu_sources CONFIGURE_DEPENDS src/cpu/*.cpp)
fluxnn_choose_sources(cpu_sources FLUXNN_BLAS "/blas\\.cpp$" "/no_blas\\.cpp$")
fluxnn_choose_sources(cpu_sources FLUXNN_OPENMP "/openmp\\.cpp$" "/no_openmp\\.cpp$")

# The tuned kernels are compiled a second time, for float64.
file(GLOB_RECURSE tuned_sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/src CONFIGURE_DEPENDS src/cpu/tuned/*.cpp)
foreach(source IN LISTS tuned_sources)
    file(CONFIGURE OUTPUT float64/${source} CONTENT "#define FLUXNN_FLOAT64\n#include <${source}>\n")
    list(APPEND cpu_sources ${CMAKE_CURRENT_BINARY_DIR}/float64/${source})
endforeach()

# These checks make the unrolled loops six times as slow to compile. Every access to memory is still checked.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=[a-z,]*undefined")
    set(simd_sources ${cpu_sources})
    list(FILTER simd_sources INCLUDE REGEX "/cpu/tuned/simd/")
    set_source_files_properties(${simd_sources} PROPERTIES COMPILE_OPTIONS
        "-fno-sanitize=null,alignment,object-size,pointer-overflow,vptr;-fno-sanitize-address-use-after-scope")
endif()

# The light build gives up no speed in the SIMD loops or in the code that feeds them float32.
set(fast_sources ${cpu_sources})
list(FILTER fast_sources INCLUDE REGEX "/src/cpu/tuned/|/cpu/tuned/simd/")
fluxnn_optimise_light(-O2 ${kernel_sources} ${cpu_sources})
fluxnn_optimise_light(-O3 ${fast_sources})

fluxnn_add_part(framework SOURCES ${core_sources} ${kernel_sources} ${cpu_sources})
# src/cpu provides the launch.hpp that the kernels include.
target_include_directories(fluxnn_framework PRIVATE src/cpu)
set(libraries hwy::hwy)
if(FLUXNN_OPENMP)
    list(PREPEND libraries OpenMP::OpenMP_CXX)
endif()
target_link_libraries(fluxnn_framework PRIVATE ${libraries})
if(FLUXNN_BLAS)
    target_include_directories(fluxnn_framework SYSTEM PRIVATE ${FLUXNN_XTENSOR_INCLUDE_DIR} ${FLUXNN_XTENSOR_BLAS_INCLUDE_DIR})
    list(APPEND libraries ${FLUXNN_OPENBLAS})
endif()
target_link_libraries(fluxnn PRIVATE ${libraries} ${CMAKE_DL_LIBS})
# Neither flag changes a result. They let the compiler vectorise square roots and selections.
target_compile_options(fluxnn_framework PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-fno-math-errno;-fno-trapping-math>")

# Highway's targets are bits, each processor's best first, so ranges also cover those of later releases. Left out are
# the x86 ones above AVX-512 or below SSE4, which add only size, and the ARM ones above NEON and RISC-V's, since register
# tiles need a vector width that is known when compiling.
target_compile_definitions(fluxnn_framework PRIVATE "HWY_DISABLED_TARGETS=((HWY_AVX3-1)|(HWY_NEON-HWY_SSSE3)|HWY_RVV)")
if(FLUXNN_ARM64)
    # Every such processor has NEON, and Highway's variants of it differ only in instructions that we do not use.
    target_compile_definitions(fluxnn_framework PRIVATE HWY_COMPILE_ONLY_STATIC)
endif()

add_subdirectory(src/${FLUXNN_GPU_FOLDER})
