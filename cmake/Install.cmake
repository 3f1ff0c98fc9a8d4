include(CMakePackageConfigHelpers)

install(TARGETS ullage_cli)

if(SKBUILD)
  # A wheel cannot hold symbolic links, so the library goes in once, under its soname.
  install(PROGRAMS $<TARGET_FILE:ullage> DESTINATION ${CMAKE_INSTALL_LIBDIR}
          RENAME ${ULLAGE_LIBRARY_FILE})
  return()
endif()

install(TARGETS ullage EXPORT ullage INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ullage TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ullage)
install(EXPORT ullage NAMESPACE ullage:: FILE ullageConfig.cmake DESTINATION ${config_folder})
write_basic_package_version_file(ullageConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/ullageConfigVersion.cmake DESTINATION ${config_folder})

# Paths are relative to the file itself, so that `cmake --install --prefix` needs no rebuild.
file(RELATIVE_PATH ULLAGE_LIB_TO_INCLUDE ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/ullage.pc.in ullage.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/ullage.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
