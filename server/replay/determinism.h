#pragma once

#include "json/json.h"

#define DETERMINISM_SCHEMA "hangar.determinism/v1"

/* The report on an array of plans that have ended. docs/replay.md describes it. */
json_t *determinism_report(arena_t *arena, const json_t *plans);
