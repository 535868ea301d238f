pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

# One cmocka program from each `*_test.c` in `folder`, with the folder's other sources as shared helpers.
function(tumble_unit_tests folder)
  file(GLOB helpers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/${folder}/*.c)
  set(programs ${helpers})
  list(FILTER programs INCLUDE REGEX "_test\\.c$")
  list(FILTER helpers EXCLUDE REGEX "_test\\.c$")
  string(REPLACE "/" "_" prefix ${folder})
  set(libraries ${ARGN} PkgConfig::cmocka)
  if(helpers)
    add_library(${prefix}_helpers STATIC ${helpers})
    target_include_directories(${prefix}_helpers PRIVATE ${PROJECT_SOURCE_DIR})
    target_link_libraries(${prefix}_helpers PUBLIC ${libraries})
    set(libraries ${prefix}_helpers)
  endif()
  foreach(source ${programs})
    get_filename_component(stem ${source} NAME_WE)
    set(name ${prefix}_${stem})
    add_executable(${name} ${source})
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
    target_link_libraries(${name} PRIVATE ${libraries})
    add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  endforeach()
endfunction()

tumble_unit_tests(core/base tumble_base)

tumble_unit_tests(core/cooking tumble_cooking)

tumble_unit_tests(core/collision tumble_collision tumble_cooking)

tumble_unit_tests(core/world tumble_world)
target_link_options(core_world_allocation_test PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc)

pkg_check_modules(vectors_json REQUIRED IMPORTED_TARGET jansson)
tumble_unit_tests(protocol/packed tumble_protocol PkgConfig::vectors_json)
add_test(NAME vectors_manual COMMAND /usr/bin/python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/vectors/manual_test.py)

tumble_unit_tests(clients/c tumble_client PkgConfig::vectors_json)
tumble_unit_tests(clients/load tumble_load)
add_subdirectory(fuzz)

tumble_unit_tests(protocol tumble_protocol)
tumble_unit_tests(server/replication tumble_replication)
tumble_unit_tests(server/commands tumble_commands)
tumble_unit_tests(server/cli tumble_subcommands)
tumble_unit_tests(server/import tumble_import)
tumble_unit_tests(server/net tumble_net)
tumble_unit_tests(server/hosting tumble_hosting)
tumble_unit_tests(server/storage tumble_storage tumble_hosting tumble_client)
tumble_unit_tests(server/system tumble_storage)
tumble_unit_tests(server/cluster tumble_cluster)
add_subdirectory(e2e)
add_subdirectory(clients)
add_subdirectory(js)
if(NOT TUMBLE_SANITIZE)
  add_subdirectory(bench)
endif()

# The longest go first, so that they don't run on alone at the end.
set_tests_properties(server_commands_random_commands_test core_world_random_scenes_test core_world_replay_test
                     PROPERTIES COST 100)
