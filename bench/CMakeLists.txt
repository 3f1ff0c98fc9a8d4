find_path(ULLAGE_VMA_INCLUDE_DIR vk_mem_alloc.h PATH_SUFFIXES vma REQUIRED)

add_executable(ullage_pair_cost pair_cost/main.cpp pair_cost/script.cpp pair_cost/vma.cpp)
set_source_files_properties(pair_cost/vma.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(ullage_pair_cost SYSTEM PRIVATE ${ULLAGE_VMA_INCLUDE_DIR})
target_compile_definitions(ullage_pair_cost PRIVATE VMA_STATIC_VULKAN_FUNCTIONS=0)
target_link_libraries(ullage_pair_cost PRIVATE ullage ullage_trace ullage_json)

add_executable(ullage_malloc_cost malloc_cost.cpp)
target_link_libraries(ullage_malloc_cost PRIVATE ullage_json)

add_executable(ullage_read_cost read_cost/main.cpp)
target_link_libraries(ullage_read_cost PRIVATE ullage_analysis)

add_subdirectory(replay)
