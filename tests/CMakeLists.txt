find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

add_library(ullage_test_support STATIC
  doubles/strict_backend.cpp support/child_process.cpp support/pool_model.cpp)
target_include_directories(ullage_test_support PUBLIC .)
target_link_libraries(ullage_test_support PUBLIC ullage_advise GTest::gmock_main)

function(ullage_tests name library)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE ${library} ullage_test_support rapidcheck)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST
    PROPERTIES TIMEOUT 120 ENVIRONMENT "RC_PARAMS=seed=20261225")
endfunction()

ullage_tests(layer_tests ullage_runtime
  backend/host_backend_test.cpp
  core/file_test.cpp core/size_text_test.cpp
  ledger/host_memory_test.cpp ledger/outside_growth_test.cpp
  placement/placement_test.cpp
  pool/pool_engine_test.cpp pool/pool_fault_test.cpp pool/pool_property_test.cpp
  runtime/idle_watcher_test.cpp
  trace/trace_test.cpp)

# These see only what libullage exports.
ullage_tests(api_tests ullage
  runtime/c_api_test.cpp runtime/pool_test.cpp runtime/process_test.cpp)

# A program of its own, because it replaces the heap.
ullage_tests(heap_tests ullage_advise pool/pool_heap_test.cpp)
