file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
fluxnn_unite(sources src)
fluxnn_add_part(autodiff WITHOUT_HOT_LOOPS USES framework SOURCES ${sources})
