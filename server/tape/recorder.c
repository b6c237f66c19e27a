#include "tape/recorder.h"

#include "base/clock.h"
#include "base/fault.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/mem.h"
#include "tape/chain.h"
#include "tape/reader.h"
#include "tape/seal.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define LISTED_GAPS 1000 /* past that, the last one gets a `count` */
#define DAMAGED "damaged-"

typedef struct {
    size_t after, count;
    char *reason;
} gap_t;

struct tape_recorder {
    tape_chain_t chain;
    struct stat index_seen; /* the index as this recorder last read or wrote it; all zero for none */
    size_t steps_indexed, steps_synced;

    /* Not on disk yet. */
    arena_t pending;
    LIST(gap_t) gaps;
    json_t *fields;
};

void tape_recorder_add_gap(tape_recorder_t *recorder, const char *reason, size_t count)
{
    gap_t *last = recorder->gaps.count > 0 ? &recorder->gaps.items[recorder->gaps.count - 1] : NULL;
    if (last && (recorder->gaps.count >= LISTED_GAPS ||
                 (last->after == recorder->chain.steps && strcmp(last->reason, reason) == 0)))
        last->count += count;
    else if (count > 0)
        LIST_PUSH(&recorder->pending, &recorder->gaps,
                  (gap_t){recorder->chain.steps, count, arena_cstr(&recorder->pending, str_of(reason))});
}

void tape_recorder_set(tape_recorder_t *recorder, const char *key, const json_t *value)
{
    if (!recorder->fields)
        recorder->fields = json_object(&recorder->pending);
    json_set(&recorder->pending, recorder->fields, key, json_copy(&recorder->pending, value));
}

void tape_recorder_set_in(tape_recorder_t *recorder, const char *field, const char *key, const json_t *value)
{
    const json_t *stored = json_get(recorder->chain.fields, field);
    if (!json_is(json_get(recorder->fields, field), JSON_OBJECT))
        tape_recorder_set(recorder, field, json_is(stored, JSON_OBJECT) ? stored : json_object(&recorder->pending));
    json_set(&recorder->pending, json_get(recorder->fields, field), key, json_copy(&recorder->pending, value));
}

static void list_gap(arena_t *arena, json_t *gaps, gap_t gap)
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
    return index;
}

/* ---- Taking in what is on disk ---- */

static bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_size == b->st_size && a->st_mtim.tv_sec == b->st_mtim.tv_sec &&
           a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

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

/* A machine that loses power may leave files empty. They are set aside, and the tape says what it lost. */
static bool set_aside_tail(tape_recorder_t *recorder, arena_t *arena, size_t indexed, err_t *err)
{
    const char *folder = recorder->chain.run.folder;
    size_t seq = recorder->chain.steps + 1;
    for (; seq <= indexed || fs_exists(tape_entry_path(arena, folder, seq)); seq++) {
        const char *aside = arena_printf(arena, "%s/../" DAMAGED "%05zu-%.0f.json", folder, seq, clock_now());
        if (rename(tape_entry_path(arena, folder, seq), aside) != 0 && errno != ENOENT)
            return err_errno(err, "cannot set aside step %zu of %s", seq, folder);
    }
    log_warn("set aside the damaged end of an open tape", LOG_CSTR("run", recorder->chain.run.run),
             LOG_NUM("from_step", recorder->chain.steps + 1));
    tape_recorder_add_gap(recorder, "its entry was found damaged", seq - recorder->chain.steps - 1);
    return true;
}

typedef enum {
    NEXT_TAKEN,
    NEXT_NONE,
    NEXT_DAMAGED,
    NEXT_FAILED,
} next_t;

static next_t take_next_entry(tape_chain_t *chain, arena_t *arena, const json_t *index, err_t *err)
{
    str_t text;
    size_t seq = chain->steps + 1;
    if (!fs_read(arena, tape_entry_path(arena, chain->run.folder, seq), TAPE_MAX_FILE_BYTES, &text, err))
        return err->kind == ERR_NOT_FOUND ? NEXT_NONE : NEXT_FAILED;
    const json_t *entry = json_parse(arena, text, err);
    if (!str_is(json_as_str(json_get(entry, "prev_hash")), chain->head.hex))
        return NEXT_DAMAGED;
    digest_t hash = tape_hash(entry);
    if (json_as_int(json_get(index, "entries"), 0) == (int64_t)seq &&
        !str_is(json_as_str(json_get(index, "head")), hash.hex))
        return NEXT_DAMAGED;
    tape_chain_advance(chain, arena, entry, text.len, &hash, NULL);
    return NEXT_TAKEN;
}

/* Numbers that this recorder gave out and never stored may clash with another's, so it starts again. */
static bool drop_unstored_numbers(tape_chain_t *chain, err_t *err)
{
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

static bool take_entries(tape_recorder_t *recorder, const json_t *index, err_t *err)
{
    arena_t arena = {0};
    int64_t indexed = json_as_int(json_get(index, "entries"), 0);
    next_t next = drop_unstored_numbers(&recorder->chain, err) ? NEXT_TAKEN : NEXT_FAILED;
    for (; next == NEXT_TAKEN; arena_reset(&arena))
        next = take_next_entry(&recorder->chain, &arena, index, err);
    indexed = indexed < 0 || indexed > TAPE_MAX_STEPS ? 0 : indexed;
    bool whole = next == NEXT_NONE && recorder->chain.steps >= (size_t)indexed;
    bool ok = whole || (next != NEXT_FAILED && set_aside_tail(recorder, &arena, (size_t)indexed, err));
    arena_free(&arena);
    return ok;
}

static bool take_index(tape_recorder_t *recorder, const struct stat *seen, err_t *err)
{
    arena_t arena = {0};
    const json_t *index = tape_read_index(&arena, recorder->chain.run.folder, err);
    bool ok = index || err->kind == ERR_BROKEN;
    if (json_is(json_get(index, "final"), JSON_TRUE))
        ok = err_set(err, ERR_CONFLICT, "the run %s is finished", recorder->chain.run.run);
    ok = ok && take_entries(recorder, index, err);
    if (ok && index)
        keep_fields(&recorder->chain, index);
    else if (ok)
        tape_recorder_add_gap(recorder, "the index was found damaged, and any gaps in it are lost", 1);
    if (ok) {
        recorder->index_seen = *seen;
        recorder->steps_indexed = (size_t)json_as_int(json_get(index, "entries"), 0);
    }
    arena_free(&arena);
    return ok;
}

static bool catch_up(tape_recorder_t *recorder, int folder, err_t *err)
{
    struct stat index = {0};
    char next[32];
    if (fstatat(folder, "index.json", &index, 0) == 0 && !same_file(&index, &recorder->index_seen))
        return take_index(recorder, &index, err);
    snprintf(next, sizeof next, "%05zu.json", recorder->chain.steps + 1);
    return faccessat(folder, next, F_OK, 0) != 0 || take_entries(recorder, NULL, err);
}

/* Gives the folder's descriptor, which holds the lock until it is closed, or -1. */
static int lock(tape_recorder_t *recorder, err_t *err)
{
    const char *path = recorder->chain.run.folder;
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 && errno == ENOENT && recorder->chain.steps == 0) {
        if (!fs_make_folder(path, err))
            return -1;
        folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    if (folder < 0) {
        err_format_errno(err, "cannot open %s", path);
        return -1;
    }
    if ((flock(folder, LOCK_EX) == 0 || err_errno(err, "cannot lock %s", path)) && catch_up(recorder, folder, err))
        return folder;
    close(folder);
    return -1;
}

/* A child process may share the descriptor for a moment, so closing it alone would not let go. */
static bool unlock(int folder, bool result)
{
    flock(folder, LOCK_UN);
    close(folder);
    return result;
}

tape_recorder_t *tape_recorder_open(const tape_run_t *run, err_t *err)
{
    tape_recorder_t *recorder = NEW(tape_recorder_t);
    bool ok = tape_chain_init(&recorder->chain, run, err);
    if (ok && fs_is_folder(run->folder)) {
        int folder = lock(recorder, err);
        ok = folder >= 0 && unlock(folder, true);
    }
    if (ok)
        return recorder;
    tape_recorder_close(recorder);
    return NULL;
}

void tape_recorder_close(tape_recorder_t *recorder)
{
    if (!recorder)
        return;
    tape_chain_free(&recorder->chain);
    arena_free(&recorder->pending);
    free(recorder);
}

/* ---- Writing ---- */

static bool write_index(tape_recorder_t *recorder, int folder, arena_t *arena, const json_t *index, int flags,
                        err_t *err)
{
    if (!fs_write(fs_join(arena, recorder->chain.run.folder, "index.json"), json_text(arena, index), flags, err))
        return false;
    if (json_is(json_get(index, "final"), JSON_TRUE))
        return true;
    if (fstatat(folder, "index.json", &recorder->index_seen, 0) != 0)
        recorder->index_seen = (struct stat){0};
    if (recorder->gaps.count > 0 || recorder->fields)
        keep_fields(&recorder->chain, index);
    recorder->steps_indexed = recorder->chain.steps;
    recorder->gaps.items = NULL;
    recorder->gaps.count = recorder->gaps.capacity = 0;
    recorder->fields = NULL;
    arena_free(&recorder->pending);
    return true;
}

static bool is_readable(arena_t *arena, str_t text, err_t *err)
{
    if (text.len > TAPE_MAX_FILE_BYTES)
        return err_set(err, ERR_LIMIT, "the entry is larger than the limit of %zu bytes", TAPE_MAX_FILE_BYTES);
    return text.len <= 2 * (size_t)JSON_MAX_VALUES || json_parse(arena, text, err) || err_wrap(err, "the entry");
}

static bool append_locked(tape_recorder_t *recorder, int folder, const scrub_redactor_t *redactor, arena_t *arena,
                          const tape_call_t *call, json_t *resp, tape_appended_t *appended, err_t *err)
{
    tape_chain_t *chain = &recorder->chain;
    tape_hash_mark_t mark;
    if (chain->steps == TAPE_MAX_STEPS)
        return err_set(err, ERR_LIMIT, "the tape has reached the limit of %d steps", TAPE_MAX_STEPS);
    /* Without an index no reader would know the tape. */
    if (recorder->index_seen.st_ino == 0 &&
        !write_index(recorder, folder, arena, tape_recorder_index(recorder, arena), 0, err))
        return false;
    if (fault_point("tape.normalize"))
        return err_set(err, ERR_FAILED, "normalizing failed");
    const json_t *entry = tape_chain_next_entry(chain, redactor, arena, call, resp, &mark, err);
    if (!entry)
        return false;
    str_t text = json_text(arena, entry);
    if (!is_readable(arena, text, err))
        return false;
    if (!fs_write(tape_entry_path(arena, chain->run.folder, chain->steps + 1), text, FS_EXCLUSIVE, err)) {
        err->kind = ERR_UNAVAILABLE;
        return false;
    }
    digest_t hash = sha256_of(text);
    tape_chain_advance(chain, arena, entry, text.len, &hash, &mark);
    const json_t *delta = json_get(entry, "req_delta"), *full = json_get(json_get(delta, "full"), "body");
    const rules_delta_t *rule = rules_find_delta(chain->run.bundle, call->request.api, chain->run.harness);
    appended->tokens = tape_tokens_read(json_get(entry, "tokens"));
    appended->seq = chain->steps;
    appended->model = json_as_str(json_get(entry, "model"));
    appended->extends = !full;
    appended->added = !full ? json_get(delta, "append") : rule ? json_get(full, rule->list) : NULL;
    return true;
}

bool tape_recorder_append(tape_recorder_t *recorder, const scrub_redactor_t *redactor, arena_t *arena,
                          const tape_call_t *call, tape_appended_t *appended, err_t *err)
{
    const rules_api_t *api = rules_find_api(recorder->chain.run.bundle, str_of(call->request.api));
    json_t *resp = tape_parse_answer(arena, &call->answer, err);
    *appended = (tape_appended_t){0};
    int folder = resp ? lock(recorder, err) : -1;
    if (folder >= 0 && unlock(folder, append_locked(recorder, folder, redactor, arena, call, resp, appended, err)))
        return true;
    appended->tokens =
        tape_usage_tokens(api, tape_usage(arena, api, tape_parse_answer(arena, &call->answer, &(err_t){0})));
    return false;
}

bool tape_recorder_is_flushed(const tape_recorder_t *recorder)
{
    return recorder->steps_indexed == recorder->chain.steps && recorder->gaps.count == 0 && !recorder->fields;
}

bool tape_recorder_flush(tape_recorder_t *recorder, err_t *err)
{
    if (tape_recorder_is_flushed(recorder))
        return true;
    int folder = lock(recorder, err);
    if (folder < 0)
        return false;
    arena_t arena = {0};
    bool ok = write_index(recorder, folder, &arena, tape_recorder_index(recorder, &arena), 0, err);
    arena_free(&arena);
    return unlock(folder, ok);
}

static bool sync_entries(tape_recorder_t *recorder, arena_t *arena, err_t *err)
{
    const char *folder = recorder->chain.run.folder;
    str_list_t names = {0};
    if (!fs_list(arena, folder, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        if (str_starts(names.items[i], STR(FS_DRAFT_PREFIX)) &&
            !fs_remove(fs_join(arena, folder, names.items[i].ptr), err))
            return false;
    }
    for (; recorder->steps_synced < recorder->chain.steps; recorder->steps_synced++) {
        if (!fs_sync(tape_entry_path(arena, folder, recorder->steps_synced + 1), err))
            return false;
    }
    const char *run_folder = fs_parent(arena, folder);
    return fs_sync(run_folder, err) && fs_sync(fs_parent(arena, run_folder), err);
}

static json_t *final_index(const tape_recorder_t *recorder, arena_t *arena, const json_t *reasons)
{
    json_t *index = tape_recorder_index(recorder, arena);
    json_set(arena, index, "final", json_bool(arena, true));
    json_set(arena, index, "finished_at", json_double(arena, round(clock_now() * 1000) / 1000));
    json_set(arena, index, "harness", json_cstr(arena, recorder->chain.run.harness));
    json_set(arena, index, "harness_digest", json_cstr(arena, recorder->chain.run.harness_digest));
    json_set(arena, index, "untrusted", json_bool(arena, json_count(reasons) > 0));
    json_set(arena, index, "untrusted_reasons", reasons ? json_copy(arena, reasons) : json_array(arena));
    return index;
}

bool tape_recorder_finish(tape_recorder_t *recorder, const json_t *untrusted_reasons, const ed25519_key_t *seal_key,
                          err_t *err)
{
    int folder = lock(recorder, err);
    if (folder < 0)
        return false;
    arena_t arena = {0};
    const json_t *index = final_index(recorder, &arena, untrusted_reasons);
    /* The seal goes first: a tape that is final is never without it. */
    bool ok = sync_entries(recorder, &arena, err) &&
              tape_seal_write(recorder->chain.run.folder, index, seal_key, err) &&
              write_index(recorder, folder, &arena, index, FS_SYNC, err);
    arena_free(&arena);
    return unlock(folder, ok);
}

size_t tape_recorder_steps(const tape_recorder_t *recorder)
{
    return recorder->chain.steps;
}

void tape_recorder_shrink(tape_recorder_t *recorder)
{
    tape_normalizer_forget(recorder->chain.normalizer);
}

size_t tape_recorder_bytes(const tape_recorder_t *recorder)
{
    const tape_chain_t *chain = &recorder->chain;
    return sizeof(*recorder) + recorder->pending.bytes + chain->arena.bytes + chain->fields_arena.bytes +
           chain->history.bytes + tape_normalizer_bytes(chain->normalizer);
}
