file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
fluxnn_add_part(training USES layers SOURCES ${sources})
target_link_libraries(fluxnn_training PRIVATE ZLIB::ZLIB nlohmann_json::nlohmann_json)
target_include_directories(fluxnn_training SYSTEM PRIVATE ${FLUXNN_STB_INCLUDE_DIR})
