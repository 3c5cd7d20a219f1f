cmake_minimum_required(VERSION 3.18...3.30)
project(boxsieve LANGUAGES CXX)

if(MSVC)
  message(FATAL_ERROR "boxsieve needs the vector types of GCC or Clang; on Windows, build it in WSL")
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

nanobind_add_module(_core NOMINSIZE csrc/bindings/module.cpp csrc/dispatch.cpp)
target_link_libraries(_core PRIVATE Python::NumPy Threads::Threads)

# Fused multiply-adds would round differently from one instruction set to the next.
function(add_kernels name)
  add_library(kernels_${name} OBJECT csrc/kernels/kernels.cpp)
  target_compile_definitions(kernels_${name} PRIVATE BOXSIEVE_ISA=${name})
  target_compile_options(kernels_${name} PRIVATE
    -ffp-contract=off -fno-math-errno -Wno-psabi ${ARGN})
  target_link_libraries(_core PRIVATE kernels_${name})
endfunction()

# The order matters: of an inline function that several builds share, the linker keeps the first
# copy, and that must be the one that the plainest processor can run.
add_kernels(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  target_compile_definitions(_core PRIVATE BOXSIEVE_X86)
  add_kernels(avx2 -mavx2 -mpopcnt -mbmi -mbmi2)
  add_kernels(avx512 -mavx512f -mavx512vl -mavx512bw -mavx512dq -mpopcnt -mbmi -mbmi2)
endif()

install(TARGETS _core LIBRARY DESTINATION boxsieve)
