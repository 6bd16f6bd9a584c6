file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
fluxnn_unite(sources src)
fluxnn_add_part(training WITHOUT_HOT_LOOPS USES layers inference_build io SOURCES ${sources})
fluxnn_compile_for_size(sources "/checkpoint/|/loop/")
