if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

# Compiling each target as one file takes a third of the time, most of which goes on headers. So
# names in unnamed namespaces must differ within a target. The no-unity preset finds the includes
# that this lets a file leave out.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
endif()

# The build tree has the installed layout, so that the command finds its libraries in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
file(RELATIVE_PATH ULLAGE_BIN_TO_LIB ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
cmake_path(SET CMAKE_LIBRARY_OUTPUT_DIRECTORY NORMALIZE
           ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${ULLAGE_BIN_TO_LIB})

add_compile_options(-Wall -Wextra -Wpedantic -Wconversion -Wshadow)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 sees overlapping copies in every std::string concatenation.
  add_compile_options(-Wno-restrict)
endif()
if(ULLAGE_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()

if(ULLAGE_SANITIZE)
  add_compile_options(-fsanitize=${ULLAGE_SANITIZE} -fno-sanitize-recover=all)
  # We declare the drivers' functions with plain integers and pointers, where they have own types.
  add_compile_options($<$<CXX_COMPILER_ID:Clang,AppleClang>:-fno-sanitize=function>)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${ULLAGE_SANITIZE})
endif()

# A wheel meets C++ runtimes both older and newer than its own, as conda's are. On macOS the
# runtime is the system's, and has no static form.
if(ULLAGE_STATIC_RUNTIME AND NOT APPLE)
  add_link_options($<$<LINK_LANGUAGE:CXX>:-static-libstdc++>)
endif()
