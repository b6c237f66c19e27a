#include "store/replays.h"

#include "base/clock.h"
#include "base/fs.h"
#include "json/scan.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

#define MAX_PLAN_BYTES ((size_t)256 << 20)

static const char *path_of(arena_t *arena, const db_t *db, const char *id)
{
    return arena_printf(arena, "%s/replays/%s.json", db_data(db), id);
}

static const char *changes_path_of(arena_t *arena, const db_t *db, const char *id)
{
    return arena_printf(arena, "%s/replays/%s" STORE_REPLAY_CHANGES, db_data(db), id);
}

bool store_replay_write(db_t *db, const char *id, str_t plan, err_t *err)
{
    arena_t arena = {0};
    const char *path = path_of(&arena, db, id);
    bool ok = db_is_shared(db) ? db_run(db,
                                        "WITH replaced AS (DELETE FROM replay_changes WHERE id = $1)"
                                        " INSERT INTO replay_plans (id, changed_at, plan) VALUES ($1, $2, $3)"
                                        " ON CONFLICT (id) DO UPDATE SET changed_at = $2, plan = $3",
                                        DB_ARGS(DB_CSTR(id), DB_REAL(clock_now()), DB_STR(plan)), NULL, err)
                               : fs_make_folder(fs_parent(&arena, path), err) && fs_write(path, plan, 0, err) &&
                                     fs_remove(changes_path_of(&arena, db, id), err);
    if (!ok)
        err->kind = ERR_UNAVAILABLE;
    arena_free(&arena);
    return ok;
}

/* The release that reads unindexed outcomes is also the first to read these. */
static bool add_row(db_t *db, const char *id, size_t revision, str_t change, bool *added, err_t *err)
{
    int64_t rows = 0;
    bool ok = db_run(db,
                     "WITH changed AS (UPDATE replay_plans SET changed_at = $2 WHERE id = $1"
                     " AND NOT EXISTS (SELECT 1 FROM nodes WHERE reads_unindexed = 0) RETURNING id)"
                     " INSERT INTO replay_changes SELECT id, $3::bigint, $4::text FROM changed",
                     DB_ARGS(DB_CSTR(id), DB_REAL(clock_now()), DB_INT(revision), DB_STR(change)), &rows, err);
    *added = rows > 0;
    return ok;
}

static bool add_line(const db_t *db, const char *id, str_t change, bool *added, err_t *err)
{
    arena_t arena = {0};
    const char *path = changes_path_of(&arena, db, id);
    /* Plans are listed and purged by the time of the plan's own file. */
    *added = utimensat(AT_FDCWD, path_of(&arena, db, id), NULL, 0) == 0;
    bool ok = !*added || fs_append(path, str_of(arena_printf(&arena, "%.*s\n", STR_FMT(change))), err);
    arena_free(&arena);
    return ok;
}

bool store_replay_add_change(db_t *db, const char *id, size_t revision, str_t change, bool *added, err_t *err)
{
    bool ok = db_is_shared(db) ? add_row(db, id, revision, change, added, err) : add_line(db, id, change, added, err);
    if (!ok)
        err->kind = ERR_UNAVAILABLE;
    return ok;
}

/* `text` stays absent if there is none. */
static bool read_text(arena_t *arena, db_t *db, const char *id, str_t *text, err_t *err)
{
    db_rows_t rows;
    if (!db_is_shared(db))
        return fs_read(arena, path_of(arena, db, id), MAX_PLAN_BYTES, text, err) || err->kind == ERR_NOT_FOUND;
    if (!db_query(db, arena, "SELECT plan FROM replay_plans WHERE id = $1", DB_ARGS(DB_CSTR(id)), &rows, err))
        return false;
    *text = rows.count > 0 ? db_str(*db_row(&rows, 0)) : STR_NONE;
    return true;
}

bool store_replay_missing(const char *id, err_t *err)
{
    return err_set(err, ERR_NOT_FOUND, "there is no replay %.80s", id);
}

/* The changes are read first. If the plan is rewritten meanwhile, it then holds them all. */
static bool read_files(db_t *db, arena_t *arena, const char *id, store_replay_t *stored, err_t *err)
{
    str_t lines = STR(""), line;
    if (!fs_read(arena, changes_path_of(arena, db, id), MAX_PLAN_BYTES, &lines, err) && err->kind != ERR_NOT_FOUND)
        return false;
    for (lines = str_skip_bom(lines); str_split(&lines, '\n', &line);) {
        if (str_trim(line).len > 0)
            LIST_PUSH(arena, &stored->changes, line);
    }
    return read_text(arena, db, id, &stored->plan, err) && (stored->plan.ptr || store_replay_missing(id, err));
}

/* A plan's changes follow it without a gap. So one of the reader's revision, or of the next, shows that the plan was
 * not rewritten since. With a revision of -2 there is no such change. */
static bool read_rows(db_t *db, arena_t *arena, const char *id, int64_t revision, store_replay_t *stored, err_t *err)
{
    db_rows_t rows;
    if (!db_query(db, arena,
                  "SELECT CASE WHEN EXISTS (SELECT 1 FROM replay_changes WHERE id = $1 AND revision IN ($2, $3))"
                  " THEN '' ELSE plan END, 0 AS revision FROM replay_plans WHERE id = $1"
                  " UNION ALL SELECT change, revision FROM replay_changes WHERE id = $1 AND revision >= $3"
                  " ORDER BY revision",
                  DB_ARGS(DB_CSTR(id), DB_INT(revision), DB_INT(revision + 1)), &rows, err))
        return false;
    if (rows.count == 0)
        return store_replay_missing(id, err);
    stored->plan = db_str(*db_row(&rows, 0)).len > 0 ? db_str(*db_row(&rows, 0)) : STR_NONE;
    for (size_t i = 1; i < rows.count; i++)
        LIST_PUSH(arena, &stored->changes, db_str(*db_row(&rows, i)));
    return true;
}

bool store_replay_read(db_t *db, arena_t *arena, const char *id, store_replay_t *stored, err_t *err)
{
    *stored = (store_replay_t){0};
    if (!fs_name_is_safe(str_of(id)))
        return store_replay_missing(id, err);
    return db_is_shared(db) ? read_rows(db, arena, id, -2, stored, err) : read_files(db, arena, id, stored, err);
}

bool store_replay_read_since(db_t *db, arena_t *arena, const char *id, size_t revision, store_replay_t *stored,
                             err_t *err)
{
    *stored = (store_replay_t){0};
    return read_rows(db, arena, id, (int64_t)revision, stored, err);
}

bool store_replay_remove(db_t *db, const char *id, err_t *err)
{
    arena_t arena = {0};
    bool ok = db_is_shared(db)
                  ? db_run(db, "DELETE FROM replay_plans WHERE id = $1", DB_ARGS(DB_CSTR(id)), NULL, err)
                  : fs_remove(changes_path_of(&arena, db, id), err) && fs_remove(path_of(&arena, db, id), err);
    arena_free(&arena);
    return ok;
}

typedef struct {
    str_t id;
    double changed_at;
} listed_t;

typedef LIST(listed_t) listing_t;

static int newest_first(const void *left, const void *right)
{
    double a = ((const listed_t *)left)->changed_at, b = ((const listed_t *)right)->changed_at;
    return (a < b) - (a > b);
}

static bool list_files(arena_t *arena, const char *data, listing_t *listing, err_t *err)
{
    const char *folder = fs_join(arena, data, "replays");
    str_list_t names = {0};
    if (fs_is_folder(folder) && !fs_list(arena, folder, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        str_t name = names.items[i];
        struct stat file;
        if (str_ends(name, STR(".json")) && stat(fs_join(arena, folder, name.ptr), &file) == 0)
            LIST_PUSH(arena, listing,
                      (listed_t){arena_str(arena, str_slice(name, 0, name.len - strlen(".json"))),
                                 (double)file.st_mtim.tv_sec + (double)file.st_mtim.tv_nsec / 1e9});
    }
    if (listing->count > 1)
        qsort(listing->items, listing->count, sizeof(listed_t), newest_first);
    return true;
}

static bool list_plans(arena_t *arena, db_t *db, listing_t *listing, err_t *err)
{
    db_rows_t rows;
    if (!db_is_shared(db))
        return list_files(arena, db_data(db), listing, err);
    if (!db_query(db, arena, "SELECT id, changed_at FROM replay_plans ORDER BY changed_at DESC", DB_NO_ARGS, &rows,
                  err))
        return false;
    for (size_t i = 0; i < rows.count; i++)
        LIST_PUSH(arena, listing, (listed_t){db_str(db_row(&rows, i)[0]), db_real(db_row(&rows, i)[1])});
    return true;
}

bool store_replays_list(db_t *db, arena_t *arena, str_list_t *ids, err_t *err)
{
    listing_t listing = {0};
    bool ok = list_plans(arena, db, &listing, err);
    for (size_t i = 0; i < listing.count; i++)
        LIST_PUSH(arena, ids, listing.items[i].id);
    return ok;
}

static bool is_ended_replay_of(arena_t *arena, str_t plan, const str_list_t *runs)
{
    str_t run = json_scan_pointer(plan, STR("/run"));
    run = run.ptr ? json_as_str(json_parse(arena, run, &(err_t){0})) : run;
    for (size_t i = 0; run.ptr && i < runs->count; i++) {
        if (str_eq(run, runs->items[i]))
            return !str_is(json_scan_pointer(plan, STR("/ended_at")), "null");
    }
    return false;
}

bool store_replays_remove_of(db_t *db, const str_list_t *runs, err_t *err)
{
    arena_t arena = {0}, scratch = {0};
    listing_t listing = {0};
    bool ok = runs->count == 0 || list_plans(&arena, db, &listing, err);
    for (size_t i = 0; ok && i < listing.count; i++, arena_reset(&scratch)) {
        const char *id = listing.items[i].id.ptr;
        str_t plan = STR_NONE;
        ok = read_text(&scratch, db, id, &plan, err) &&
             (!plan.ptr || !is_ended_replay_of(&scratch, plan, runs) || store_replay_remove(db, id, err));
    }
    arena_free(&scratch);
    arena_free(&arena);
    return ok;
}

bool store_replays_purge(db_t *db, double before, err_t *err)
{
    arena_t arena = {0};
    listing_t listing = {0};
    bool ok = list_plans(&arena, db, &listing, err);
    for (size_t i = 0; ok && i < listing.count; i++)
        ok = listing.items[i].changed_at >= before || store_replay_remove(db, listing.items[i].id.ptr, err);
    arena_free(&arena);
    return ok;
}
