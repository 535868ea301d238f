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

tumble_unit_tests(core/shapes tumble_shapes)

tumble_unit_tests(core/collision tumble_collision)

tumble_unit_tests(core/world tumble_world)

pkg_check_modules(vectors_json REQUIRED IMPORTED_TARGET jansson)
tumble_unit_tests(protocol/packed tumble_protocol PkgConfig::vectors_json)
add_test(NAME vectors_manual COMMAND /usr/bin/python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/vectors/manual_test.py)

tumble_unit_tests(clients/c tumble_client)
tumble_unit_tests(clients/load tumble_load)
add_subdirectory(fuzz)

tumble_unit_tests(protocol tumble_protocol)
tumble_unit_tests(server/replication tumble_replication)
add_subdirectory(bench)
tumble_unit_tests(server/cli tumble_subcommands)
tumble_unit_tests(server/hosting tumble_hosting)
add_subdirectory(e2e)
