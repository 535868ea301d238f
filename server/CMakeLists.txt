pkg_check_modules(jansson REQUIRED IMPORTED_TARGET GLOBAL jansson>=2.14)
pkg_check_modules(libuv REQUIRED IMPORTED_TARGET GLOBAL libuv)

tumble_library(tumble_replication server/replication tumble_world tumble_protocol)
tumble_library(tumble_commands server/commands tumble_replication PkgConfig::jansson)
tumble_library(tumble_hosting server/hosting tumble_commands)
tumble_library(tumble_net server/net tumble_hosting PkgConfig::libuv)
tumble_library(tumble_subcommands server/cli tumble_net)

add_executable(tumble EXCLUDE_FROM_ALL cli/main.c)
target_link_libraries(tumble PRIVATE tumble_subcommands)
