find_package(OpenSSL 3 REQUIRED)

# The tools link the client statically. Users get a shared library of the same objects, which exports only what
# tumble/client.h declares.
tumble_library(tumble_client clients/c tumble_protocol OpenSSL::SSL)
target_include_directories(tumble_client PUBLIC c/include)
set_target_properties(tumble_client tumble_protocol PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)

add_library(tumble_client_shared SHARED $<TARGET_OBJECTS:tumble_client>)
target_link_libraries(tumble_client_shared PRIVATE tumble_protocol OpenSSL::SSL)
target_link_options(tumble_client_shared PRIVATE LINKER:--as-needed)
target_include_directories(tumble_client_shared INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/c/include>)
set_target_properties(tumble_client_shared PROPERTIES
  OUTPUT_NAME tumble-client EXPORT_NAME client VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
  LINKER_LANGUAGE C LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_library(tumble::client ALIAS tumble_client_shared)

# Prediction is a library apart, so that other programs link no physics. It is built with the client and knows its
# inside; of the static archives behind it, it exports nothing.
if(TARGET tumble_world)
  tumble_library(tumble_predictor clients/predictor tumble_client tumble_world)
  tumble_library(tumble_prediction clients/c_prediction tumble_predictor)
  target_include_directories(tumble_prediction PUBLIC c_prediction/include)
  set_target_properties(tumble_predictor tumble_prediction PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)

  add_library(tumble_prediction_shared SHARED $<TARGET_OBJECTS:tumble_prediction>)
  target_link_libraries(tumble_prediction_shared PUBLIC tumble_client_shared PRIVATE tumble_predictor)
  target_link_options(tumble_prediction_shared PRIVATE LINKER:--as-needed,--exclude-libs,ALL)
  target_include_directories(tumble_prediction_shared INTERFACE
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/c_prediction/include>)
  set_target_properties(tumble_prediction_shared PROPERTIES
    OUTPUT_NAME tumble-prediction EXPORT_NAME prediction VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
    LINKER_LANGUAGE C LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib INSTALL_RPATH $ORIGIN)
  add_library(tumble::prediction ALIAS tumble_prediction_shared)
endif()

if(TUMBLE_CLIENT_ONLY)
  return()
endif()

pkg_check_modules(client_jansson REQUIRED IMPORTED_TARGET jansson)
tumble_library(tumble_client_tools clients/cli tumble_client tumble_import PkgConfig::client_jansson)
add_executable(tumble-cli cli/main.c)
target_link_libraries(tumble-cli PRIVATE tumble_client_tools)
add_dependencies(tumble-cli tumble_draco)

tumble_library(tumble_load clients/load tumble_client_tools)
add_executable(tumble-load load/main.c)
target_link_libraries(tumble-load PRIVATE tumble_load)

# Built so that the compiler and the linter see them.
if(TUMBLE_TESTS)
  add_library(quick_start OBJECT ${PROJECT_SOURCE_DIR}/docs/examples/quick_start.c)
  target_link_libraries(quick_start PRIVATE tumble_client_shared)
  add_library(prediction_example OBJECT ${PROJECT_SOURCE_DIR}/docs/examples/prediction.c)
  target_link_libraries(prediction_example PRIVATE tumble_prediction_shared)
  add_library(wasm_glue OBJECT wasm/exports.c wasm/pool.c)
  target_link_libraries(wasm_glue PRIVATE tumble_predictor)
endif()
