# One test from each `*_test.py`. They test the Python and C# clients, so the sanitizers' builds leave them out.
file(GLOB scripts CONFIGURE_DEPENDS *_test.py)
if(NOT TUMBLE_SANITIZE)
  foreach(script ${scripts})
    get_filename_component(stem ${script} NAME_WE)
    add_test(NAME clients_${stem} COMMAND /usr/bin/python3 -B ${script})
    set_tests_properties(clients_${stem} PROPERTIES ENVIRONMENT "E2E_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
  endforeach()
endif()
