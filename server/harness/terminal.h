/* Running an interactive program on a terminal of our own, and typing into it. */
#pragma once

#include "harness/process.h"

typedef struct {
    str_t screen;     /* what it has printed since the last keys, without escape sequences and white space */
    int64_t quiet_ms; /* since it last printed, or got keys; 0 while it is starting */
    bool by_lines;    /* the terminal is as a plain program leaves it, so silence may be work and not waiting */
} harness_screen_t;

typedef struct {
    str_t keys;
    bool hand_over; /* from now on the user types, if there is one */
    bool finished;  /* there is no more to type: a plain program's input ends, and any other is stopped */
    bool stop;
} harness_typing_t;

/* Asked several times a second. */
typedef harness_typing_t (*harness_typist_t)(void *context, harness_screen_t screen);

/* What it prints is shown if our stdout is a terminal, unless `output_to_stderr`. Ctrl-C stops it until the hand-over.
 */
bool harness_run_on_terminal(const harness_program_t *program, harness_typist_t typist, void *context,
                             harness_exit_t *exit, err_t *err);
