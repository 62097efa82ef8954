cmake_minimum_required(VERSION 4.4)
project(torchvet VERSION 0.1.0 LANGUAGES C CXX)

option(TORCHVET_TESTS "Build the tests and benchmarks" OFF)
option(TORCHVET_QUICK_BUILD "Compile what includes LibTorch fast, and unoptimised" OFF)
option(TORCHVET_FUZZ "Build the fuzzers, with Clang; all code gets ASan and UBSan" OFF)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "torchvet needs GCC 16 or later, and ${CMAKE_CXX_COMPILER} is "
                      "${CMAKE_CXX_COMPILER_VERSION}. Name a newer one in CC and CXX")
endif()

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# Where libtorchvet_cuda is looked for.
set(CMAKE_BUILD_RPATH ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_INSTALL_RPATH "$ORIGIN/lib;$ORIGIN/../lib")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

include(cmake/Dependencies.cmake)

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers
  $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
include_directories(${PROJECT_SOURCE_DIR})

if(TORCHVET_FUZZ)
  include(fuzz/Sanitizers.cmake)
endif()

# One library for each folder. Only those that link `libtorch` can include its headers.
function(torchvet_library folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/(main|finding)\\.cpp$")
  list(REMOVE_ITEM sources ${request_sources})
  add_library(torchvet_${folder} STATIC ${sources})
  target_link_libraries(torchvet_${folder} PUBLIC ${ARGN})
endfunction()

add_library(torchvet_findings STATIC passes/finding.cpp)
target_link_libraries(torchvet_findings PUBLIC torchvet_ir)

torchvet_library(ir llvm_support)
torchvet_library(passes torchvet_ir torchvet_findings)
torchvet_library(reports torchvet_findings nlohmann_json::nlohmann_json)
include(cmake/PageFiles.cmake)
torchvet_library(bridge torchvet_ir libtorch)
torchvet_library(frontend torchvet_bridge nlohmann_json::nlohmann_json)
torchvet_library(runtime torchvet_bridge torchvet_passes hwy::hwy ${CMAKE_DL_LIBS})
# By flag and not by path, so that the OpenMP library is the one that LibTorch has loaded.
target_compile_options(torchvet_runtime PUBLIC ${OpenMP_CXX_FLAGS})
target_link_options(torchvet_runtime PUBLIC ${OpenMP_CXX_FLAGS})

# The part of the driver that reads what is asked for. It has no LibTorch, and so starts at once.
set(request_sources arguments.cpp configuration.cpp files.cpp option_table.cpp options.cpp
  request.cpp settings_file.cpp spelling.cpp targets.cpp terminal.cpp)
list(TRANSFORM request_sources PREPEND ${PROJECT_SOURCE_DIR}/driver/)
add_library(torchvet_request STATIC ${request_sources})
target_link_libraries(torchvet_request PUBLIC torchvet_passes torchvet_reports
  PRIVATE CLI11::CLI11 tomlplusplus)
torchvet_library(driver torchvet_request torchvet_frontend torchvet_runtime)
set_source_files_properties(driver/options.cpp PROPERTIES
  COMPILE_DEFINITIONS TORCHVET_VERSION="${PROJECT_VERSION}")

# LLVM 14's Threading.h includes <ciso646>.
set_source_files_properties(driver/command_line.cpp PROPERTIES COMPILE_OPTIONS -Wno-cpp)

add_executable(torchvet driver/main.cpp)
add_executable(torchvet-engine driver/engine/main.cpp)
target_link_libraries(torchvet PRIVATE torchvet_request)
target_link_libraries(torchvet-engine PRIVATE torchvet_driver)
target_compile_definitions(torchvet PRIVATE ENGINE_NAME="$<TARGET_FILE_NAME:torchvet-engine>")
add_dependencies(torchvet torchvet-engine)

# For C++ programs that load instrumented TorchScript.
add_library(torchvet_checks SHARED runtime/library/main.cpp)
target_link_libraries(torchvet_checks PRIVATE torchvet_runtime)
set_target_properties(torchvet_checks PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_subdirectory(cuda)
add_subdirectory(python)

if(TORCHVET_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
if(TORCHVET_FUZZ)
  add_subdirectory(fuzz)
endif()
