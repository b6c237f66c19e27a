#include "store/record.h"

static void set_field(const record_field_t *field, arena_t *arena, db_value_t cell, void *record)
{
    void *place = (char *)record + field->offset;
    switch (field->type) {
    case RECORD_TEXT:
        *(const char **)place = db_cstr(cell);
        break;
    case RECORD_JSON:
        *(const json_t **)place = db_json(arena, cell);
        break;
    case RECORD_INT:
        *(int64_t *)place = db_int(cell);
        break;
    case RECORD_TIME:
        *(double *)place = db_real(cell);
        break;
    case RECORD_FLAG:
        *(bool *)place = db_int(cell) != 0;
        break;
    }
}

static db_value_t get_field(const record_field_t *field, arena_t *arena, const void *record)
{
    const void *place = (const char *)record + field->offset;
    switch (field->type) {
    case RECORD_TEXT:
        return DB_CSTR(*(const char *const *)place);
    case RECORD_JSON:
        return db_from_json(arena, *(const json_t *const *)place);
    case RECORD_INT:
        return DB_INT(*(const int64_t *)place);
    case RECORD_TIME:
        return *(const double *)place > 0 ? DB_REAL(*(const double *)place) : DB_NULL;
    default:
        return DB_INT(*(const bool *)place);
    }
}

void record_read(record_shape_t shape, arena_t *arena, const db_value_t *row, void *record)
{
    for (size_t i = 0; i < shape.count; i++)
        set_field(&shape.fields[i], arena, row[i], record);
}

db_args_t record_args(record_shape_t shape, arena_t *arena, const void *record)
{
    db_value_t *values = ARENA_ARRAY(arena, db_value_t, shape.count);
    for (size_t i = 0; i < shape.count; i++)
        values[i] = get_field(&shape.fields[i], arena, record);
    return (db_args_t){values, shape.count};
}

void record_detach(record_shape_t shape, arena_t *arena, void *record)
{
    for (size_t i = 0; i < shape.count; i++) {
        db_value_t cell = get_field(&shape.fields[i], arena, record);
        if (shape.fields[i].type == RECORD_TEXT)
            cell.text = arena_str(arena, cell.text);
        set_field(&shape.fields[i], arena, cell, record);
    }
}

static json_t *field_json(const record_field_t *field, arena_t *arena, db_value_t cell)
{
    if (cell.type == DB_TYPE_NULL)
        return json_null(arena);
    switch (field->type) {
    case RECORD_TEXT:
        return json_string(arena, cell.text);
    case RECORD_JSON:
        return db_json(arena, cell);
    case RECORD_INT:
        return json_int(arena, cell.integer);
    case RECORD_TIME:
        return json_double(arena, cell.real);
    default:
        return json_bool(arena, cell.integer != 0);
    }
}

json_t *record_json(record_shape_t shape, arena_t *arena, const void *record)
{
    json_t *out = json_object(arena);
    for (const record_field_t *field = shape.fields; field < shape.fields + shape.count; field++)
        if (field->visibility == RECORD_SHOWN)
            json_set(arena, out, field->name, field_json(field, arena, get_field(field, arena, record)));
    return out;
}
