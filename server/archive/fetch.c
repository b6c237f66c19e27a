#include "archive/fetch.h"

#include "archive/outbox.h"
#include "base/fs.h"
#include "client/s3.h"
#include "tape/reader.h"
#include "tape/shared_index.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define COPY_STAMP "fetched" /* beside a tape that is only a copy; its time is that of the last use */
#define FROM_URLS "fetched"

static str_list_t one_name(arena_t *arena, const char *name)
{
    str_list_t names = {0};
    LIST_PUSH(arena, &names, str_of(name));
    return names;
}

/* The index comes to its place last, so a folder that has one is whole. */
static bool download(const tape_sources_t *sources, arena_t *arena, const char *url, const char *folder, err_t *err)
{
    const char *aside = fs_parent(arena, folder), *index_path = fs_join(arena, aside, "index.json");
    s3_t *s3 = tape_s3_open(sources->config, sources->secrets, url, err);
    const json_t *index = s3 && fs_make_folder(folder, err) &&
                                  s3_download(s3, aside, "", one_name(arena, "index.json"), TAPE_MAX_FILE_BYTES, err)
                              ? tape_read_index(arena, aside, err)
                              : NULL;
    str_list_t steps = {0};
    for (int64_t seq = 1; seq <= json_as_int(json_get(index, "entries"), 0); seq++)
        LIST_PUSH(arena, &steps, str_of(arena_printf(arena, "%05lld.json", (long long)seq)));
    bool ok = index && s3_download(s3, folder, "", steps, TAPE_MAX_FILE_BYTES, err) &&
              (s3_download(s3, folder, "", one_name(arena, "seal.json"), TAPE_MAX_FILE_BYTES, err) ||
               err->kind == ERR_NOT_FOUND) &&
              fs_write(fs_join(arena, folder, "index.json"), json_text(arena, index), 0, err);
    unlink(index_path);
    s3_close(s3);
    return ok;
}

/* Locks the run's folder against other fetches, and stamps a new tape as a copy. Gives the descriptor to close, or -1.
 */
static int begin(arena_t *arena, const char *folder, err_t *err)
{
    const char *parent = fs_parent(arena, folder), *stamp = fs_join(arena, parent, COPY_STAMP);
    if (!fs_make_folder(parent, err))
        return -1;
    int lock = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if ((lock >= 0 && flock(lock, LOCK_EX) == 0) || err_errno(err, "cannot lock %s", parent)) {
        if (utimensat(AT_FDCWD, stamp, NULL, 0) == 0 || fs_exists(folder) || fs_write(stamp, STR(""), 0, err))
            return lock;
    }
    close(lock);
    return -1;
}

static const char *end(int lock, const char *folder, bool ok)
{
    flock(lock, LOCK_UN);
    close(lock);
    return ok ? folder : NULL;
}

static bool is_final(const json_t *index)
{
    return json_is(json_get(index, "final"), JSON_TRUE);
}

/* How many steps of that tape are here already. A removed run's name may have been used again. */
static bool count_local(arena_t *arena, const char *folder, const json_t *index, const json_t *local, size_t *steps,
                        err_t *err)
{
    bool same = json_equal(json_get(local, "started_at"), json_get(index, "started_at")) && !is_final(local);
    *steps = same ? (size_t)json_as_int(json_get(local, "entries"), 0) : 0;
    while (same && fs_exists(tape_entry_path(arena, folder, *steps + 1)))
        ++*steps;
    if (!same && fs_exists(folder) && !fs_exists(fs_join(arena, fs_parent(arena, folder), COPY_STAMP)))
        return err_set(err, ERR_CONFLICT, "%s holds another tape of that name, which the fleet lacks; move it away",
                       folder);
    return (same || fs_remove(folder, err)) && fs_make_folder(folder, err);
}

static bool copy_shared(const tape_sources_t *sources, arena_t *arena, const char *run, const char *folder,
                        store_tape_t head, err_t *err)
{
    const json_t *index = json_parse(arena, head.index, err), *local = tape_read_index(arena, folder, &(err_t){0});
    arena_t scratch = {0};
    store_tape_t page = {.more = true};
    size_t steps;
    if (is_final(local) && json_equal(local, index))
        return true;
    bool ok = index && count_local(arena, folder, index, local, &steps, err);
    while (ok && page.more) {
        arena_reset(&scratch);
        ok = store_tape_read(sources->db, &scratch, run, head.revision, steps, &page, err);
        for (size_t i = 0; ok && i < page.entries.count; i++)
            ok = fs_write(tape_entry_path(&scratch, folder, ++steps), page.entries.items[i], 0, err);
    }
    if (ok && page.location.ptr)
        ok = download(sources, arena, page.location.ptr, folder, err);
    else if (ok && !json_equal(local, index))
        ok = (!head.seal.ptr || fs_write(fs_join(arena, folder, "seal.json"), head.seal, 0, err)) &&
             fs_write(fs_join(arena, folder, "index.json"), head.index, 0, err);
    arena_free(&scratch);
    return ok;
}

static const char *location_in_outbox(const tape_sources_t *sources, arena_t *arena, const char *run,
                                      const char *folder)
{
    const char *outbox = config_text(sources->config, "outbox");
    store_run_t row;
    if (!s3_is_url(outbox) || fs_exists(fs_join(arena, folder, "index.json")) ||
        !store_run_get(sources->db, arena, run, &row, &(err_t){0}) || row.finished_at == 0)
        return NULL;
    return fs_join(arena, outbox, tape_outbox_prefix(arena, run, row.finished_at));
}

const char *tape_fetch(const tape_sources_t *sources, arena_t *arena, const char *run, err_t *err)
{
    const char *folder = store_run_folder(arena, db_data(sources->db), run);
    bool shared = db_is_shared(sources->db);
    const char *location = shared ? NULL : location_in_outbox(sources, arena, run, folder);
    store_tape_t head = {0};
    if (shared && !tape_shared_read_index(sources->db, arena, run, &head, err))
        return NULL;
    if (!location && head.revision == 0)
        return folder;
    int lock = begin(arena, folder, err);
    if (lock < 0)
        return NULL;
    return end(lock, folder,
               shared ? copy_shared(sources, arena, run, folder, head, err)
                      : download(sources, arena, location, folder, err));
}

bool tape_fetch_into(const tape_sources_t *sources, arena_t *arena, const char *run, const char *folder, err_t *err)
{
    store_tape_t head;
    return tape_shared_read_index(sources->db, arena, run, &head, err) &&
           (head.index.ptr || err_set(err, ERR_NOT_FOUND, "the run %s has no tape", run)) &&
           copy_shared(sources, arena, run, folder, head, err);
}

json_t *tape_fetch_index(const tape_sources_t *sources, arena_t *arena, const char *run, err_t *err)
{
    store_tape_t head;
    if (!db_is_shared(sources->db)) {
        const char *folder = tape_fetch(sources, arena, run, err);
        return folder ? tape_read_index(arena, folder, err) : NULL;
    }
    bool ok = tape_shared_read_index(sources->db, arena, run, &head, err) &&
              (head.index.ptr || err_set(err, ERR_NOT_FOUND, "the run %s has no tape", run));
    return ok ? json_parse(arena, head.index, err) : NULL;
}

/* Each time anew, so that `verify` speaks of the bucket as it is now. */
const char *tape_fetch_url(const tape_sources_t *sources, arena_t *arena, const char *url, err_t *err)
{
    const char *folder = arena_printf(arena, "%s/" FROM_URLS "/%.24s/tape", config_text(sources->config, "data"),
                                      sha256_of(str_of(url)).hex);
    int lock = begin(arena, folder, err);
    if (lock < 0)
        return NULL;
    bool names_tape = str_ends(str_of(url), STR("/tape")) || str_ends(str_of(url), STR("/tape/"));
    bool ok =
        fs_remove(folder, err) && download(sources, arena, names_tape ? url : fs_join(arena, url, "tape"), folder, err);
    if (!ok)
        fs_remove(fs_parent(arena, folder), &(err_t){0});
    return end(lock, folder, ok);
}

const char *tape_fetch_from_outbox(const tape_sources_t *sources, arena_t *arena, const char *run, err_t *err)
{
    const char *outbox = config_text(sources->config, "outbox"), *folder = NULL;
    s3_t *s3 = tape_s3_open(sources->config, sources->secrets, outbox, err);
    str_list_t dates = {0};
    bool listed = s3 && s3_list_folders(s3, arena, TAPE_OUTBOX_ROOT, &dates, err), absent = listed;
    s3_close(s3);
    for (size_t i = dates.count; absent && i-- > 0;) {
        const char *prefix = arena_printf(arena, TAPE_OUTBOX_ROOT "/%s/%s/tape", dates.items[i].ptr, run);
        folder = tape_fetch_url(sources, arena, fs_join(arena, outbox, prefix), err);
        absent = !folder && err->kind == ERR_NOT_FOUND;
    }
    if (absent)
        err_format(err, ERR_NOT_FOUND,
                   "no run is called %.200s here, and no whole tape in the outbox has exactly that name", run);
    return folder;
}

/* A working tree or a command beside the copy is this machine's own, and stays as long as its run. */
static bool forget(db_t *db, arena_t *arena, const char *parent, const char *name, bool listed, double before,
                   err_t *err)
{
    const char *folder = fs_join(arena, parent, name), *stamp = fs_join(arena, folder, COPY_STAMP);
    struct stat used;
    if (stat(stamp, &used) != 0)
        return true;
    if (listed && !store_run_get(db, arena, name, &(store_run_t){0}, err))
        return err->kind == ERR_NOT_FOUND && fs_remove(folder, err);
    if ((double)used.st_mtime >= before)
        return true;
    str_list_t left = {0};
    return fs_remove(arena_printf(arena, "%s/tape/index.json", folder), err) &&
           fs_remove(fs_join(arena, folder, "tape"), err) && fs_list(arena, folder, &left, err) &&
           (left.count > 1 || fs_remove(folder, err));
}

bool tape_stamp_as_copy(arena_t *arena, const char *run_folder, err_t *err)
{
    return fs_write(fs_join(arena, run_folder, COPY_STAMP), STR(""), 0, err);
}

bool tape_forget_copy(db_t *db, arena_t *arena, const char *run, err_t *err)
{
    return forget(db, arena, fs_join(arena, db_data(db), "tapes"), run, true, 0, err);
}

bool tape_forget_fetched(db_t *db, double before, err_t *err)
{
    static const char *const places[] = {FROM_URLS, "tapes"};
    arena_t arena = {0}, scratch = {0};
    bool ok = true;
    for (size_t place = 0; ok && place < (db_is_shared(db) ? COUNT_OF(places) : 1); place++) {
        const char *parent = fs_join(&arena, db_data(db), places[place]);
        str_list_t names = {0};
        ok = fs_list(&arena, parent, &names, err) || err->kind == ERR_NOT_FOUND;
        for (size_t i = 0; ok && i < names.count; i++, arena_reset(&scratch))
            ok = forget(db, &scratch, parent, names.items[i].ptr, place > 0, before, err);
    }
    arena_free(&scratch);
    arena_free(&arena);
    return ok;
}

/* A final index goes byte for byte. An open one may have outcomes beside it (tape/unindexed.h). */
static bool read_index_text(arena_t *arena, const char *folder, str_t *text, err_t *err)
{
    const json_t *index = tape_read_index(arena, folder, &(err_t){0});
    if (!index || json_is(json_get(index, "final"), JSON_TRUE))
        return fs_read(arena, fs_join(arena, folder, "index.json"), TAPE_MAX_FILE_BYTES, text, err);
    *text = json_text(arena, index);
    return true;
}

bool tape_share(db_t *db, const char *run, const char *folder, err_t *err)
{
    arena_t arena = {0};
    str_t index, seal = STR_NONE, entry;
    bool ok = read_index_text(&arena, folder, &index, err) &&
              (fs_read(&arena, fs_join(&arena, folder, "seal.json"), TAPE_MAX_FILE_BYTES, &seal, err) ||
               err->kind == ERR_NOT_FOUND) &&
              store_tape_put_index(db, run, index, seal, err);
    for (size_t seq = 1; ok && fs_exists(tape_entry_path(&arena, folder, seq)); seq++, arena_reset(&arena))
        ok = fs_read(&arena, tape_entry_path(&arena, folder, seq), TAPE_MAX_FILE_BYTES, &entry, err) &&
             store_tape_add_step(db, run, seq, STR_NONE, entry, err);
    arena_free(&arena);
    return ok;
}
