# The code that only macOS gets, compiled again so that it can be tested on Linux too.
set(run_sources launcher/command_line.cpp launcher/exec.cpp launcher/run_macos.cpp)
list(TRANSFORM run_sources PREPEND ${PROJECT_SOURCE_DIR}/)
ullage_tests(macos_tests ullage_core run_test.cpp ${run_sources})
target_include_directories(macos_tests PRIVATE ${PROJECT_SOURCE_DIR})

if(NOT APPLE)
  # The list has all that the tests use of these layers, so none of Linux's versions is linked.
  set(host_sources
    backend/host/host_backend.cpp backend/host/host_pages.cpp
    backend/host/system_memory_macos.cpp backend/host/system_memory_posix.cpp
    system/cgroup.cpp system/host_memory_macos.cpp system/outside_growth.cpp)
  list(TRANSFORM host_sources PREPEND ${PROJECT_SOURCE_DIR}/src/)
  target_sources(macos_tests PRIVATE
    darwin_figures.cpp darwin_memory.cpp host_test.cpp ../../support/child_process.cpp
    ${host_sources})
  target_include_directories(macos_tests SYSTEM PRIVATE darwin)
endif()
