/* The formats of `export`. Each writes one tape to a descriptor. */
#pragma once

#include "cli/tapes.h"
#include "gateway/gateway.h"

#define EXPORT_RULES_FILE "rules.json" /* in an archive's run folder */

typedef struct {
    cli_t *cli;
    cli_tape_t tape;
    const gateway_setup_t *setup;
    const char *file; /* NULL for stdout */
    int fd;
} export_t;

bool export_html(const export_t *export, err_t *err);
bool export_jsonl(const export_t *export, err_t *err);
bool export_tar(const export_t *export, err_t *err);
