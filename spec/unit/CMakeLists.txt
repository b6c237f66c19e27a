pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

# spec/unit/LAYER/NAME_test.c is the program LAYER_NAME_test. The folder's other C files are helpers for its tests.
file(GLOB tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.c)
foreach(source ${tests})
  get_filename_component(layer ${source} DIRECTORY)
  string(REGEX REPLACE "/(.*)\\.c$" "_\\1" program ${source})
  file(GLOB helpers CONFIGURE_DEPENDS ${layer}/*.c)
  list(FILTER helpers EXCLUDE REGEX "_(test|tool)\\.c$")
  add_executable(${program} ${source} ${helpers})
  target_include_directories(${program} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_definitions(${program} PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(${program} PRIVATE tapegate_${layer} PkgConfig::cmocka)
  add_test(NAME ${program} COMMAND ${program})
endforeach()

# NAME_tool.c is a program that an end-to-end test or a benchmark drives.
file(GLOB tools CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_tool.c)
foreach(source ${tools})
  get_filename_component(layer ${source} DIRECTORY)
  string(REGEX REPLACE "/(.*)\\.c$" "_\\1" program ${source})
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE tapegate_${layer})
endforeach()
