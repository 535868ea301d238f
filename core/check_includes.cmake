# Fails if a source of one layer includes a header that the layer may not see. tumble_library runs it as
#
#   cmake -DSOURCES=<list> -DINCLUDE_DIRECTORIES=<list> -P check_includes.cmake
#
# The compiler finds most such includes, but not a path that climbs with "..", nor an include in a header that only
# higher layers compile.
foreach(source IN LISTS SOURCES)
  file(STRINGS ${source} lines REGEX "^[ \t]*#[ \t]*include")
  foreach(line IN LISTS lines)
    if(NOT line MATCHES "include[ \t]*[\"<]([^\">]+)")
      continue()
    endif()
    set(path ${CMAKE_MATCH_1})

    if(path MATCHES "^/|(^|/)\\.\\.?/")
      message(SEND_ERROR "${source}: include ${path} by its path from the top of the project")
    elseif(path MATCHES "^(core|protocol|server|clients|tests)/")
      set(is_visible FALSE)
      foreach(directory IN LISTS INCLUDE_DIRECTORIES)
        if(EXISTS ${directory}/${path})
          set(is_visible TRUE)
          break()
        endif()
      endforeach()
      if(NOT is_visible)
        message(SEND_ERROR "${source}: ${path} is not in this layer or one below it")
      endif()
    endif()
  endforeach()
endforeach()
