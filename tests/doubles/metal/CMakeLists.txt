# A stand-in for Apple's Metal framework and the Objective-C runtime under it.
add_library(metal_double SHARED
  api_commands.cpp api_devices.cpp api_foundation.cpp control.cpp machine.cpp object_table.cpp
  objects.cpp runtime.cpp scheduler.cpp)
target_include_directories(metal_double PUBLIC ../..)

# The version script, not visibility, decides what is exported.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(metal_double PRIVATE LINKER:-z,nodelete LINKER:--version-script=${exports})
set_target_properties(metal_double PROPERTIES
  OUTPUT_NAME MetalDouble
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/doubles/metal
  CXX_VISIBILITY_PRESET default
  LINK_DEPENDS ${exports})

# The double's own tests and the back end's, which finds it already loaded.
set(tests ${PROJECT_SOURCE_DIR}/tests/backend/metal)
ullage_tests(metal_tests "ullage;metal_double" double_test.cpp
  ${tests}/device_test.cpp ${tests}/fault_test.cpp ${tests}/memory_test.cpp
  ${tests}/stream_test.cpp)
