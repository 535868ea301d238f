pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET GLOBAL libxxhash)
pkg_check_modules(qhull REQUIRED IMPORTED_TARGET qhull_r)

# GCC 12's vectoriser can drop the rounding of a double to a float and back, which would make results differ by build.
add_compile_options($<$<C_COMPILER_ID:GNU>:-fno-tree-vectorize>)

# GCC clears small structs with `rep stos`, which is slow to start.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_compile_options($<$<C_COMPILER_ID:GNU>:-mstringop-strategy=libcall>)
endif()

# Compiles each `*_lanes.c` under `folder` once per instruction set. See base/lanes.h.
function(tumble_lanes target folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*_lanes.c)
  if(NOT sources)
    return()
  endif()
  target_sources(${target} PRIVATE ${sources})
  if(TUMBLE_SANITIZE)
    set_source_files_properties(${sources} PROPERTIES COMPILE_DEFINITIONS TUMBLE_SANITIZED)
  endif()
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    add_library(${target}_avx2 OBJECT ${sources})
    target_include_directories(${target}_avx2 PRIVATE $<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>)
    target_compile_options(${target}_avx2 PRIVATE -mavx2)
    target_compile_definitions(${target}_avx2 PRIVATE TUM_LANES_AVX2)
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:${target}_avx2>)
  endif()
endfunction()

tumble_library(tumble_base core/base Threads::Threads PkgConfig::xxhash m)
tumble_library(tumble_shapes core/shapes tumble_base PkgConfig::qhull)
tumble_library(tumble_collision core/collision tumble_shapes)
tumble_lanes(tumble_collision core/collision)
tumble_library(tumble_dynamics core/dynamics tumble_collision)
tumble_lanes(tumble_dynamics core/dynamics)
tumble_library(tumble_world core/world tumble_dynamics)
