set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

pkg_check_modules(bench_uv REQUIRED IMPORTED_TARGET libuv)
add_executable(bare_server bare_server.c)
target_link_libraries(bare_server PRIVATE tumble_protocol PkgConfig::bench_uv)

# Benchmarks of shapes, which share the shape tests' models.
foreach(name cooking_bench mesh_pile_bench)
  add_executable(${name} ${name}.c)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE core_cooking_helpers tumble_world)
endforeach()

add_executable(game_bench game_bench.c)
target_include_directories(game_bench PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(game_bench PRIVATE core_world_helpers)

add_executable(scaling_bench scaling_bench.c)
target_include_directories(scaling_bench PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(scaling_bench PRIVATE core_world_helpers)

add_executable(areas_bench areas_bench.c)
target_include_directories(areas_bench PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(areas_bench PRIVATE server_replication_helpers)

add_executable(save_bench save_bench.c)
target_include_directories(save_bench PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(save_bench PRIVATE core_world_helpers)

add_executable(vehicle_bench vehicle_bench.c)
target_include_directories(vehicle_bench PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(vehicle_bench PRIVATE core_world_helpers)
