#include "tape/recorder.h"

#include "base/clock.h"
#include "base/fault.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/mem.h"
#include "tape/reader.h"
#include "tape/seal.h"
#include "tape/shared_index.h"
#include "tape/storage.h"
#include "tape/unindexed.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define LISTED_GAPS 1000 /* past that, the last one gets a `count` */
#define MAX_RESERVED_BYTES ((size_t)256 << 10)

void tape_recorder_add_gap(tape_recorder_t *recorder, const char *reason, size_t count)
{
    tape_gap_t *last = recorder->gaps.count > 0 ? &recorder->gaps.items[recorder->gaps.count - 1] : NULL;
    if (last && (recorder->gaps.count >= LISTED_GAPS ||
                 (last->after == recorder->chain.steps && strcmp(last->reason, reason) == 0)))
        last->count += count;
    else if (count > 0)
        LIST_PUSH(&recorder->pending, &recorder->gaps,
                  (tape_gap_t){recorder->chain.steps, count, arena_cstr(&recorder->pending, str_of(reason))});
}

static void count_missing(tape_recorder_t *recorder, size_t expected, size_t found)
{
    if (recorder->storage != &tape_storage_folder || expected <= found)
        return;
    log_error("an open tape has lost files; it has a gap for each call", LOG_CSTR("run", recorder->chain.run.run),
              LOG_NUM("gaps", expected - found));
    tape_recorder_add_gap(recorder, "it was removed from the data folder while the run was open", expected - found);
}

void tape_recorder_expect_steps(tape_recorder_t *recorder, size_t steps)
{
    size_t known = recorder->steps_expected > recorder->chain.steps ? recorder->steps_expected : recorder->chain.steps;
    count_missing(recorder, steps, known);
    recorder->steps_expected = steps > known ? steps : known;
}

void tape_recorder_expect_calls(tape_recorder_t *recorder, size_t steps, size_t gaps)
{
    size_t found = recorder->chain.steps + tape_count_gaps(recorder->chain.fields);
    for (size_t i = 0; i < recorder->gaps.count; i++)
        found += recorder->gaps.items[i].count;
    count_missing(recorder, steps + gaps, found);
    if (steps > recorder->steps_expected)
        recorder->steps_expected = steps;
}

void tape_recorder_set(tape_recorder_t *recorder, const char *key, const json_t *value)
{
    if (!recorder->fields)
        recorder->fields = json_object(&recorder->pending);
    json_set(&recorder->pending, recorder->fields, key, json_copy(&recorder->pending, value));
}

void tape_recorder_set_in(tape_recorder_t *recorder, const char *field, const char *key, const json_t *value)
{
    arena_t *arena = &recorder->pending;
    recorder->members = recorder->members ? recorder->members : json_object(arena);
    json_t *members = json_get(recorder->members, field);
    members =
        members ? members : json_set(arena, recorder->members, field, key ? json_object(arena) : json_array(arena));
    if (key)
        json_set(arena, members, key, json_copy(arena, value));
    else
        json_push(arena, members, json_copy(arena, value));
}

static void list_gap(arena_t *arena, json_t *gaps, tape_gap_t gap)
{
    for (; gap.count > 0 && gaps->count < LISTED_GAPS; gap.count--) {
        json_t *listed = json_push(arena, gaps, json_object(arena));
        json_set(arena, listed, "after", json_int(arena, (int64_t)gap.after));
        json_set(arena, listed, "reason", json_cstr(arena, gap.reason));
    }
    if (gap.count > 0) {
        json_t *last = gaps->items[gaps->count - 1] = json_copy_shallow(arena, gaps->items[gaps->count - 1]);
        json_set(arena, last, "count", json_int(arena, json_as_int(json_get(last, "count"), 1) + (int64_t)gap.count));
    }
}

json_t *tape_recorder_index(const tape_recorder_t *recorder, arena_t *arena)
{
    json_t *index = tape_chain_index(&recorder->chain, arena, recorder->fields);
    json_t *gaps = json_set(arena, index, "gaps", json_copy_shallow(arena, json_get(index, "gaps")));
    for (size_t i = 0; i < recorder->gaps.count; i++)
        list_gap(arena, gaps, recorder->gaps.items[i]);
    for (size_t i = 0; i < json_count(recorder->members); i++) {
        json_member_t field = recorder->members->members[i];
        const json_t *stored = json_get_str(index, field.key);
        json_t *all =
            json_set_str(arena, index, field.key,
                         json_is(stored, JSON_OBJECT) ? json_copy_shallow(arena, stored) : json_object(arena));
        for (size_t j = 0; j < field.value->count; j++) {
            if (field.value->type == JSON_ARRAY)
                json_set(arena, all, arena_printf(arena, "%05zu", (size_t)all->count + 1), field.value->items[j]);
            else
                json_set_str(arena, all, field.value->members[j].key, field.value->members[j].value);
        }
    }
    return index;
}

/* ---- Taking in what is stored ---- */

static void keep_fields(tape_chain_t *chain, const json_t *index)
{
    static const char *const derived[] = {"bytes", "entries", "head", "model", "models", "tokens", "tool_ids"};
    arena_t arena = {0};
    json_t *fields = json_copy_shallow(&arena, index);
    for (size_t i = 0; i < COUNT_OF(derived); i++)
        json_set(&arena, fields, derived[i], NULL);
    if (!json_is(json_get(fields, "gaps"), JSON_ARRAY))
        json_set(&arena, fields, "gaps", NULL);
    arena_t old = chain->fields_arena;
    chain->fields_arena = (arena_t){0};
    chain->fields = json_copy(&chain->fields_arena, fields);
    arena_free(&old);
    arena_free(&arena);
}

void tape_recorder_take_index(tape_recorder_t *recorder, const json_t *index)
{
    if (index)
        keep_fields(&recorder->chain, index);
    recorder->has_index = true;
    recorder->steps_indexed = (size_t)json_as_int(json_get(index, "entries"), 0);
}

bool tape_recorder_take_entry(tape_recorder_t *recorder, arena_t *arena, str_t text, const json_t *index)
{
    tape_chain_t *chain = &recorder->chain;
    const json_t *entry = json_parse(arena, text, &(err_t){0});
    if (!str_is(json_as_str(json_get(entry, "prev_hash")), chain->head.hex))
        return false;
    digest_t hash = tape_hash(entry);
    if (json_as_int(json_get(index, "entries"), 0) == (int64_t)chain->steps + 1 &&
        !str_is(json_as_str(json_get(index, "head")), hash.hex))
        return false;
    tape_chain_advance(chain, arena, entry, text.len, &hash, NULL);
    return true;
}

/* Numbers that this recorder gave out and never stored may clash with another's, so it starts again. */
bool tape_recorder_drop_unstored_numbers(tape_recorder_t *recorder, err_t *err)
{
    tape_chain_t *chain = &recorder->chain;
    tape_chain_t fresh;
    tape_run_t run = chain->run;
    if (scrub_binding_count(tape_normalizer_scrub(chain->normalizer)) == chain->bindings_stored)
        return true;
    run.extra = chain->fields;
    if (!tape_chain_init(&fresh, &run, err)) {
        tape_chain_free(&fresh);
        return false;
    }
    tape_chain_free(chain);
    *chain = fresh;
    return true;
}

bool tape_recorder_catch_up(tape_recorder_t *recorder, err_t *err)
{
    return recorder->storage->hold(recorder, NULL, NULL, err);
}

tape_recorder_t *tape_recorder_open(const tape_run_t *run, err_t *err)
{
    tape_recorder_t *recorder = NEW(tape_recorder_t);
    recorder->folder = -1;
    recorder->storage = run->db ? &tape_storage_shared : &tape_storage_folder;
    if (tape_chain_init(&recorder->chain, run, err) && tape_recorder_catch_up(recorder, err))
        return recorder;
    tape_recorder_close(recorder);
    return NULL;
}

static void rest(tape_recorder_t *recorder)
{
    if (recorder->storage->rest)
        recorder->storage->rest(recorder);
}

void tape_recorder_close(tape_recorder_t *recorder)
{
    if (!recorder)
        return;
    rest(recorder);
    tape_chain_free(&recorder->chain);
    arena_free(&recorder->pending);
    free(recorder);
}

/* ---- Writing. The recorder moves on only once its storage has let go, since a commit may still fail ---- */

typedef struct {
    arena_t *arena;
    const json_t *index; /* if one was written */

    const scrub_redactor_t *redactor;
    const tape_call_t *call;
    json_t *resp;
    const json_t *entry;
    str_t text;
    tape_midstate_t midstate;

    const json_t *untrusted_reasons;
    const ed25519_key_t *seal_key;
} writing_t;

static bool has_unindexed(const tape_recorder_t *recorder, arena_t *arena)
{
    return !recorder->chain.run.db && fs_exists(tape_unindexed_path(arena, recorder->chain.run.folder));
}

/* Makes them notes of the recorder. */
static bool take_unindexed(tape_recorder_t *recorder, arena_t *arena, err_t *err)
{
    if (recorder->chain.run.db)
        return true;
    const json_t *fields = tape_unindexed_read(arena, recorder->chain.run.folder, err);
    for (size_t i = 0; i < json_count(fields); i++) {
        json_member_t field = fields->members[i];
        for (size_t j = 0; j < field.value->count; j++)
            tape_recorder_set_in(recorder, arena_cstr(arena, field.key), arena_cstr(arena, field.value->members[j].key),
                                 field.value->members[j].value);
    }
    return fields != NULL;
}

static bool write_index(tape_recorder_t *recorder, arena_t *arena, const json_t *index, str_t seal, err_t *err)
{
    if (!recorder->storage->write_index(recorder, arena, index, seal, err))
        return false;
    if (!recorder->chain.run.db)
        unlink(tape_unindexed_path(arena, recorder->chain.run.folder));
    return true;
}

static bool write_open_index(tape_recorder_t *recorder, void *context, err_t *err)
{
    writing_t *writing = context;
    if (!take_unindexed(recorder, writing->arena, err))
        return false;
    writing->index = tape_recorder_index(recorder, writing->arena);
    /* Each node that added a step comes here, and the first has written the index for them all. */
    if (recorder->chain.run.db && recorder->has_index && recorder->steps_indexed == recorder->chain.steps &&
        !tape_recorder_has_notes(recorder))
        return true;
    return write_index(recorder, writing->arena, writing->index, STR_NONE, err);
}

typedef struct {
    arena_t *arena;
    const char *field;
    const json_t *value;
    size_t most;
} numbering_t;

static size_t number_in(str_t key)
{
    int64_t number;
    return key.ptr && str_to_int(key, &number) && number > 0 ? (size_t)number : 0;
}

static bool find_next_number(const tape_recorder_t *recorder, const numbering_t *adding, size_t *number, err_t *err)
{
    const tape_run_t *run = &recorder->chain.run;
    const json_t *noted = json_get(recorder->members, adding->field);
    size_t last = json_count(json_get(recorder->chain.fields, adding->field));
    str_t key = STR_NONE;
    for (size_t i = 0; i < json_count(noted); i++)
        last = noted->type == JSON_ARRAY ? last + 1 : MAX(last, number_in(noted->members[i].key));
    bool ok = run->db || tape_unindexed_last_key(adding->arena, run->folder, adding->field, &key, err);
    *number = MAX(last, number_in(key)) + 1;
    return ok;
}

static bool add_numbered(tape_recorder_t *recorder, void *context, err_t *err)
{
    const numbering_t *adding = context;
    const tape_run_t *run = &recorder->chain.run;
    size_t number, rows = 0;
    bool may_add_row = false;
    if (!find_next_number(recorder, adding, &number, err) ||
        (run->db && !store_tape_count_unindexed(run->db, run->run, adding->field, &rows, &may_add_row, err)))
        return false;
    if (number + rows > adding->most)
        return err_set(err, ERR_LIMIT, "the index already has %zu of `%s`", adding->most, adding->field);
    if (may_add_row && recorder->has_index)
        return store_tape_add_unindexed(run->db, run->run, adding->field, rows + 1,
                                        json_text(adding->arena, adding->value), err);
    /* In a fleet it gets its number only under the lock that the flush takes. */
    const char *key = run->db ? NULL : arena_printf(adding->arena, "%05zu", number);
    if (!key || !tape_unindexed_add(adding->arena, run->folder, adding->field, key, adding->value))
        tape_recorder_set_in(recorder, adding->field, key, adding->value);
    return true;
}

bool tape_recorder_add_numbered(tape_recorder_t *recorder, arena_t *arena, const char *field, const json_t *value,
                                size_t most, err_t *err)
{
    return recorder->storage->hold(recorder, add_numbered, &(numbering_t){arena, field, value, most}, err);
}

static void note_index_written(tape_recorder_t *recorder, const json_t *index)
{
    if (tape_recorder_has_notes(recorder))
        keep_fields(&recorder->chain, index);
    recorder->has_index = true;
    recorder->steps_indexed = recorder->chain.steps;
    recorder->gaps.items = NULL;
    recorder->gaps.count = recorder->gaps.capacity = 0;
    recorder->fields = recorder->members = NULL;
    arena_free(&recorder->pending);
}

static bool is_readable(arena_t *arena, str_t text, err_t *err)
{
    if (text.len > TAPE_MAX_FILE_BYTES)
        return err_set(err, ERR_LIMIT, "the entry is larger than the limit of %zu bytes", TAPE_MAX_FILE_BYTES);
    return text.len <= 2 * (size_t)JSON_MAX_VALUES || json_parse(arena, text, err) || err_wrap(err, "the entry");
}

/* A run's entries are of much the same size, and a buffer that starts with room for one is not moved as it fills. */
static str_t entry_text(const tape_chain_t *chain, arena_t *arena, const json_t *entry)
{
    buf_t out = {0};
    buf_reserve(&out, MIN(chain->bytes / MAX(chain->steps, 1) * 5 / 4, MAX_RESERVED_BYTES));
    json_write(&out, entry);
    return buf_finish(&out, arena);
}

static bool write_next_entry(tape_recorder_t *recorder, void *context, err_t *err)
{
    writing_t *writing = context;
    arena_t *arena = writing->arena;
    if (recorder->chain.steps == TAPE_MAX_STEPS)
        return err_set(err, ERR_LIMIT, "the tape has reached the limit of %d steps", TAPE_MAX_STEPS);
    /* Without an index no reader would know the tape. Its notes stay pending, in case the entry fails. */
    if (!recorder->has_index && !recorder->storage->write_index(
                                    recorder, arena, tape_chain_index(&recorder->chain, arena, NULL), STR_NONE, err))
        return false;
    if (fault_point("tape.normalize"))
        return err_set(err, ERR_FAILED, "normalizing failed");
    writing->entry = tape_chain_next_entry(&recorder->chain, writing->redactor, arena, writing->call, writing->resp,
                                           &writing->midstate, err);
    if (!writing->entry)
        return false;
    writing->text = entry_text(&recorder->chain, arena, writing->entry);
    return is_readable(arena, writing->text, err) &&
           recorder->storage->write_entry(recorder, arena, writing->entry, writing->text, err);
}

bool tape_recorder_append(tape_recorder_t *recorder, const scrub_redactor_t *redactor, arena_t *arena,
                          const tape_call_t *call, tape_appended_t *appended, err_t *err)
{
    tape_chain_t *chain = &recorder->chain;
    const rules_api_t *api = rules_find_api(chain->run.bundle, str_of(call->request.api));
    writing_t writing = {arena, .redactor = redactor, .call = call,
                         .resp = tape_parse_answer_exactly(arena, api, &call->answer, err)};
    /* Read first, since writing the entry turns the id into a placeholder. */
    bool can_be_polled = writing.resp && api && api->poll_path &&
                         pattern_find(api->poll_path, call->request.path, 0, NULL) == PATTERN_NO_MATCH;
    str_t answer_id = can_be_polled ? arena_str(arena, bill_answer_fact(writing.resp, &api->answer_id)) : STR_NONE;
    if (!writing.resp || !recorder->storage->hold(recorder, write_next_entry, &writing, err)) {
        const json_t *resp = tape_parse_answer(arena, api, &call->answer, &(err_t){0});
        *appended = (tape_appended_t){.tokens = bill_tokens_of_answer(arena, api, resp)};
        return false;
    }
    digest_t hash = sha256_of(writing.text);
    recorder->has_index = true;
    tape_chain_advance(chain, arena, writing.entry, writing.text.len, &hash, &writing.midstate);
    const json_t *delta = json_get(writing.entry, "req_delta"), *full = json_get(json_get(delta, "full"), "body");
    const rules_delta_t *rule = rules_find_delta(chain->run.bundle, call->request.api, chain->run.harness);
    *appended = (tape_appended_t){.tokens = tape_tokens_read(json_get(writing.entry, "tokens")),
                                  .bill = bill_of_entry(arena, writing.entry),
                                  .repeats = json_get(writing.entry, "repeats") != NULL,
                                  .resp = writing.resp,
                                  .answer_id = answer_id,
                                  .seq = chain->steps,
                                  .model = json_as_str(json_get(writing.entry, "model")),
                                  .added = !full  ? json_get(delta, "append")
                                           : rule ? json_get(full, rule->list)
                                                  : NULL,
                                  .extends = !full};
    return true;
}

bool tape_recorder_has_notes(const tape_recorder_t *recorder)
{
    return recorder->gaps.count > 0 || recorder->fields || recorder->members;
}

bool tape_recorder_is_stale(const tape_recorder_t *recorder)
{
    return recorder->is_stale;
}

bool tape_recorder_flush(tape_recorder_t *recorder, err_t *err)
{
    arena_t arena = {0};
    writing_t writing = {.arena = &arena};
    bool is_behind = recorder->steps_indexed != recorder->chain.steps || tape_recorder_has_notes(recorder) ||
                     has_unindexed(recorder, &arena);
    bool ok = !is_behind || recorder->storage->hold(recorder, write_open_index, &writing, err);
    if (ok && is_behind)
        note_index_written(recorder, writing.index);
    rest(recorder);
    arena_free(&arena);
    return ok;
}

static json_t *final_index(const tape_recorder_t *recorder, arena_t *arena, const json_t *reasons)
{
    json_t *index = tape_recorder_index(recorder, arena);
    json_set(arena, index, "final", json_bool(arena, true));
    if (!json_get(recorder->fields, "finished_at")) /* an imported session ended earlier */
        json_set(arena, index, "finished_at", json_double(arena, round(clock_now() * 1000) / 1000));
    json_set(arena, index, "harness", json_cstr(arena, recorder->chain.run.harness));
    json_set(arena, index, "harness_digest", json_cstr(arena, recorder->chain.run.harness_digest));
    json_set(arena, index, "untrusted", json_bool(arena, json_count(reasons) > 0));
    json_set(arena, index, "untrusted_reasons", reasons ? json_copy(arena, reasons) : json_array(arena));
    return index;
}

static bool write_final_index(tape_recorder_t *recorder, void *context, err_t *err)
{
    const writing_t *writing = context;
    if (!take_unindexed(recorder, writing->arena, err))
        return false;
    const tape_run_t *run = &recorder->chain.run;
    json_t *index = final_index(recorder, writing->arena, writing->untrusted_reasons);
    if (run->db && !tape_shared_complete_index(run->db, writing->arena, run->run, index, err))
        return false;
    str_t seal = tape_seal_text(writing->arena, index, writing->seal_key, err);
    return seal.ptr && write_index(recorder, writing->arena, index, seal, err);
}

bool tape_recorder_finish(tape_recorder_t *recorder, const json_t *untrusted_reasons, const ed25519_key_t *seal_key,
                          err_t *err)
{
    arena_t arena = {0};
    bool ok = recorder->storage->hold(
        recorder, write_final_index, &(writing_t){&arena, .untrusted_reasons = untrusted_reasons, .seal_key = seal_key},
        err);
    arena_free(&arena);
    return ok;
}

const char *tape_recorder_model(const tape_recorder_t *recorder)
{
    return recorder->chain.model[0] ? recorder->chain.model : NULL;
}

size_t tape_recorder_steps(const tape_recorder_t *recorder)
{
    return recorder->chain.steps;
}

const tape_uses_t *tape_recorder_uses(const tape_recorder_t *recorder)
{
    return &recorder->chain.uses;
}

void tape_recorder_forget_uses(tape_recorder_t *recorder)
{
    arena_free(&recorder->chain.uses_arena);
    recorder->chain.uses = (tape_uses_t){.after = recorder->chain.steps};
}

void tape_recorder_shrink(tape_recorder_t *recorder)
{
    tape_normalizer_forget(recorder->chain.normalizer);
}

size_t tape_recorder_bytes(const tape_recorder_t *recorder)
{
    const tape_chain_t *chain = &recorder->chain;
    return sizeof(*recorder) + recorder->pending.bytes + chain->arena.bytes + chain->fields_arena.bytes +
           chain->uses_arena.bytes + chain->history.bytes + tape_normalizer_bytes(chain->normalizer);
}
