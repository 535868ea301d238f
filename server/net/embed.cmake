# Builds the viewer's files into `target` as tum_assets (assets.h); or, if they have not been built, a page that says so.
set(TUMBLE_VIEWER_DIR ${PROJECT_SOURCE_DIR}/clients/viewer/dist CACHE PATH "The viewer's built files")

function(tumble_embed_viewer target)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${TUMBLE_VIEWER_DIR}/*)
  set(folder ${TUMBLE_VIEWER_DIR})
  if(NOT ${folder}/index.html IN_LIST files)
    set(folder ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/no_viewer)
    set(files ${folder}/index.html)
  endif()
  set(index 0)
  foreach(file ${files})
    file(RELATIVE_PATH name ${folder} ${file})
    math(EXPR index "${index} + 1")
    set(symbol tum_asset_${index})
    string(APPEND blobs "extern const uint8_t ${symbol}[], ${symbol}_end[];\n"
      "__asm__(\".pushsection .rodata\\n${symbol}: .incbin \\\"${file}\\\"\\n${symbol}_end: .popsection\");\n")
    # A compiler cache sees only the source, so that must change with the file.
    file(SHA256 ${file} digest)
    string(APPEND rows "    {\"/${name}\", ${symbol}, ${symbol}_end}, // ${digest}\n")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  set(source ${CMAKE_CURRENT_BINARY_DIR}/assets.c)
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT
    "#include \"server/net/assets.h\"\n\n@blobs@\nconst tum_asset tum_assets[] = {\n@rows@    {0}};\n")
  target_sources(${target} PRIVATE ${source})
endfunction()
