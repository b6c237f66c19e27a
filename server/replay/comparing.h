/* What the files that compare two runs share. */
#pragma once

#include "replay/events.h"
#include "replay/judge.h"
#include "view/diff.h"

/* The order of one step's differences. */
typedef enum {
    IN_REQUEST,
    IN_ANSWER,
    IN_FILES,
} place_t;

typedef struct {
    size_t seq, number;
    place_t place;
    bool at_end; /* it is a step that comes after all of the other run's */
    json_t *told;
} found_t;

typedef struct {
    arena_t *arena; /* of the report */
    arena_t kept;
    run_events_t runs[2];
    attempt_t attempt; /* its `got` is the second run's side, and its arena lasts for one pair */
    side_t want;
    const event_pair_t *pair;
    bool calls_differ; /* at the latest answer, so that their results are bound to */
    map_t seen;        /* what later requests repeat, and is told once */
    LIST(found_t) found;
    int64_t noise;
} comparing_t;

/* Lists a difference at the present pair, and gives its JSON for the caller to fill. */
json_t *compare_add_difference(comparing_t *comparing, place_t place, const char *kind, const char *detail);
void compare_add_change(comparing_t *comparing, json_t *told, str_t pointer, diff_lines_t lines);
/* A change, and the excerpts that sum up the difference. A text that only the other run has is STR_NONE. */
void compare_add_texts(comparing_t *comparing, json_t *told, str_t pointer, str_t want, str_t got);

/* The runs' requests and answers. */
bool compare_events(comparing_t *comparing);
/* The files that the runs left. `compared` says whether both have a snapshot. */
bool compare_files(comparing_t *comparing, bool is_fork, bool *compared);
