find_library(ULLAGE_OPENCL_LOADER NAMES libOpenCL.so.1 REQUIRED)
find_path(ULLAGE_OPENCL_INCLUDE_DIR CL/cl.h REQUIRED)
find_package(Threads REQUIRED)

add_library(opencl_double SHARED
  api_commands.cpp api_events.cpp api_objects.cpp call.cpp command.cpp control.cpp)
target_include_directories(opencl_double PUBLIC ../..)
target_include_directories(opencl_double SYSTEM PUBLIC ${ULLAGE_OPENCL_INCLUDE_DIR})
target_compile_definitions(opencl_double
  PUBLIC CL_TARGET_OPENCL_VERSION=120
  PRIVATE ULLAGE_OPENCL_LOADER="${ULLAGE_OPENCL_LOADER}")
target_link_libraries(opencl_double PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

# The version script, not visibility, decides what is exported.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(opencl_double PRIVATE LINKER:-z,nodelete LINKER:--version-script=${exports})
set_target_properties(opencl_double PROPERTIES
  OUTPUT_NAME OpenCL
  SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/doubles/opencl
  CXX_VISIBILITY_PRESET default
  LINK_DEPENDS ${exports})

# Its own tests race on purpose.
if(NOT ULLAGE_SANITIZE STREQUAL thread)
  ullage_test_program(opencl_double_tests opencl_double double_test.cpp)
  ullage_discover(opencl_double_tests "" "POCL_DEVICES=pthread")
endif()
