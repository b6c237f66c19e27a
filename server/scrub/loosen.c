#include "scrub/loosen.h"

#include "json/path.h"
#include "scrub/search.h"

enum {
    MARK_TOOL_OUTPUT = 1,
    MARK_IGNORED = 2
};

/* One rule at work. */
typedef struct {
    const loosen_t *loosen;
    const rules_loosener_t *rule;
    arena_t *arena;
    err_t *err;
} job_t;

typedef LIST(json_t *) values_t;

static void note_hit(const job_t *job, str_t text)
{
    if (job->loosen->hits)
        LIST_PUSH(job->arena, job->loosen->hits, (loosen_hit_t){job->rule, text});
}

static bool replace_matches(const job_t *job, str_t *text)
{
    search_t search = {.arena = job->arena, .view = view_of(job->arena, *text), .err = job->err};
    search_rule_t rule = {job->loosen->bundle, &job->rule->head, job->rule->pattern, false};
    scrub_edits_t matches = {0};
    if (!search_pattern(&search, &rule, search.view.plain, 0, &matches))
        return false;
    if (matches.count == 0)
        return true;
    search_claim(&search, &matches);
    scrub_edits_t edits = search_finish(&search);
    str_t label = job->rule->erase ? STR("") : str_of(arena_printf(job->arena, "<%s>", job->rule->kind));
    for (size_t i = 0; i < edits.count; i++) {
        edits.items[i].replacement = label;
        note_hit(job, str_slice(*text, edits.items[i].start, edits.items[i].end));
    }
    *text = scrub_apply(job->arena, *text, &edits);
    return true;
}

static bool applies(const job_t *job)
{
    return rules_applies(&job->rule->head, job->loosen->api, job->loosen->harness);
}

bool loosen_text(const loosen_t *loosen, arena_t *arena, str_t text, bool is_tool_output, str_t *out, err_t *err)
{
    const rules_t *rules = rules_of(loosen->bundle);
    for (size_t i = 0; i < rules->looseners.count; i++) {
        job_t job = {loosen, &rules->looseners.items[i], arena, err};
        bool in_scope = job.rule->at.count == 0 && (is_tool_output || !job.rule->tool_output_only);
        if (in_scope && applies(&job) && !replace_matches(&job, &text))
            return false;
    }
    *out = text;
    return true;
}

static json_t *child_at(const json_t *value, size_t index)
{
    return value->type == JSON_ARRAY ? value->items[index] : value->members[index].value;
}

static void set_marks(json_t *value, uint32_t marks)
{
    value->marks = marks;
    for (size_t i = 0; i < json_count(value); i++)
        set_marks(child_at(value, i), marks);
}

static void mark_results(json_t *item, const json_t *parts)
{
    for (size_t i = 0; i < json_count(parts); i++) {
        const json_t *part = json_at(parts, i);
        str_t pointer = json_as_str(json_get(part, "at"));
        bool is_result = pointer.ptr && str_is(json_as_str(json_get(part, "type")), "tool_result");
        json_t *output = is_result ? json_pointer_get(item, pointer) : NULL;
        if (output)
            set_marks(output, MARK_TOOL_OUTPUT);
    }
}

static bool mark_tool_outputs(const loosen_t *loosen, json_t *body, err_t *err)
{
    const rules_api_t *api = loosen->api ? rules_find_api(loosen->bundle, str_of(loosen->api)) : NULL;
    const rules_delta_t *delta = rules_find_delta(loosen->bundle, loosen->api, loosen->harness);
    const json_t *items = api && api->read_item && delta ? json_get(body, delta->list) : NULL;
    arena_t scratch = {0};
    bool ok = true;
    for (size_t i = 0; ok && api && json_at(items, i); i++) {
        json_t *item = json_at(items, i), *read = NULL;
        ok = rules_call(loosen->bundle, &api->head, api->read_item, (const json_t *[]){item}, 1, &scratch, &read, err);
        if (ok)
            mark_results(item, json_get(read, "parts"));
        arena_reset(&scratch);
    }
    arena_free(&scratch);
    return ok;
}

static bool is_within(const job_t *job, const json_t *value)
{
    return !job->rule->tool_output_only || value->marks & MARK_TOOL_OUTPUT;
}

static json_places_t places_of(const job_t *job, const json_t *body)
{
    json_places_t places = {0};
    for (size_t i = 0; i < job->rule->at.count; i++)
        json_path_find(job->arena, body, job->rule->at.items[i], &places);
    return places;
}

static bool mark_ignored(const job_t *job, json_t *body)
{
    json_places_t places = places_of(job, body);
    for (size_t i = 0; i < places.count; i++) {
        json_t *value = places.items[i].value, *answer = NULL;
        if (!is_within(job, value))
            continue;
        if (job->rule->when && !rules_call(job->loosen->bundle, &job->rule->head, job->rule->when,
                                           (const json_t *[]){value}, 1, job->arena, &answer, job->err))
            return false;
        if (!job->rule->when || json_is(answer, JSON_TRUE)) {
            value->marks |= MARK_IGNORED;
            note_hit(job, STR_NONE);
        }
    }
    return true;
}

static void remove_ignored(json_t *value)
{
    uint32_t kept = 0;
    for (size_t i = 0; i < json_count(value); i++) {
        json_t *child = child_at(value, i);
        if (child->marks & MARK_IGNORED)
            continue;
        remove_ignored(child);
        if (value->type == JSON_ARRAY)
            value->items[kept++] = child;
        else
            value->members[kept++] = value->members[i];
    }
    if (json_count(value))
        value->count = kept;
}

static void collect_strings(arena_t *arena, json_t *value, values_t *strings)
{
    if (value->type == JSON_STRING)
        LIST_PUSH(arena, strings, value);
    for (size_t i = 0; i < json_count(value); i++)
        collect_strings(arena, child_at(value, i), strings);
}

static bool replace_in_body(const job_t *job, json_t *body, const values_t *all)
{
    json_places_t places = places_of(job, body);
    values_t some = {0};
    for (size_t i = 0; i < places.count; i++)
        collect_strings(job->arena, places.items[i].value, &some);
    const values_t *strings = job->rule->at.count ? &some : all;
    for (size_t i = 0; i < strings->count; i++)
        if (is_within(job, strings->items[i]) && !replace_matches(job, &strings->items[i]->text))
            return false;
    return true;
}

json_t *loosen_body(const loosen_t *loosen, arena_t *arena, const json_t *body, err_t *err)
{
    const rules_t *rules = rules_of(loosen->bundle);
    json_t *copy = body ? json_copy(arena, body) : json_null(arena);
    set_marks(copy, 0);
    if (!mark_tool_outputs(loosen, copy, err))
        return NULL;
    for (size_t i = 0; i < rules->looseners.count; i++) {
        job_t job = {loosen, &rules->looseners.items[i], arena, err};
        if (!job.rule->pattern && applies(&job) && !mark_ignored(&job, copy))
            return NULL;
    }
    remove_ignored(copy);
    values_t strings = {0};
    collect_strings(arena, copy, &strings);
    for (size_t i = 0; i < rules->looseners.count; i++) {
        job_t job = {loosen, &rules->looseners.items[i], arena, err};
        if (job.rule->pattern && applies(&job) && !replace_in_body(&job, copy, &strings))
            return NULL;
    }
    set_marks(copy, 0);
    return copy;
}
