set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

pkg_check_modules(bench_uv REQUIRED IMPORTED_TARGET libuv)
add_executable(bare_server bare_server.c)
target_link_libraries(bare_server PRIVATE tumble_protocol PkgConfig::bench_uv)
