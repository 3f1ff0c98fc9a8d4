# Stand-ins for NVIDIA's libraries. Each has a folder to itself, so that a test can put either or
# both on the library path.
function(ullage_vendor_double target name folder)
  add_library(${target} SHARED ${ARGN})
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  # NVIDIA's headers say nothing of visibility, so the version script decides it.
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} SUFFIX .so.1 CXX_VISIBILITY_PRESET default LINK_DEPENDS ${exports}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/doubles/${folder})
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
  target_link_options(${target} PRIVATE
    LINKER:-z,nodelete LINKER:-Bsymbolic-functions LINKER:--version-script=${exports})
  target_include_directories(${target} PUBLIC ../..)
  target_include_directories(${target} SYSTEM PUBLIC ${ULLAGE_CUDA_INCLUDE_DIR})
endfunction()

# The HIP double has a copy of this too.
add_library(driver_model OBJECT
  api_allocation.cpp api_devices.cpp api_errors.cpp api_graphs.cpp api_streams.cpp
  api_virtual_memory.cpp api_work.cpp capture_rules.cpp control.cpp descriptors.cpp driver.cpp
  entry_points.cpp gate.cpp memory.cpp scheduler.cpp settings.cpp storage.cpp streams.cpp)
set_target_properties(driver_model PROPERTIES CXX_VISIBILITY_PRESET default)
target_compile_options(driver_model PUBLIC -fno-semantic-interposition)
target_include_directories(driver_model PUBLIC ../..)
target_include_directories(driver_model SYSTEM PUBLIC ${ULLAGE_CUDA_INCLUDE_DIR})
# Every copied byte passes through this file, in debug builds too.
set_source_files_properties(storage.cpp PROPERTIES COMPILE_OPTIONS -O3)

ullage_vendor_double(cuda_double cuda cuda
  $<TARGET_OBJECTS:driver_model> api_modules.cpp operators.cpp sharing.cpp)
ullage_vendor_double(nvml_double nvidia-ml nvml nvml.cpp)
target_link_libraries(nvml_double PRIVATE cuda_double)

ullage_tests(cuda_double_tests "cuda_double;nvml_double;${CMAKE_DL_LIBS}"
  memory_test.cpp stream_test.cpp)
