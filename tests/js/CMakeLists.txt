# One test from each `*_test.js`, once `./dev test` has installed their packages. They test JavaScript, so the
# sanitizers' builds leave them out.
file(GLOB installed CONFIGURE_DEPENDS node_modules/.package-lock.json)
file(GLOB scripts CONFIGURE_DEPENDS *_test.js)
if(installed AND NOT TUMBLE_SANITIZE)
  foreach(script ${scripts})
    get_filename_component(stem ${script} NAME_WE)
    add_test(NAME js_${stem} COMMAND node ${script})
    set_tests_properties(js_${stem} PROPERTIES ENVIRONMENT "E2E_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
  endforeach()
endif()
