# The predictor and the core as one WebAssembly module, for the JavaScript client: `cmake --preset wasm`. It has no
# threads, so this folder stands in for the pool and the locks.
set(top ${PROJECT_SOURCE_DIR})
file(GLOB sources CONFIGURE_DEPENDS ${top}/core/*/*.c)
list(FILTER sources EXCLUDE REGEX "/core/base/pool\\.c$")
file(GLOB predictor CONFIGURE_DEPENDS ${top}/clients/predictor/*.c)

# xxHash's header holds all of it. That and msgpack-c's headers are the same for every processor.
find_path(xxhash_folder xxhash.h PATHS /usr/include REQUIRED)
file(CONFIGURE OUTPUT xxhash.c CONTENT "#define XXH_STATIC_LINKING_ONLY\n#define XXH_IMPLEMENTATION\n#include <xxhash.h>\n")

set(CMAKE_EXECUTABLE_SUFFIX_C .wasm)
set(CMAKE_C_FLAGS_RELEASE "-O2 -DNDEBUG")
add_compile_options(-msimd128 -mbulk-memory -mnontrapping-fptoint -msign-ext "SHELL:-idirafter ${xxhash_folder}")
# As for GCC, only what is written as vectors is vectorised.
add_compile_options(-fno-vectorize -fno-slp-vectorize)
# With the stack first, an overflow traps where it would otherwise write over the data.
add_link_options(LINKER:--stack-first,-z,stack-size=1048576,--strip-all)
include_directories(${CMAKE_CURRENT_SOURCE_DIR} ${top} ${top}/clients/c/include)
add_library(wasm_core OBJECT ${sources} pool.c ${CMAKE_CURRENT_BINARY_DIR}/xxhash.c)

add_executable(tumble exports.c ${predictor} ${top}/clients/c/data.c ${top}/protocol/delta.c ${top}/protocol/text.c
               ${top}/protocol/writer.c)
target_link_libraries(tumble PRIVATE wasm_core)
target_link_options(tumble PRIVATE -mexec-model=reactor LINKER:--export=malloc,--export=free)

# The module holds code of these libraries, whose licences go with it.
set(notices "")
foreach(package libxxhash-dev wasi-libc)
  file(READ /usr/share/doc/${package}/copyright text)
  string(APPEND notices "${package}\n\n${text}\n")
endforeach()
file(WRITE ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/tumble.wasm.txt "${notices}")

add_executable(hash_scene ${top}/tests/bench/hash_scene.c)
set_target_properties(hash_scene PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(hash_scene PRIVATE wasm_core)
