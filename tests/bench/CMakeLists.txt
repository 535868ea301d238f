set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

pkg_check_modules(bench_uv REQUIRED IMPORTED_TARGET libuv)
add_executable(bare_server bare_server.c)
target_link_libraries(bare_server PRIVATE tumble_protocol PkgConfig::bench_uv)

# A program from each of the named files, with the helpers of a folder of tests.
function(tumble_benchmarks helpers)
  foreach(name ${ARGN})
    add_executable(${name} ${name}.c)
    target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
    target_link_libraries(${name} PRIVATE ${helpers} tumble_world)
  endforeach()
endfunction()

tumble_benchmarks(core_cooking_helpers cooking_bench levels_bench mesh_pile_bench)
tumble_benchmarks(core_world_helpers game_bench save_bench scaling_bench vehicle_bench)
tumble_benchmarks(server_replication_helpers areas_bench)
