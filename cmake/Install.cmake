include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/fluxnn)
get_target_property(FLUXNN_LIBRARY_TYPE fluxnn TYPE)

install(TARGETS fluxnn EXPORT fluxnn-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT fluxnn-targets NAMESPACE fluxnn:: DESTINATION ${package_dir})
configure_package_config_file(cmake/fluxnn-config.cmake.in fluxnn-config.cmake INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(fluxnn-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/fluxnn-config.cmake ${PROJECT_BINARY_DIR}/fluxnn-config-version.cmake
    DESTINATION ${package_dir})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/fluxnn)
