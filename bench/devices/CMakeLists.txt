# Each is one file, and takes its vendor's headers from where the tests found them.
add_executable(ullage_opencl_cost opencl_cost.cpp)
target_compile_definitions(ullage_opencl_cost PRIVATE CL_TARGET_OPENCL_VERSION=120)
target_link_libraries(ullage_opencl_cost PRIVATE ullage ullage_json ${ULLAGE_OPENCL_LOADER})

add_executable(ullage_cuda_cost cuda_cost.cpp)
target_include_directories(ullage_cuda_cost SYSTEM PRIVATE ${ULLAGE_CUDA_INCLUDE_DIR})
target_link_libraries(ullage_cuda_cost PRIVATE ullage ullage_json ${CMAKE_DL_LIBS})
