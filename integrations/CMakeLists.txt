add_library(ullage_pytorch_cpu MODULE pytorch/cpu_hook.c)
target_include_directories(ullage_pytorch_cpu PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(ullage_pytorch_cpu PRIVATE ULLAGE_SONAME="${ULLAGE_SONAME}")
# PyTorch's exception passes through it; and ISO C frowns on every use of dlsym.
target_compile_options(ullage_pytorch_cpu PRIVATE -fexceptions -Wno-pedantic)
target_link_libraries(ullage_pytorch_cpu PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(ullage_pytorch_cpu PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/ullage)
