find_package(nlohmann_json 3.10 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(hwy 1.0 REQUIRED CONFIG)

# Only its headers are used, so that a wheel needs no further library.
find_path(TOML_INCLUDE_DIR toml++/toml.h REQUIRED)
add_library(tomlplusplus INTERFACE)
target_include_directories(tomlplusplus SYSTEM INTERFACE ${TOML_INCLUDE_DIR})

# LLVM is linked statically and hidden, since Triton brings its own into the same process.
find_program(LLVM_CONFIG llvm-config REQUIRED)
execute_process(COMMAND ${LLVM_CONFIG} --cmakedir
  OUTPUT_VARIABLE llvm_cmake_dir OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(LLVM REQUIRED CONFIG HINTS ${llvm_cmake_dir})
add_library(llvm_support INTERFACE)
target_include_directories(llvm_support SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
# LLVM 14's headers count on the standard ones to bring this in.
target_compile_options(llvm_support INTERFACE "SHELL:-include cstdint")
target_link_libraries(llvm_support INTERFACE LLVMSupport)
target_link_options(llvm_support INTERFACE LINKER:--exclude-libs,ALL LINKER:--as-needed)

# LibTorch comes from the torch that Python imports. Its libraries are taken by path, because the
# config file of a CUDA wheel wants a CUDA toolkit.
if(NOT Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python
   AND NOT DEFINED ENV{VIRTUAL_ENV} AND NOT DEFINED ENV{CONDA_PREFIX})
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python)
endif()
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(
  # -E looks past the environment that pip isolates a build in.
  COMMAND ${Python_EXECUTABLE} -E -c
    "import importlib.util as u, sys; print(u.find_spec('torch').submodule_search_locations[0], sys.prefix, sep=';')"
  OUTPUT_VARIABLE torch_roots OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT torch_roots)
  message(FATAL_ERROR "${Python_EXECUTABLE} has no torch. Install it, or name another Python with "
                      "-DPython_EXECUTABLE=...")
endif()
find_path(TORCH_INCLUDE_DIR ATen/ATen.h
  PATHS ${torch_roots} PATH_SUFFIXES include NO_DEFAULT_PATH NO_CACHE REQUIRED)
add_library(libtorch INTERFACE)
target_include_directories(libtorch SYSTEM INTERFACE ${TORCH_INCLUDE_DIR})
foreach(name torch_cpu c10)
  find_library(${name}_path ${name} PATHS ${torch_roots} PATH_SUFFIXES lib NO_DEFAULT_PATH NO_CACHE REQUIRED)
  # Conda has only a link in the package, and the libraries that it needs lie beside the real file.
  file(REAL_PATH ${${name}_path} real_path)
  target_link_libraries(libtorch INTERFACE ${real_path})
endforeach()
# Conda's LibTorch may need a newer libstdc++ than the compiler's. It is beside it when it runs.
target_link_options(libtorch INTERFACE LINKER:--allow-shlib-undefined)
if(TORCHVET_QUICK_BUILD)
  target_compile_options(libtorch INTERFACE -O0)
  target_precompile_headers(libtorch INTERFACE <ATen/core/Tensor.h> <ATen/core/ivalue.h>)
endif()
