/* A tape in a fleet's database. A transaction under the run's lock orders its chain. */
#include "json/scan.h"
#include "store/tapes.h"
#include "tape/storage.h"

typedef struct {
    tape_recorder_t *recorder;
    tape_work_t *work;
    void *context;
} locked_work_t;

/* Its answer is most of an entry's values, and the chain needs none of them. */
static const json_t *parse_without_answer(arena_t *arena, str_t text)
{
    json_t *entry = json_object(arena);
    json_scan_t scan;
    json_scan_open(&scan, text, '{');
    for (str_t key; json_scan_next(&scan, &key);) {
        str_t span = json_scan_skip(&scan);
        if (!span.ptr || json_scan_key_is(key, STR("resp")))
            continue;
        json_t *value = json_parse(arena, span, &(err_t){0});
        if (!value)
            return NULL;
        json_set_str(arena, entry, str_slice(key, 1, key.len - 1), value);
    }
    return scan.broken ? NULL : entry;
}

/* A node stores an entry as the very bytes that it hashed, so they need not be written out again. */
static bool take_entry_of_node(tape_chain_t *chain, arena_t *arena, str_t text)
{
    const json_t *entry = parse_without_answer(arena, text);
    if (!str_is(json_as_str(json_get(entry, "prev_hash")), chain->head.hex))
        return false;
    digest_t hash = sha256_of(text);
    tape_chain_advance(chain, arena, entry, text.len, &hash, NULL);
    return true;
}

static bool take_news(tape_recorder_t *recorder, arena_t *arena, bool *more, err_t *err)
{
    const tape_run_t *run = &recorder->chain.run;
    size_t steps = recorder->chain.steps;
    store_tape_t tape;
    if (!store_tape_read(run->db, arena, run->run, recorder->revision, steps, &tape, err))
        return false;
    recorder->is_stale = tape.started_at > 0 && tape.started_at != run->started_at;
    if (recorder->is_stale)
        return err_set(err, ERR_UNAVAILABLE, "the run %s was removed, and its name is another's now", run->run);
    if (tape.seal.ptr || tape.revision < recorder->revision)
        return err_set(err, ERR_CONFLICT, "the run %s is finished", run->run);
    if (tape.entries.count > 0 && !tape_recorder_drop_unstored_numbers(recorder, err))
        return false;
    *more = tape.more || recorder->chain.steps != steps;
    for (size_t i = 0; recorder->chain.steps == steps + i && i < tape.entries.count; i++) {
        str_t text = tape.entries.items[i];
        if (!(tape.has_copies ? tape_recorder_take_entry(recorder, arena, text, NULL)
                              : take_entry_of_node(&recorder->chain, arena, text)))
            return err_set(err, ERR_BROKEN, "step %zu of %s is damaged in the database", steps + i + 1, run->run);
    }
    const json_t *index = tape.index.ptr ? json_parse(arena, tape.index, err) : NULL;
    if (index)
        tape_recorder_take_index(recorder, index);
    recorder->revision = tape.revision;
    return index || !tape.index.ptr;
}

static bool catch_up_and_work(db_t *db, void *context, err_t *err)
{
    (void)db;
    const locked_work_t *locked = context;
    arena_t arena = {0};
    bool ok = true;
    for (bool more = true; ok && more; arena_reset(&arena))
        ok = take_news(locked->recorder, &arena, &more, err);
    arena_free(&arena);
    return ok && (!locked->work || locked->work(locked->recorder, locked->context, err));
}

/* Reading alone needs no lock, so a node that meets a long run takes it in without locked up the others. */
static bool hold(tape_recorder_t *recorder, tape_work_t *work, void *context, err_t *err)
{
    locked_work_t locked = {recorder, work, context};
    const tape_run_t *run = &recorder->chain.run;
    return work ? db_exclusive(run->db, run->run, catch_up_and_work, &locked, err)
                : catch_up_and_work(run->db, &locked, err);
}

static bool write_entry(tape_recorder_t *recorder, arena_t *arena, const json_t *entry, str_t text, err_t *err)
{
    (void)arena;
    return store_tape_add_step(recorder->chain.run.db, recorder->chain.run.run, recorder->chain.steps + 1,
                               json_as_str(json_get(entry, "call")), text, err);
}

/* The next hold reads it back, whether or not this one's commit is known to have worked. */
static bool write_index(tape_recorder_t *recorder, arena_t *arena, const json_t *index, str_t seal, err_t *err)
{
    return store_tape_put_index(recorder->chain.run.db, recorder->chain.run.run, json_text(arena, index), seal, err);
}

const tape_storage_t tape_storage_shared = {hold, write_entry, write_index, NULL};
