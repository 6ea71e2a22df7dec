cmake_minimum_required(VERSION 3.24...4.1)
project(wlpeaks LANGUAGES CXX)

set(WLPEAKS_CUDA AUTO CACHE STRING "AUTO, ON, OFF, or for tests EMULATED")
option(WLPEAKS_PYTHON "Build the Python extensions" ON)
option(WLPEAKS_BENCHMARKS "Build bench/kernels.cpp (needs Google Benchmark)" OFF)
option(WLPEAKS_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(WLPEAKS_EMULATE_AVX512 "For tests: run the AVX-512 source on AVX2 (needs SIMDe)" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Link-time optimisation could move code between instruction sets.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

find_package(Threads REQUIRED)
include_directories(csrc)
# With no fused multiply-add, every back end rounds alike.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fno-math-errno;-Wall;-Wextra>")
if(WLPEAKS_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -O1 -g1)
  add_link_options(-fsanitize=address,undefined)
endif()

add_library(wlpeaks_core STATIC csrc/core/plan.cpp)
add_library(wlpeaks_cpu STATIC csrc/cpu/api.cpp csrc/cpu/dispatch.cpp csrc/cpu/threads.cpp
                               csrc/cpu/fourier_plan.cpp csrc/cpu/memory.cpp csrc/mocks/paint.cpp)
target_link_libraries(wlpeaks_cpu PUBLIC wlpeaks_core Threads::Threads)

function(add_instruction_set name vector_bytes)
  add_library(kernels_${name} OBJECT csrc/cpu/kernels.cpp)
  target_compile_definitions(kernels_${name} PRIVATE WLP_ISA=${name} WLP_VECTOR_BYTES=${vector_bytes})
  target_compile_options(kernels_${name} PRIVATE ${ARGN}
                         "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")
  target_sources(wlpeaks_cpu PRIVATE $<TARGET_OBJECTS:kernels_${name}>)
endfunction()

include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" WLPEAKS_X86_64)
add_instruction_set(baseline 16)
if(WLPEAKS_X86_64)
  set(avx2 -mavx2 -mbmi -mbmi2 -mpopcnt)
  add_instruction_set(avx2 32 ${avx2} -mtune=haswell)
  if(WLPEAKS_EMULATE_AVX512)
    add_instruction_set(avx512 64 ${avx2} -Wno-psabi -include
                        ${PROJECT_SOURCE_DIR}/tests/native/emulated_avx512.hpp)
    target_compile_definitions(wlpeaks_cpu PRIVATE WLP_EMULATED_INTRINSICS)
  else()
    # GCC's own AVX-512 headers trip its warning about uninitialised values.
    add_instruction_set(avx512 64 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl
                        -mtune=skylake-avx512 -mprefer-vector-width=512
                        "$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized;-Wno-uninitialized>")
  endif()
endif()

include(cmake/Cuda.cmake)

if(WLPEAKS_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  pybind11_add_module(_cpu csrc/bindings/cpu_module.cpp csrc/bindings/files.cpp
                      csrc/bindings/fourier.cpp csrc/bindings/mocks.cpp)
  target_link_libraries(_cpu PRIVATE wlpeaks_cpu)
  install(TARGETS _cpu DESTINATION wlpeaks/_native)
  if(TARGET wlpeaks_cuda)
    pybind11_add_module(_cuda csrc/bindings/cuda_module.cpp csrc/bindings/cuda_resident.cpp
                        csrc/bindings/dlpack.cpp)
    target_link_libraries(_cuda PRIVATE wlpeaks_cuda)
    install(TARGETS _cuda DESTINATION wlpeaks/_native)
  endif()
endif()

if(WLPEAKS_BENCHMARKS)
  find_package(benchmark REQUIRED)
  add_executable(bench_kernels bench/kernels.cpp)
  target_link_libraries(bench_kernels PRIVATE wlpeaks_cpu benchmark::benchmark)
endif()

if(EXISTS ${PROJECT_SOURCE_DIR}/tests/native/fuzz.cpp)
  add_executable(fuzz_kernels EXCLUDE_FROM_ALL tests/native/fuzz.cpp)
  target_link_libraries(fuzz_kernels PRIVATE wlpeaks_cpu)
endif()
