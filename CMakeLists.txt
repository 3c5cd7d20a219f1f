cmake_minimum_required(VERSION 3.18...3.30)
project(boxsieve LANGUAGES CXX)

if(MSVC)
  message(FATAL_ERROR "boxsieve needs the vector types of GCC or Clang; on Windows, build it in WSL")
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

option(BOXSIEVE_SANITIZE "Stop at the first fault that ASan or UBSan finds" OFF)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

# Fused multiply-adds would round differently from one instruction set to the next.
add_library(options INTERFACE)
target_compile_options(options INTERFACE -Wall -Wextra -Wno-psabi -ffp-contract=off -fno-math-errno)
if(BOXSIEVE_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_definitions(options INTERFACE BOXSIEVE_SANITIZE)
  # Guarding the scope of every vector temporary would take most of the compiler's time.
  target_compile_options(options INTERFACE ${sanitizers} -O1 -g1 -fno-sanitize-address-use-after-scope)
  target_link_options(options INTERFACE ${sanitizers})
  set(keep_symbols NOSTRIP)
endif()

nanobind_add_module(_core NOMINSIZE ${keep_symbols} csrc/bindings/module.cpp csrc/dispatch.cpp)
target_link_libraries(_core PRIVATE options Python::NumPy Threads::Threads)

function(add_kernels name)
  add_library(kernels_${name} OBJECT csrc/kernels/kernels.cpp)
  target_compile_definitions(kernels_${name} PRIVATE BOXSIEVE_ISA=${name})
  target_compile_options(kernels_${name} PRIVATE ${ARGN})
  target_link_libraries(kernels_${name} PRIVATE options)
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
