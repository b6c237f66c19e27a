/* How two texts, or two JSON values, differ. Results live in the arena and point into what was compared. */
#pragma once

#include "json/json.h"

typedef enum {
    DIFF_SAME,
    DIFF_REMOVED, /* only in `want` */
    DIFF_ADDED,   /* only in `got` */
} diff_op_t;

typedef struct {
    diff_op_t op;
    str_t text;
    size_t want_at, got_at; /* how many lines of each side come before this one */
} diff_line_t;

typedef LIST(diff_line_t) diff_lines_t;

/* Every element of both lists, in order; within a change the removed ones come first. The edit is a shortest one,
 * unless the lists are so unlike that finding it would take more than about a second: then what is left is one change.
 */
diff_lines_t diff_lists(arena_t *arena, const str_list_t *want, const str_list_t *got);

/* The same for the pieces between "\n"s, so a text that ends with one has an empty last line. An absent text
 * has no lines. */
diff_lines_t diff_texts(arena_t *arena, str_t want, str_t got);

#define DIFF_NONE SIZE_MAX

typedef struct {
    size_t want, got; /* places in the two lists; DIFF_NONE on the side that has no counterpart */
    bool same;
} diff_pair_t;

typedef LIST(diff_pair_t) diff_pairs_t;

/* The rows of a side-by-side view: within a change, the Nth removed line stands beside the Nth added one. */
diff_pairs_t diff_pair_up(arena_t *arena, const diff_lines_t *lines);

/* Changes that lie close together, with the lines around them: lines->items[start] up to [end]. */
typedef struct {
    size_t start, end;
} diff_hunk_t;

/* Moves `hunk`, which starts zeroed, to the next one. False when there is none. */
bool diff_next_hunk(const diff_lines_t *lines, size_t context, diff_hunk_t *hunk);

/* Appends the hunks in the unified format. Control characters are made visible, so it is safe for a terminal. */
void diff_write_unified(buf_t *out, const diff_lines_t *lines, size_t context);

/* The hunks as [{want_line, got_line, lines: [" same", "-removed", "+added"]}]; lines count from 1. */
json_t *diff_hunks_json(arena_t *arena, const diff_lines_t *lines, size_t context);

/* {pointer, hunks, more_lines?}, with at most `most` removed lines and as many added ones. */
json_t *diff_place_json(arena_t *arena, str_t pointer, const diff_lines_t *lines, size_t context, size_t most);

typedef struct {
    str_t pointer;            /* RFC 6901: into `want`, or into `got` for what only that has */
    const json_t *want, *got; /* NULL on the side that lacks it */
} diff_change_t;

typedef LIST(diff_change_t) diff_changes_t;

/* The smallest parts that differ, in document order, up to `limit` of them. Arrays are aligned first, so one inserted
 * item is one change. Either value may be NULL. */
diff_changes_t diff_values(arena_t *arena, const json_t *want, const json_t *got, size_t limit);

/* Aligns two arrays of objects. Each stands beside its equal, beside one of the same `type` and `name`, or alone. */
diff_pairs_t diff_pair_by_kind(arena_t *arena, const json_t *want, const json_t *got);

/* One change line by line: two strings as the texts that they are, anything else as indented JSON. */
diff_lines_t diff_change_lines(arena_t *arena, const diff_change_t *change);
