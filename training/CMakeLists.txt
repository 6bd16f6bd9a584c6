file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
fluxnn_add_part(training USES layers SOURCES ${sources})
target_link_libraries(fluxnn_training PRIVATE ZLIB::ZLIB)
