/* Structs that mirror a table's row, described once and then read, bound, copied and shown from that description. */
#pragma once

#include "store/db.h"

typedef enum {
    RECORD_TEXT, /* const char * */
    RECORD_JSON, /* const json_t * */
    RECORD_INT,  /* int64_t */
    RECORD_TIME, /* double; 0 is NULL */
    RECORD_FLAG, /* bool */
} record_type_t;

typedef enum {
    RECORD_SHOWN,
    RECORD_PRIVATE,
} record_visibility_t;

typedef struct {
    const char *name;
    size_t offset;
    record_type_t type;
    record_visibility_t visibility;
} record_field_t;

/* In the order of the columns. */
typedef struct {
    const record_field_t *fields;
    size_t count;
} record_shape_t;

void record_read(record_shape_t shape, arena_t *arena, const db_value_t *row, void *record);
db_args_t record_args(record_shape_t shape, arena_t *arena, const void *record);

/* Replaces what the record points to with copies. */
void record_detach(record_shape_t shape, arena_t *arena, void *record);
json_t *record_json(record_shape_t shape, arena_t *arena, const void *record);
