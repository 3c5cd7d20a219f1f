find_package(nlohmann_json 3.9 QUIET)
if(NOT nlohmann_json_FOUND)
  message(FATAL_ERROR "Building libboxsieve needs the headers of nlohmann/json: install "
                      "nlohmann-json3-dev (Debian, Ubuntu) or nlohmann-json (Homebrew, vcpkg).")
endif()
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Always shared: from an archive, a linker might take the AVX-512 copy of an inline function for all.
add_library(boxsieve SHARED src/api.cpp src/candidates.cpp src/heads.cpp src/recipe_file.cpp)
add_library(boxsieve::boxsieve ALIAS boxsieve)
link_core(boxsieve)
target_link_libraries(boxsieve PRIVATE nlohmann_json::nlohmann_json)
target_compile_definitions(boxsieve PRIVATE BOXSIEVE_VERSION="${PROJECT_VERSION}")
target_include_directories(
  boxsieve
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE ${PROJECT_SOURCE_DIR}/csrc)
set_target_properties(boxsieve PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

# For the same reason, the standard library's templates must not be exported.
if(APPLE)
  target_link_options(boxsieve PRIVATE "LINKER:-exported_symbol,_boxsieve_*")
elseif(MINGW)
  target_link_options(boxsieve PRIVATE -static) # so that the DLL needs none of the compiler's
elseif(NOT WIN32)
  target_link_options(boxsieve PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/src/exports.map")
endif()

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/boxsieve)
write_basic_package_version_file(boxsieveConfigVersion.cmake COMPATIBILITY SameMajorVersion)
file(RELATIVE_PATH headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(boxsieve.pc.in boxsieve.pc @ONLY)
install(TARGETS boxsieve EXPORT boxsieve)
install(FILES include/boxsieve.h TYPE INCLUDE)
install(EXPORT boxsieve NAMESPACE boxsieve:: FILE boxsieveConfig.cmake DESTINATION ${package})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/boxsieveConfigVersion.cmake DESTINATION ${package})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/boxsieve.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

option(BOXSIEVE_TESTS "Build the program through which the tests call the library" OFF)
if(BOXSIEVE_TESTS)
  add_executable(replay tests/replay.cpp)
  target_link_libraries(replay PRIVATE boxsieve boxsieve_options nlohmann_json::nlohmann_json Threads::Threads)
  target_link_options(replay PRIVATE $<$<BOOL:${MINGW}>:-static>)
endif()

option(BOXSIEVE_FUZZ "Build the fuzzer, with Clang and CXXFLAGS=-fsanitize=fuzzer-no-link" OFF)
if(BOXSIEVE_FUZZ)
  add_executable(fuzz tests/fuzz.cpp)
  target_link_libraries(fuzz PRIVATE boxsieve boxsieve_options -fsanitize=fuzzer)
endif()
