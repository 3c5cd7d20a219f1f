# pip builds the Python extension from this file. Plain CMake builds libboxsieve, and needs no Python.
cmake_minimum_required(VERSION 3.18...3.30)
file(STRINGS pyproject.toml version REGEX "^version = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
project(boxsieve VERSION ${version} LANGUAGES CXX)

if(CMAKE_CXX_COMPILER_ID STREQUAL "MSVC")
  message(FATAL_ERROR "boxsieve needs the vector types of GCC or Clang. In Visual Studio, install "
                      "its Clang tools and give CMake -TClangCL (pip: -Ccmake.args=-TClangCL).")
endif()

if(NOT CMAKE_BUILD_TYPE AND CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

option(BOXSIEVE_SANITIZE "Stop at the first fault that ASan or UBSan finds" OFF)

# Asked of the compiler, whose target may not be the machine that CMake runs on.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" BOXSIEVE_X86)
option(BOXSIEVE_AVX "On x86-64, add kernels for AVX2 and AVX-512, which are chosen at run time" ON)
find_package(Threads REQUIRED)

# Fused multiply-adds would round differently from one instruction set to the next.
set(flags -Wall -Wextra -Wno-psabi -ffp-contract=off -fno-math-errno)
if(MSVC)
  list(TRANSFORM flags PREPEND /clang:)
endif()
add_library(boxsieve_options INTERFACE)
target_compile_options(boxsieve_options INTERFACE ${flags})
if(BOXSIEVE_SANITIZE)
  # UBSan's checks of pointers, most of which ASan covers, and guards for the scope of every vector
  # temporary would take most of the compiler's time. So would inlining ASan's checks.
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all
                 -fno-sanitize=null,alignment,vptr,pointer-overflow,object-size)
  target_compile_definitions(boxsieve_options INTERFACE BOXSIEVE_SANITIZE)
  target_compile_options(
    boxsieve_options INTERFACE ${sanitizers} -O1 -g1 -fno-sanitize-address-use-after-scope
                               $<$<CXX_COMPILER_ID:GNU>:--param=asan-instrumentation-with-call-threshold=0>)
  target_link_options(boxsieve_options INTERFACE ${sanitizers})
  set(keep_symbols NOSTRIP)
endif()

function(add_kernels target name)
  add_library(kernels_${name} OBJECT ${PROJECT_SOURCE_DIR}/csrc/kernels/kernels.cpp)
  target_compile_definitions(kernels_${name} PRIVATE BOXSIEVE_ISA=${name})
  target_compile_options(kernels_${name} PRIVATE ${ARGN})
  target_link_libraries(kernels_${name} PRIVATE boxsieve_options)
  target_link_libraries(${target} PRIVATE kernels_${name})
endfunction()

# The order matters: of an inline function that several builds share, the linker keeps the first
# copy, and that must be the one that the plainest processor can run.
function(link_core target)
  target_sources(${target} PRIVATE ${PROJECT_SOURCE_DIR}/csrc/dispatch.cpp)
  target_link_libraries(${target} PRIVATE boxsieve_options Threads::Threads)
  add_kernels(${target} baseline)
  if(BOXSIEVE_X86 AND BOXSIEVE_AVX)
    set(shared -mpopcnt -mbmi -mbmi2)
    if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
      list(APPEND shared -Wa,-muse-unaligned-vector-move) # GCC can't align Windows' stack for AVX
    endif()
    target_compile_definitions(${target} PRIVATE BOXSIEVE_X86)
    add_kernels(${target} avx2 -mavx2 ${shared})
    add_kernels(${target} avx512 -mavx512f -mavx512vl -mavx512bw -mavx512dq ${shared})
  endif()
endfunction()

if(SKBUILD)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
  find_package(nanobind CONFIG REQUIRED)
  nanobind_add_module(_core NOMINSIZE ${keep_symbols} csrc/bindings/module.cpp)
  target_link_libraries(_core PRIVATE Python::NumPy)
  link_core(_core)
  install(TARGETS _core LIBRARY DESTINATION boxsieve)
else()
  add_subdirectory(libboxsieve)
endif()
