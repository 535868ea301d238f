cmake_minimum_required(VERSION 3.21)
project(tumble VERSION 0.2.0 LANGUAGES C DESCRIPTION "A multithreaded rigid-body physics server")

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2 -g1 -DNDEBUG")

option(TUMBLE_WERROR "Treat compiler warnings as errors" OFF)
option(TUMBLE_TESTS "Build the tests and benchmarks" ON)
option(TUMBLE_CORE_ONLY "Build only the physics" OFF)
# Another project that fetches this one wants the client, and not the server's libraries.
string(COMPARE NOTEQUAL ${PROJECT_SOURCE_DIR} ${CMAKE_SOURCE_DIR} is_fetched)
option(TUMBLE_CLIENT_ONLY "Build only the C client" ${is_fetched})
option(TUMBLE_CLIENT_PREDICTION "With TUMBLE_CLIENT_ONLY, build its prediction too" OFF)
set(TUMBLE_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

# Fused multiply-add rounds differently, so it would give each instruction set its own results.
add_compile_options(-ffp-contract=off -fno-math-errno -Wall -Wextra -Wshadow -Wstrict-prototypes -Wno-psabi)
add_compile_definitions(_GNU_SOURCE TUMBLE_VERSION="${PROJECT_VERSION}")
if(TUMBLE_WERROR)
  add_compile_options(-Werror)
endif()
if(TUMBLE_SANITIZE)
  add_compile_options(-fsanitize=${TUMBLE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${TUMBLE_SANITIZE})
  add_compile_definitions(TUMBLE_SANITIZED)
endif()

if(CMAKE_C_COMPILER_TARGET MATCHES "^wasm")
  add_subdirectory(clients/wasm)
  return()
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

# A static library of every source under `folder`. Headers are included by their path from the top of the
# project, through a link that only this target and its dependants see: an include that points the wrong way fails.
function(tumble_library target folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.[ch])
  set(stamp ${CMAKE_CURRENT_BINARY_DIR}/${target}.includes_checked)
  set(check ${PROJECT_SOURCE_DIR}/core/check_includes.cmake)
  add_custom_command(OUTPUT ${stamp} DEPENDS ${sources} ${check} COMMENT "Checking the includes of ${folder}" VERBATIM
    COMMAND ${CMAKE_COMMAND} "-DSOURCES=${sources}"
            "-DINCLUDE_DIRECTORIES=$<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>" -P ${check}
    COMMAND ${CMAKE_COMMAND} -E touch ${stamp})

  # A subfolder would be part of its parent's layer, and the two could include each other.
  file(GLOB_RECURSE nested ${PROJECT_SOURCE_DIR}/${folder}/*/*.[ch])
  if(nested AND folder MATCHES "^(core|server)/")
    message(FATAL_ERROR "${folder} has sources in a subfolder; make that a layer of its own")
  endif()

  list(FILTER sources EXCLUDE REGEX "(/main|_lanes)\\.c$")
  add_library(${target} STATIC ${sources})
  # The check is a target of its own, or it and so the compiler would wait for the layers below to be built.
  add_custom_target(${target}_includes DEPENDS ${stamp})
  add_dependencies(${target} ${target}_includes)
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE C)
  set(view ${PROJECT_BINARY_DIR}/include/${target})
  get_filename_component(parent ${view}/${folder} DIRECTORY)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${view}/${folder} SYMBOLIC)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${view}>)
  target_link_libraries(${target} PUBLIC ${ARGN})
endfunction()

if(TUMBLE_CLIENT_ONLY)
  if(TUMBLE_CLIENT_PREDICTION)
    add_subdirectory(core)
  endif()
  add_subdirectory(protocol)
  add_subdirectory(clients)
  return()
endif()
add_subdirectory(core)
# The core alone is what is built for another processor, to compare results.
add_executable(hash_scene tests/bench/hash_scene.c)
set_target_properties(hash_scene PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(hash_scene PRIVATE tumble_world)
if(TUMBLE_CORE_ONLY)
  return()
endif()
add_subdirectory(protocol)
add_subdirectory(server)
add_subdirectory(clients)
add_subdirectory(server/packaging)
if(TUMBLE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
