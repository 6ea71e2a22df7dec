# Defines the library wlpeaks_cuda, unless WLPEAKS_CUDA is OFF, or AUTO with no usable nvcc.
set(host_sources api.cpp devices.cpp session.cpp workspace.cpp)
set(kernel_sources chi2.cu levels.cu observing.cu peaks.cu smoothing.cu sums.cu transforms.cu)
list(TRANSFORM host_sources PREPEND csrc/cuda/)
list(TRANSFORM kernel_sources PREPEND csrc/cuda/)

if(WLPEAKS_CUDA STREQUAL "EMULATED")
  add_library(wlpeaks_cuda STATIC ${host_sources} ${kernel_sources} tests/native/cuda/blocks.cpp
                                  tests/native/cuda/streams.cpp)
  set_source_files_properties(${kernel_sources} PROPERTIES LANGUAGE CXX)
  target_include_directories(wlpeaks_cuda PRIVATE tests/native/cuda)
  # Small chunks make small tests stream. ASan cannot follow the fibres' stacks.
  target_compile_definitions(wlpeaks_cuda PRIVATE WLP_CHUNK_BYTES=16384)
  target_compile_options(wlpeaks_cuda PRIVATE -fcf-protection=none --param=asan-stack=0)
  target_link_libraries(wlpeaks_cuda PUBLIC wlpeaks_core Threads::Threads)
  return()
endif()

if(WLPEAKS_CUDA STREQUAL "AUTO")
  include(CheckLanguage)
  check_language(CUDA)
  if(NOT CMAKE_CUDA_COMPILER)
    message(STATUS "wlpeaks: no working nvcc; building for the CPU alone")
    return()
  endif()
elseif(NOT WLPEAKS_CUDA)
  return()
endif()

# Turing, Ampere (whose code Ada also runs) and Hopper, with Hopper's PTX for newer GPUs.
set(architectures_given ${CMAKE_CUDA_ARCHITECTURES} $ENV{CUDAARCHS})
enable_language(CUDA)
if(NOT architectures_given)
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90 CACHE STRING "" FORCE)
endif()
find_package(CUDAToolkit)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12 OR NOT TARGET CUDA::cudart_static)
  set(need "CUDA 12 or later, with its static runtime")
  if(WLPEAKS_CUDA STREQUAL "AUTO")
    message(STATUS "wlpeaks: the GPU needs ${need}; building for the CPU alone")
    return()
  endif()
  message(FATAL_ERROR "wlpeaks needs ${need}")
endif()

add_library(wlpeaks_cuda STATIC ${host_sources} ${kernel_sources} csrc/cuda/driver.cpp)
set_target_properties(wlpeaks_cuda PROPERTIES CUDA_STANDARD 17 CUDA_VISIBILITY_PRESET hidden)
target_compile_options(wlpeaks_cuda PRIVATE
                       "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;-Xptxas=-warn-spills>")
# The static runtime looks for the driver only when it is first used.
target_link_libraries(wlpeaks_cuda PUBLIC wlpeaks_core PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
