# The tests that need the drivers' doubles, which are built only for Linux.
find_path(ULLAGE_CUDA_INCLUDE_DIR nvml.h PATHS /usr/local/cuda/include REQUIRED
  DOC "The folder of NVIDIA's cuda.h, cudaTypedefs.h and nvml.h")
add_subdirectory(doubles/cuda)
add_subdirectory(doubles/cudart EXCLUDE_FROM_ALL)
add_subdirectory(doubles/hip)
add_subdirectory(doubles/opencl)
add_subdirectory(doubles/metal)

set(doubles ${PROJECT_BINARY_DIR}/doubles)
add_library(uses_hip_doubles INTERFACE)
target_link_libraries(uses_hip_doubles INTERFACE rocm7_headers)
target_compile_definitions(uses_hip_doubles INTERFACE ULLAGE_DOUBLES="${doubles}")
add_dependencies(uses_hip_doubles hip_doubles)

# The back ends, on doubles that they find already loaded.
ullage_tests(backend_tests "ullage;cuda_double;nvml_double;opencl_double;uses_hip_doubles"
  backend/cuda/memory_test.cpp backend/cuda/process_test.cpp backend/cuda/tier_test.cpp
  backend/cuda/timer_test.cpp
  backend/hip/fault_test.cpp backend/hip/release_test.cpp doubles/hip/double_test.cpp
  backend/opencl/opencl_test.cpp backend/opencl/timer_test.cpp
  streams/graph_test.cpp streams/stream_test.cpp transfer/staging_test.cpp
  adapters/torch_allocator_test.cpp
  toolkit/buffer_test.cpp toolkit/guard_test.cpp)
target_link_options(backend_tests PRIVATE LINKER:--no-as-needed)

# The conformance suite runs on the doubles, and then on PoCL as it is.
target_sources(conformance_tests PRIVATE
  backend/conformance/cuda_test.cpp backend/conformance/opencl_kernel.cpp)
target_include_directories(conformance_tests SYSTEM PRIVATE ${ULLAGE_CUDA_INCLUDE_DIR})
target_compile_definitions(conformance_tests PRIVATE CL_TARGET_OPENCL_VERSION=120)
add_dependencies(conformance_tests cuda_double nvml_double hip_doubles metal_double opencl_double)
ullage_discover(conformance_tests ""
  "LD_LIBRARY_PATH=${doubles}/cuda:${doubles}/hip7:${doubles}/nvml:${doubles}/opencl:${doubles}/metal")
ullage_discover(conformance_tests "Rocm5." "LD_LIBRARY_PATH=${doubles}/hip5"
  TEST_FILTER "*/hip_slabs")
ullage_discover(conformance_tests "PoCL." "POCL_DEVICES=pthread" TEST_FILTER "*/opencl")

# A program of its own, because it needs both the double and what libullage does not export.
ullage_tests(driver_tests "ullage_system;cuda_double;nvml_double;uses_hip_doubles"
  backend/cuda/driver_test.cpp backend/declarations_test.cpp backend/hip/declarations.cpp
  backend/hip/apu_test.cpp)
target_compile_definitions(driver_tests PRIVATE CL_TARGET_OPENCL_VERSION=120)
target_link_options(driver_tests PRIVATE LINKER:--no-as-needed)

add_library(rocm5_declarations OBJECT backend/hip/declarations.cpp)
target_include_directories(rocm5_declarations PRIVATE .)
target_link_libraries(rocm5_declarations PRIVATE ullage_base rocm5_headers)
