# libtorchvet_cuda, which the runtime opens when it first meets a CUDA tensor.
include(CheckLanguage)
# Machine code for each, and PTX that the driver compiles for later GPUs.
set(CMAKE_CUDA_ARCHITECTURES 80-real 90 CACHE STRING "The GPUs to build the probe kernel for")
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  message(STATUS "There is no nvcc, so CUDA tensors will be probed through ATen")
  return()
endif()
enable_language(CUDA)

# The folder above adds flags that are for the C++ compiler.
set_directory_properties(PROPERTIES COMPILE_OPTIONS "")
add_library(torchvet_cuda MODULE gpu.cu)
target_link_options(torchvet_cuda PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(torchvet_cuda PROPERTIES
  CUDA_STANDARD 20  # The newest that nvcc has. It holds for the headers that gpu.cu includes.
  CUDA_RUNTIME_LIBRARY Static
  CUDA_VISIBILITY_PRESET hidden
  CUDA_COMPILER_LAUNCHER "${CMAKE_CXX_COMPILER_LAUNCHER}"
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_dependencies(torchvet_checks torchvet_cuda)

if(SKBUILD)
  install(TARGETS torchvet_cuda LIBRARY DESTINATION torchvet/lib)
else()
  install(TARGETS torchvet_cuda LIBRARY DESTINATION lib)
endif()
