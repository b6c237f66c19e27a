#include "normalize/wire.h"

#include "base/compress.h"
#include "base/encode.h"
#include "base/utf8.h"
#include "json/path.h"
#include "normalize/echo.h"
#include "normalize/framing.h"

#include <sys/param.h>

#define ENTRY_NESTING 16                    /* the levels that an entry, or an API's answer, puts around a value */
#define MAX_TOKENS ((int64_t)1000000000000) /* keeps sums of what a provider claims from overflowing */

bool tape_wants_header(str_t name)
{
    return tape_keeps_header(name) || str_is(name, "content-encoding");
}

bool tape_keeps_header(str_t name)
{
    return str_is(name, "content-type") || str_is(name, "anthropic-version") || str_is(name, "anthropic-beta") ||
           str_is(name, "openai-beta");
}

static bool fits(const json_t *value, size_t levels)
{
    size_t count = json_count(value);
    if (count > 0 && levels == 0)
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!fits(value->type == JSON_ARRAY ? value->items[i] : value->members[i].value, levels - 1))
            return false;
    }
    return true;
}

json_t *tape_parse_value(arena_t *arena, str_t text)
{
    const size_t levels = JSON_MAX_DEPTH - ENTRY_NESTING;
    err_t ignored;
    json_t *value = json_parse(arena, text, &ignored);
    return value && (text.len <= 2 * levels || fits(value, levels)) ? value : NULL;
}

json_t *tape_parse_or_text(arena_t *arena, str_t text)
{
    json_t *value = tape_parse_value(arena, text);
    return value ? value : json_string_ref(arena, utf8_repair(arena, text.ptr ? text : STR("")));
}

bool tape_is_encoded(str_t encoding)
{
    encoding = str_trim(encoding);
    return encoding.len > 0 && !str_eq_nocase(encoding, STR("identity"));
}

bool tape_request_body(arena_t *arena, const tape_request_t *request, str_t *body, err_t *err)
{
    *body = request->body;
    for (size_t i = 0; i < request->header_count; i++) {
        header_t header = request->headers[i];
        if (!str_is(header.name, "content-encoding") || !tape_is_encoded(header.value))
            continue;
        buf_t plain = {0};
        if (!compress_decode(&plain, str_trim(header.value), *body, TAPE_MAX_DECODED_BYTES, err)) {
            buf_free(&plain);
            return err_wrap(err, "the request's body");
        }
        *body = buf_finish(&plain, arena);
    }
    return true;
}

void tape_request_set_plain_body(arena_t *arena, tape_request_t *request, str_t body)
{
    LIST(header_t) headers = {0};
    for (size_t i = 0; i < request->header_count; i++) {
        if (!str_is(request->headers[i].name, "content-encoding"))
            LIST_PUSH(arena, &headers, request->headers[i]);
    }
    request->headers = headers.items;
    request->header_count = headers.count;
    request->body = body;
}

bool tape_decode_answer(arena_t *arena, tape_answer_t *answer, err_t *err)
{
    buf_t plain = {0};
    if (!tape_is_encoded(answer->content_encoding))
        return true;
    bool whole = compress_decode(&plain, str_trim(answer->content_encoding), answer->body, TAPE_MAX_DECODED_BYTES, err);
    answer->body = buf_finish(&plain, arena);
    answer->content_encoding = STR_NONE;
    return whole || answer->truncated || err_wrap(err, "the answer's body");
}

/* `flaw` is NULL for an answer that is only to be read. */
static json_t *parse_answer(arena_t *arena, const rules_api_t *api, const tape_answer_t *answer, tape_flaw_t *flaw,
                            err_t *err)
{
    tape_answer_t decoded = *answer;
    if (!tape_decode_answer(arena, &decoded, err))
        return NULL;

    json_t *resp = json_object(arena);
    json_t *headers = json_set(arena, resp, "headers", json_object(arena));
    json_set(arena, resp, "status", json_int(arena, answer->status));
    if (answer->content_type.len > 0)
        json_set(arena, headers, "content-type", json_string(arena, utf8_repair(arena, answer->content_type)));
    tape_flaw_t found = (flaw ? tape_read_body_with_echoes : tape_read_body)(arena, api, &decoded, resp);
    if (flaw)
        *flaw = found;
    if (found.is_damaged)
        json_set(arena, resp, "damaged", json_bool(arena, true));
    if (answer->truncated)
        json_set(arena, resp, "truncated", json_bool(arena, true));
    return resp;
}

json_t *tape_parse_answer(arena_t *arena, const rules_api_t *api, const tape_answer_t *answer, err_t *err)
{
    return parse_answer(arena, api, answer, NULL, err);
}

json_t *tape_parse_answer_exactly(arena_t *arena, const rules_api_t *api, const tape_answer_t *answer, err_t *err)
{
    tape_flaw_t flaw = {0};
    json_t *resp = parse_answer(arena, api, answer, &flaw, err);
    if (!flaw.why)
        return resp;
    err_format(err, ERR_BROKEN, "%s, so a tape cannot keep it exactly", flaw.why);
    return NULL;
}

static bool closes_stream(const rules_api_t *api, const json_t *name, const json_t *data)
{
    for (size_t i = 0; data && i < api->closing.count; i++) {
        const rules_closing_t *closing = &api->closing.items[i];
        const json_t *found = closing->path.ptr ? json_path_get(data, closing->path) : data;
        if (closing->event.ptr && !str_eq(json_as_str(name), closing->event))
            continue;
        bool is_filled = json_as_str(found).len > 0 || json_count(found) > 0 || json_is(found, JSON_TRUE);
        if (closing->is.ptr ? str_eq(json_as_str(found), closing->is) : is_filled || !closing->path.ptr)
            return true;
    }
    return false;
}

bool tape_answer_is_incomplete(const rules_api_t *api, const json_t *resp)
{
    const json_t *events = json_get(resp, "sse"), *body = json_get(resp, "body");
    /* A stream may also be one JSON array, which is text if it stops before its last bracket. */
    bool is_stream = events || json_is(body, JSON_ARRAY) || str_starts(json_as_str(body), STR("["));
    if (!api || api->closing.count == 0 || !is_stream || json_as_int(json_get(resp, "status"), 0) / 100 != 2)
        return false;
    for (size_t i = json_count(events ? events : body); i-- > 0;) {
        const json_t *event = json_at(events, i);
        if (closes_stream(api, json_get(event, "event"), events ? json_get(event, "data") : json_at(body, i)))
            return false;
    }
    return true;
}

tape_payloads_t tape_payloads(arena_t *arena, const json_t *resp)
{
    tape_payloads_t payloads = {0};
    const json_t *events = json_get(resp, "sse");
    json_t *body = json_get(resp, "body");
    for (size_t i = 0; i < json_count(events); i++) {
        json_t *data = json_get(json_at(events, i), "data");
        if (data)
            LIST_PUSH(arena, &payloads, data);
    }
    if (body)
        LIST_PUSH(arena, &payloads, body);
    return payloads;
}

json_places_t tape_find_in_answer(arena_t *arena, const json_t *resp, const str_list_t *paths)
{
    json_places_t places = {0};
    const json_t *events = json_get(resp, "sse"), *barren = NULL;
    for (size_t i = 0, count = json_count(events); paths->count > 0 && i <= count; i++) {
        const json_t *event = json_at(events, i);
        /* A path goes by keys alone, so it finds nothing in the echo of an event in which it found nothing. */
        if (tape_echoes(barren, event))
            continue;
        json_t *payload = i < count ? json_get(event, "data") : json_get(resp, "body");
        size_t before = places.count;
        if (payload)
            json_paths_find(arena, &payload, 1, paths, &places);
        barren = places.count == before ? event : NULL;
    }
    return places;
}

static int64_t token_count(const json_t *value)
{
    int64_t count = json_as_int(value, 0);
    return count < 0 ? 0 : count > MAX_TOKENS ? MAX_TOKENS : count;
}

static void merge_usage(arena_t *arena, json_t *usage, const json_t *newer, bool adds_up)
{
    for (size_t i = 0; i < newer->count; i++) {
        json_member_t field = newer->members[i];
        if (adds_up && field.value->type == JSON_NUMBER)
            field.value = json_int(arena, token_count(json_get_str(usage, field.key)) + token_count(field.value));
        /* A later event says null for a count that it does not repeat. */
        if (field.value->type != JSON_NULL || !json_get_str(usage, field.key))
            json_set_str(arena, usage, field.key, field.value);
    }
}

json_t *tape_usage(arena_t *arena, const rules_api_t *api, const json_t *resp)
{
    if (!api)
        return NULL;
    json_t *usage = json_object(arena);
    json_places_t places = tape_find_in_answer(arena, resp, &api->usage);
    for (size_t i = 0; i < places.count; i++) {
        if (json_is(places.items[i].value, JSON_OBJECT))
            merge_usage(arena, usage, places.items[i].value, api->usage_adds_up);
        /* A format may have its counts among its other fields, in no object of their own. */
        else if (json_is(places.items[i].value, JSON_NUMBER) && json_is(places.items[i].parent, JSON_OBJECT))
            json_set_str(arena, usage, places.items[i].parent->members[places.items[i].index].key,
                         places.items[i].value);
    }
    return usage->count > 0 ? json_copy(arena, usage) : NULL;
}

/* In `list.key=value.rest`, the rest is counted in each item of the list whose `key` is that text. */
static int64_t count_at(const json_t *usage, str_t path)
{
    size_t equals = str_find(path, STR("="));
    const char *dot = equals == STR_NOT_FOUND ? NULL : memrchr(path.ptr, '.', equals);
    if (!dot)
        return token_count(json_path_get(usage, path));
    size_t list_end = (size_t)(dot - path.ptr);
    const json_t *list = json_path_get(usage, str_slice(path, 0, list_end));
    str_t key = str_slice(path, list_end + 1, equals), rest = str_slice(path, equals + 1, path.len), value;
    str_split(&rest, '.', &value);
    int64_t sum = 0;
    for (size_t i = 0; rest.len > 0 && json_is(list, JSON_ARRAY) && i < list->count; i++) {
        if (str_eq(json_as_str(json_get_str(list->items[i], key)), value))
            sum += token_count(json_path_get(list->items[i], rest));
    }
    return MIN(sum, MAX_TOKENS);
}

static int64_t sum_at(const json_t *usage, const str_list_t *paths)
{
    int64_t sum = 0;
    for (size_t i = 0; i < paths->count; i++)
        sum += count_at(usage, paths->items[i]);
    return sum;
}

tape_tokens_t tape_usage_tokens(const rules_api_t *api, const json_t *usage)
{
    if (!api || !usage)
        return (tape_tokens_t){0};
    int64_t input = sum_at(usage, &api->input_tokens), output = sum_at(usage, &api->output_tokens);
    /* A call that makes no text, such as a ranking, may have only a total. */
    if (input + output == 0)
        input = sum_at(usage, &api->total_tokens);
    /* Some hosts count reasoning in the total alone. They bill it as output. */
    int64_t rest = input > 0 && api->output_tokens.count > 0 ? sum_at(usage, &api->total_tokens) - input : 0;
    return (tape_tokens_t){input, MAX(output, rest), sum_at(usage, &api->cache_read_tokens),
                           sum_at(usage, &api->cache_write_tokens), sum_at(usage, &api->cache_write_1h_tokens)};
}

void tape_tokens_add(tape_tokens_t *sum, tape_tokens_t more)
{
    sum->input += more.input;
    sum->output += more.output;
    sum->cache_read += more.cache_read;
    sum->cache_write += more.cache_write;
    sum->cache_write_1h += more.cache_write_1h;
}

json_t *tape_tokens_json(arena_t *arena, tape_tokens_t tokens)
{
    json_t *json = json_object(arena);
    json_set(arena, json, "cache_read", json_int(arena, tokens.cache_read));
    json_set(arena, json, "cache_write", json_int(arena, tokens.cache_write));
    json_set(arena, json, "cache_write_1h", tokens.cache_write_1h > 0 ? json_int(arena, tokens.cache_write_1h) : NULL);
    json_set(arena, json, "input", json_int(arena, tokens.input));
    json_set(arena, json, "output", json_int(arena, tokens.output));
    return json;
}

tape_tokens_t tape_tokens_read(const json_t *tokens)
{
    return (tape_tokens_t){token_count(json_get(tokens, "input")), token_count(json_get(tokens, "output")),
                           token_count(json_get(tokens, "cache_read")), token_count(json_get(tokens, "cache_write")),
                           token_count(json_get(tokens, "cache_write_1h"))};
}

str_t tape_model_in_path(arena_t *arena, str_t escaped)
{
    buf_t decoded = {0};
    bool is_sound = decode_percent(&decoded, escaped);
    str_t model = buf_finish(&decoded, arena);
    return is_sound ? utf8_repair(arena, model) : escaped;
}

str_t tape_request_model(arena_t *arena, const rules_api_t *api, str_t path, const json_t *body)
{
    pattern_match_t match;
    str_t model = STR_NONE;
    if (api && api->model_path) {
        if (pattern_find(api->model_path, path, 0, &match) == PATTERN_MATCH)
            model = tape_model_in_path(arena, str_slice(path, match.group_start, match.group_end));
    } else {
        const json_t *field = json_get_str(body, api && api->model_field.ptr ? api->model_field : STR("model"));
        model = json_as_str(json_is(field, JSON_RAW) ? tape_parse_value(arena, field->text) : field);
    }
    return model.ptr ? utf8_prefix(model, TAPE_MAX_MODEL_BYTES) : model;
}
