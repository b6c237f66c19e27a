/* The commands and settings that the build found. */
#include "cli/cli.h"

const char cli_version[] = TAPEGATE_VERSION;

#define X(name) extern const cli_command_t cli_command_##name;
#include "commands.inc"
#undef X

const cli_command_t *const cli_commands[] = {
#define X(name) &cli_command_##name,
#include "commands.inc"
#undef X
    NULL,
};

#define X(layer) extern const config_setting_t layer##_settings[];
#include "settings.inc"
#undef X

const config_setting_t *const cli_setting_tables[] = {
#define X(layer) layer##_settings,
#include "settings.inc"
#undef X
    NULL,
};
