file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
fluxnn_unite(sources src)
fluxnn_add_part(layers WITHOUT_HOT_LOOPS USES autodiff SOURCES ${sources})
fluxnn_compile_for_size(sources "/inspection/")
