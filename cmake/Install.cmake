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

# For pkg-config, whose users link a static library's dependencies themselves.
set(pc_dependencies "")
if(FLUXNN_LIBRARY_TYPE STREQUAL "STATIC_LIBRARY")
    list(APPEND pc_dependencies -L$<TARGET_FILE_DIR:hwy::hwy> -lhwy -pthread)
    if(FLUXNN_LIGHT)
        string(REPLACE LINKER: -Wl, drop_unused "${FLUXNN_DROP_UNUSED}")
        list(APPEND pc_dependencies ${drop_unused})
    endif()
    get_target_property(plain_libraries fluxnn LINK_LIBRARIES)
    list(FILTER plain_libraries EXCLUDE REGEX "::")
    list(TRANSFORM plain_libraries PREPEND -l REGEX "^[^/]")
    list(APPEND pc_dependencies ${plain_libraries})
    if(FLUXNN_ZIP) # after libzip, which needs it
        list(APPEND pc_dependencies -L$<TARGET_FILE_DIR:ZLIB::ZLIB> -lz)
    endif()
endif()
list(JOIN pc_dependencies " " pc_dependencies)
file(RELATIVE_PATH pc_include_dir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/fluxnn.pc.in fluxnn.pc.in @ONLY)
file(GENERATE OUTPUT fluxnn-$<CONFIG>.pc INPUT ${PROJECT_BINARY_DIR}/fluxnn.pc.in)
install(FILES ${PROJECT_BINARY_DIR}/fluxnn-$<CONFIG>.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig RENAME fluxnn.pc)
