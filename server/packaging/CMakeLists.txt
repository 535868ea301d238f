# What `cmake --install` installs, and the .deb that `cpack` makes of it.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(docs ${PROJECT_SOURCE_DIR}/docs)

install(TARGETS tumble tumble-cli tumble-load)
install(DIRECTORY ${docs}/man/ DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(DIRECTORY ${docs}/examples DESTINATION ${CMAKE_INSTALL_DATADIR}/tumble PATTERN __pycache__ EXCLUDE)
install(DIRECTORY ${docs}/ DESTINATION ${CMAKE_INSTALL_DOCDIR} PATTERN man EXCLUDE PATTERN examples EXCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)
install(FILES tumble.service DESTINATION lib/systemd/system)

# Both descriptions of the client find it from where they are, so any --prefix works.
install(TARGETS tumble_client_shared EXPORT tumble INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/clients/c/include/ TYPE INCLUDE)
install(EXPORT tumble NAMESPACE tumble:: FILE tumble-config.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/tumble)
write_basic_package_version_file(tumble-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tumble-config-version.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/tumble)
file(RELATIVE_PATH libdir_to_includedir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(tumble-client.pc.in tumble-client.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tumble-client.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Tumble project")
set(CPACK_PACKAGE_DESCRIPTION
  "Tumble simulates worlds of rigid bodies and streams them to game clients.\nThis package has the server, its tools and the C client library.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_SOURCE_DIR}/postinst ${CMAKE_CURRENT_SOURCE_DIR}/prerm)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
