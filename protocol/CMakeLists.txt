pkg_search_module(msgpack REQUIRED IMPORTED_TARGET GLOBAL msgpack-c msgpack)

tumble_library(tumble_protocol protocol PkgConfig::msgpack m)
