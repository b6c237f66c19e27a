/* The types of value that declarations hold. */
#include <ctype.h>
#include <inttypes.h>

#include "base/pattern_probe.h"
#include "rules/declaration.h"
#include "rules/library.h"
#include "rules/value.h"

#define MAX_TEXT_BYTES 16384
#define MAX_WORD_BYTES 100
#define PROBE_REPEATS 48

void field_text(reader_t *reader, void *out)
{
    reader_expect(reader, LUA_TSTRING, "a string");
    str_t text = library_check_str(reader->lua, -1);
    if (text.len == 0 || text.len > MAX_TEXT_BYTES || strlen(text.ptr) != text.len)
        reader_refuse(reader, "`%s` must hold 1 to %d bytes, and no NUL", reader->key, MAX_TEXT_BYTES);
    sandbox_need(reader->lua, reader->arena->bytes);
    *(const char **)out = arena_cstr(reader->arena, text);
}

void field_str(reader_t *reader, void *out)
{
    const char *text;
    field_text(reader, (void *)&text);
    *(str_t *)out = str_of(text);
}

const char *reader_word(reader_t *reader, const char *others, const char *what)
{
    const char *word;
    field_text(reader, (void *)&word);
    for (const char *at = word; *at; at++)
        if (at - word == MAX_WORD_BYTES ||
            !(islower((unsigned char)*at) || isdigit((unsigned char)*at) || strchr(others, *at)))
            reader_refuse(reader, "`%s` must be %s, and at most %d long", reader->key, what, MAX_WORD_BYTES);
    return word;
}

void field_name(reader_t *reader, void *out)
{
    const char *name = reader_word(reader, UPPER_CASE "._-", "letters, digits, dots, dashes and underscores");
    if (!isalnum((unsigned char)name[0]))
        reader_refuse(reader, "`%s` must start with a letter or a digit", reader->key);
    *(const char **)out = name;
}

void field_bool(reader_t *reader, void *out)
{
    reader_expect(reader, LUA_TBOOLEAN, "true or false");
    *(bool *)out = lua_toboolean(reader->lua, -1);
}

void field_true(reader_t *reader, void *out)
{
    reader_expect(reader, LUA_TBOOLEAN, "true");
    if (!lua_toboolean(reader->lua, -1))
        reader_refuse(reader, "`%s` must be true, or be left out", reader->key);
    *(bool *)out = true;
}

int64_t reader_integer(reader_t *reader, int64_t least, int64_t most)
{
    reader_expect(reader, LUA_TNUMBER, "a whole number");
    int whole;
    lua_Integer value = lua_tointegerx(reader->lua, -1, &whole);
    if (!whole || value < least || value > most)
        reader_refuse(reader, "`%s` must be a whole number from %" PRId64 " to %" PRId64, reader->key, least, most);
    return value;
}

static void add_name(reader_t *reader, void *out)
{
    const char *name;
    field_name(reader, (void *)&name);
    LIST_PUSH(reader->arena, (str_list_t *)out, str_of(name));
}

void field_names(reader_t *reader, void *out)
{
    reader_each(reader, add_name, out);
    if (((str_list_t *)out)->count == 0)
        reader_refuse(reader, "`%s` is an empty list; leave it out for a rule that applies everywhere", reader->key);
}

void field_path(reader_t *reader, void *out)
{
    field_str(reader, out);
    if (!value_path_is_sound(*(str_t *)out))
        reader_refuse(reader, "`%s` must be keys joined by single dots, with at most two `**`", reader->key);
}

static void add_path(reader_t *reader, void *out)
{
    str_t path;
    field_path(reader, &path);
    LIST_PUSH(reader->arena, (str_list_t *)out, path);
}

void field_paths(reader_t *reader, void *out)
{
    reader_each(reader, add_path, out);
}

/* Tries the pattern on what makes nested repeats explode: a run of one character that it names, then a mismatch. */
static bool backtracks_without_end(pattern_t *pattern, str_t source)
{
    bool tried[256] = {false};
    str_t parts[] = {STR("a0 "), source};
    for (size_t part = 0; part < COUNT_OF(parts); part++) {
        for (size_t i = 0; i < parts[part].len; i++) {
            unsigned char byte = (unsigned char)parts[part].ptr[i];
            if (tried[byte])
                continue;
            tried[byte] = true;
            char probe[PROBE_REPEATS + 2] = {[PROBE_REPEATS] = '\1', '\n'};
            memset(probe, byte, PROBE_REPEATS);
            if (pattern_gives_up_on(pattern, (str_t){probe, sizeof(probe)}))
                return true;
        }
    }
    return false;
}

pattern_t *reader_compile(reader_t *reader, str_t source)
{
    sandbox_charge(reader->lua, 1);
    err_t err;
    pattern_t *pattern = pattern_compile(source, &err);
    if (!pattern)
        reader_refuse(reader, "`%s`: %s", reader->key, err.message);
    LIST_PUSH(reader->arena, &reader->bundle->patterns, pattern);
    if (pattern_may_match_empty(pattern))
        reader_refuse(reader, "`%s` can match the empty string; make it need at least one character", reader->key);
    /* The shipped patterns are probed whenever any other file is loaded with them, as the tests do. */
    if (!reader->bundle->is_as_built && backtracks_without_end(pattern, source))
        reader_refuse(reader, "`%s` backtracks without end; avoid a repeat inside a repeat, as in (a+)+", reader->key);
    return pattern;
}

void field_pattern(reader_t *reader, void *out)
{
    str_t source;
    field_str(reader, &source);
    if (str_contains(source, STR("\b")))
        reader_refuse(reader, "`%s` holds a backspace, which is what \\b means in quotes; write it in [[ ]]",
                      reader->key);
    *(pattern_t **)out = reader_compile(reader, source);
}

void field_function(reader_t *reader, void *out)
{
    reader_expect(reader, LUA_TFUNCTION, "a function");
    const declaration_t *owner = reader->declaration;
    function_place_t place = {reader->source, owner->head.name, reader->key, owner->kind == &kind_api};
    LIST_PUSH(reader->arena, &reader->bundle->functions, place);
    *(rules_function_t *)out = (rules_function_t)reader->bundle->functions.count;
}
