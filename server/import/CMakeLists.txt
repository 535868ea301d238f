pkg_check_modules(crypto REQUIRED IMPORTED_TARGET GLOBAL libcrypto)
pkg_check_modules(expat REQUIRED IMPORTED_TARGET GLOBAL expat>=2.4)
tumble_library(tumble_import server/import tumble_cooking PkgConfig::jansson PkgConfig::crypto PkgConfig::expat
               ${CMAKE_DL_LIBS})

# Draco and the C++ runtime would be loaded by every run, so they are behind a module that the first compressed mesh loads.
enable_language(CXX)
pkg_check_modules(draco REQUIRED IMPORTED_TARGET draco)
set(module_folder lib/tumble)
add_library(tumble_draco MODULE draco_module.cpp)
target_link_libraries(tumble_draco PRIVATE PkgConfig::draco)
get_target_property(options tumble_draco COMPILE_OPTIONS)
list(REMOVE_ITEM options -Wstrict-prototypes)
set_target_properties(tumble_draco PROPERTIES
  COMPILE_OPTIONS "${options}" PREFIX "" OUTPUT_NAME draco LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${module_folder})
target_compile_definitions(tumble_import PRIVATE TUMBLE_DRACO_MODULE="../${module_folder}/draco.so")
install(TARGETS tumble_draco DESTINATION ${module_folder})
