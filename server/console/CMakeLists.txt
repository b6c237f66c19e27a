# The web files go into the binary, so that it loads nothing from elsewhere and building it needs no Node.js.
file(GLOB web CONFIGURE_DEPENDS web/*.js web/*.css)
add_custom_command(
  OUTPUT ${TAPEGATE_GENERATED}/console_files.inc
  COMMAND ${CMAKE_COMMAND} -DWEB=${CMAKE_CURRENT_SOURCE_DIR}/web -DOUTPUT=${TAPEGATE_GENERATED}/console_files.inc
          -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${web} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
add_custom_target(console_files DEPENDS ${TAPEGATE_GENERATED}/console_files.inc)
tapegate_layer(console)
target_sources(tapegate_console PRIVATE ${TAPEGATE_GENERATED}/console_files.inc)
