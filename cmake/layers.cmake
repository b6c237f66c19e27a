find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

set(TAPEGATE_GENERATED ${PROJECT_BINARY_DIR}/generated)

# tapegate_layer(NAME [PACKAGES pkg-config names...] [EXCLUDE files...])
#
# Makes the library tapegate_NAME of every C file in this folder. Its headers are reached through a folder that holds
# only a link to this one, so an include of a later layer does not compile. Its packages' headers stay its own.
function(tapegate_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "PACKAGES;EXCLUDE")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
  list(REMOVE_ITEM sources "" ${arg_EXCLUDE})
  add_library(tapegate_${name} STATIC ${sources})

  set(headers ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${headers})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${headers}/${name} SYMBOLIC)
  target_include_directories(tapegate_${name} PUBLIC ${headers} PRIVATE ${TAPEGATE_GENERATED})

  get_property(previous GLOBAL PROPERTY TAPEGATE_LAST_LAYER)
  target_link_libraries(tapegate_${name} PUBLIC ${previous} Threads::Threads m)
  set_property(GLOBAL PROPERTY TAPEGATE_LAST_LAYER tapegate_${name})

  if(arg_PACKAGES)
    pkg_check_modules(${name}_packages REQUIRED IMPORTED_TARGET GLOBAL ${arg_PACKAGES})
    target_link_libraries(tapegate_${name} PRIVATE PkgConfig::${name}_packages)
  endif()
endfunction()

# tapegate_collect(FILE GLOB REGEX)
#
# Writes generated/FILE with a line X(name) for each file under server/ that GLOB finds, where name is what REGEX
# captures of its path. So a command, a group of routes or a table of settings is added by adding its file.
function(tapegate_collect output glob regex)
  file(GLOB files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/server ${PROJECT_SOURCE_DIR}/server/${glob})
  list(TRANSFORM files REPLACE "^${regex}$" "X(\\1)\n")
  list(JOIN files "" lines)
  file(CONFIGURE OUTPUT ${TAPEGATE_GENERATED}/${output} CONTENT "${lines}")
endfunction()
