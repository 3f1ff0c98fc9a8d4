find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind 3 CONFIG REQUIRED)

# Our warnings are for our own code, and nanobind builds its library here too.
get_directory_property(our_options COMPILE_OPTIONS)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "")
nanobind_add_module(_native NB_SUPPRESS_WARNINGS NB_DOMAIN ullage
  binding/arrays.cpp binding/buffers.cpp binding/callbacks.cpp binding/figures.cpp
  binding/module.cpp binding/observers.cpp)
nanobind_add_module(_commands NB_SUPPRESS_WARNINGS NB_DOMAIN ullage_commands binding/commands.cpp)
set(modules _native _commands)
foreach(module ${modules})
  target_compile_options(${module} PRIVATE ${our_options})
  ullage_limit_exports(${module} exports.map)
  if(NOT APPLE)
    # The older tag lets the interpreter's own search path count, where conda keeps its C++ runtime.
    target_link_options(${module} PRIVATE LINKER:--disable-new-dtags)
  endif()
endforeach()
target_link_libraries(_native PRIVATE ullage)
target_include_directories(_native PRIVATE ${PROJECT_SOURCE_DIR}/src)
# It links the layers themselves, so that libullage need not export their insides.
target_link_libraries(_commands PRIVATE ullage_commands)
add_dependencies(ullage_cli _commands)

if(SKBUILD)
  set_target_properties(_native PROPERTIES INSTALL_RPATH ${ULLAGE_OWN_FOLDER}/${CMAKE_INSTALL_LIBDIR})
  install(TARGETS ${modules} LIBRARY DESTINATION .)
  return()
endif()

# The build tree holds a package too, made of links, for putting on PYTHONPATH.
set(package ${CMAKE_CURRENT_BINARY_DIR}/ullage)
set_target_properties(${modules} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
# A module that has since been removed must not leave its link behind.
file(GLOB old_links ${package}/*.py)
if(old_links)
  file(REMOVE ${old_links})
endif()
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/ullage ullage/*)
list(REMOVE_ITEM entries __pycache__)
foreach(entry ${entries})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/ullage/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${package}/lib SYMBOLIC)

# The build tree's launcher starts the front with this Python, and finds its libraries beside it.
set_target_properties(ullage_cli PROPERTIES ULLAGE_PYTHON ${Python_EXECUTABLE})
set(ULLAGE_FRONT_PACKAGES "" CACHE PATH "A folder with click, rich and xopen, if Python lacks them")
if(ULLAGE_FRONT_PACKAGES)
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${ULLAGE_FRONT_PACKAGES} ${ULLAGE_FRONT_PACKAGES}/[a-z]*)
  foreach(entry ${entries})
    file(CREATE_LINK ${ULLAGE_FRONT_PACKAGES}/${entry} ${CMAKE_CURRENT_BINARY_DIR}/${entry} SYMBOLIC)
  endforeach()
endif()
