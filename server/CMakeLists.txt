pkg_check_modules(jansson REQUIRED IMPORTED_TARGET GLOBAL jansson>=2.14)
pkg_check_modules(libuv REQUIRED IMPORTED_TARGET GLOBAL libuv)
pkg_check_modules(libpq REQUIRED IMPORTED_TARGET GLOBAL libpq)
# libjwt 2 and 3 have other interfaces.
pkg_check_modules(web REQUIRED IMPORTED_TARGET GLOBAL "libjwt>=1.10" "libjwt<2" openssl>=3)
# Debian has no pkg-config files for these.
find_library(http_parser http_parser REQUIRED)
find_library(wslay wslay REQUIRED)

# The layers, from the bottom up. Hosting and storage see only the journal's interface, and not each other.
tumble_library(tumble_system server/system tumble_protocol)
tumble_library(tumble_replication server/replication tumble_world tumble_protocol)
tumble_library(tumble_commands server/commands tumble_replication tumble_system)
tumble_library(tumble_journal server/journal tumble_commands)
tumble_library(tumble_storage server/storage tumble_journal)
tumble_library(tumble_cluster server/cluster tumble_journal PkgConfig::libpq PkgConfig::web)
tumble_library(tumble_hosting server/hosting tumble_journal)
tumble_library(tumble_net server/net tumble_hosting PkgConfig::jansson PkgConfig::libuv PkgConfig::web
               ${http_parser} ${wslay})
include(net/embed.cmake)
tumble_embed_viewer(tumble_net)
add_subdirectory(import)
tumble_library(tumble_convert server/convert tumble_commands tumble_import)
tumble_library(tumble_subcommands server/cli tumble_net tumble_storage tumble_cluster tumble_convert)

add_executable(tumble cli/main.c)
target_link_libraries(tumble PRIVATE tumble_subcommands)
add_dependencies(tumble tumble_draco)
