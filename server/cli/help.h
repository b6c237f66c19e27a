#pragma once

#include "cli/cli.h"

/* The flags that the frame itself takes, ended by {0}. */
extern const cli_flag_t cli_frame_flags[];

/* The subcommands of `parent`, or with NULL the program's commands, from 0; then NULL. */
const cli_command_t *cli_command_at(const cli_command_t *parent, size_t index);

typedef LIST(cli_flag_t) cli_flags_t;

/* Those that its help lists: its own, its settings' and the frame's. */
cli_flags_t cli_flags_of(arena_t *arena, const cli_command_t *command);

/* Appends the help of a command, called `title` as in "tapegate token add"; with NULL, the program's. */
void cli_write_help(buf_t *out, const cli_command_t *command, const char *title);
