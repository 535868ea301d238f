# One test from each `*_test.py`, against the programs as built.
file(GLOB scripts CONFIGURE_DEPENDS *_test.py)
foreach(script ${scripts})
  get_filename_component(stem ${script} NAME_WE)
  add_test(NAME e2e_${stem} COMMAND /usr/bin/python3 -B ${script})
  set_tests_properties(e2e_${stem} PROPERTIES
    ENVIRONMENT "E2E_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};E2E_SANITIZE=${TUMBLE_SANITIZE}")
endforeach()

add_executable(prediction_driver prediction_driver.c)
target_link_libraries(prediction_driver PRIVATE tumble_prediction)
set_target_properties(prediction_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
