find_library(ULLAGE_OPENCL_LOADER NAMES libOpenCL.so.1 REQUIRED)
find_path(ULLAGE_OPENCL_INCLUDE_DIR CL/cl.h REQUIRED)
find_package(Threads REQUIRED)

add_library(opencl_shim SHARED
  api_commands.cpp api_events.cpp api_objects.cpp call.cpp command.cpp control.cpp)
target_include_directories(opencl_shim PUBLIC ../..)
target_include_directories(opencl_shim SYSTEM PUBLIC ${ULLAGE_OPENCL_INCLUDE_DIR})
target_compile_definitions(opencl_shim
  PUBLIC CL_TARGET_OPENCL_VERSION=120
  PRIVATE ULLAGE_OPENCL_LOADER="${ULLAGE_OPENCL_LOADER}")
target_link_libraries(opencl_shim PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

# The version script, not visibility, decides what is exported.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(opencl_shim PRIVATE LINKER:-z,nodelete LINKER:--version-script=${exports})
set_target_properties(opencl_shim PROPERTIES
  OUTPUT_NAME OpenCL
  SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/doubles/opencl
  CXX_VISIBILITY_PRESET default
  LINK_DEPENDS ${exports})

# Its own tests race on purpose.
if(NOT ULLAGE_SANITIZE STREQUAL thread)
  ullage_test_program(opencl_shim_tests opencl_shim double_test.cpp)
  ullage_discover(opencl_shim_tests "" "POCL_DEVICES=pthread")
endif()
