tapegate_layer(rules PACKAGES lua5.4 lua5.4-cjson lua5.4-lpeg EXCLUDE precompile.c)

add_executable(precompile precompile.c)
target_compile_options(precompile PRIVATE -fno-sanitize=all)
target_link_options(precompile PRIVATE -fno-sanitize=all)
target_link_libraries(precompile PRIVATE PkgConfig::rules_packages PkgConfig::base_packages)

set(tree ${PROJECT_SOURCE_DIR}/lua)
file(GLOB_RECURSE shipped CONFIGURE_DEPENDS RELATIVE ${tree} ${tree}/*.lua)
list(FILTER shipped EXCLUDE REGEX "^spec/|_spec\\.lua$|(^|/)\\.")
list(SORT shipped)
list(TRANSFORM shipped PREPEND ${tree}/)
add_custom_command(
  OUTPUT ${TAPEGATE_GENERATED}/precompiled_files.c
  COMMAND precompile ${TAPEGATE_GENERATED}/precompiled_files.c ${shipped}
  DEPENDS precompile ${shipped}
  VERBATIM)
target_sources(tapegate_rules PRIVATE ${TAPEGATE_GENERATED}/precompiled_files.c)
