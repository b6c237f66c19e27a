#include "store/shared.h"

#include "base/fs.h"
#include "store/runs.h"

bool store_bundle_save(db_t *db, const rules_bundle_t *bundle, err_t *err)
{
    arena_t arena = {0};
    bool ok = db_is_shared(db)
                  ? db_run(db, "INSERT INTO bundles (digest, packed) VALUES ($1, $2) ON CONFLICT DO NOTHING",
                           DB_ARGS(DB_CSTR(rules_of(bundle)->digest), DB_STR(rules_pack(&arena, bundle))), NULL, err)
                  : rules_save(bundle, fs_join(&arena, db_data(db), "bundles"), err);

    arena_free(&arena);
    return ok;
}

rules_bundle_t *store_bundle_load(db_t *db, str_t digest, err_t *err)
{
    arena_t arena = {0};
    db_rows_t rows;
    rules_bundle_t *bundle = NULL;
    if (!db_is_shared(db))
        bundle = rules_load_saved(fs_join(&arena, db_data(db), "bundles"), digest, err);
    else if (db_query(db, &arena, "SELECT packed FROM bundles WHERE digest = $1", DB_ARGS(DB_STR(digest)), &rows,
                      err) &&
             (rows.count > 0 || err_set(err, ERR_NOT_FOUND, "those rules were not kept")))
        bundle = rules_load_packed(db_str(*db_row(&rows, 0)), digest, err);
    arena_free(&arena);
    return bundle;
}

bool store_bundles_purge(db_t *db, const rules_bundle_t *current, err_t *err)
{
    arena_t arena = {0};
    const char *folder = fs_join(&arena, db_data(db), "bundles");
    str_list_t digests = {0};
    bool ok = db_is_shared(db) || rules_list_saved(&arena, folder, &digests, err);
    for (size_t i = 0; ok && i < digests.count; i++) {
        bool used = true;
        ok = store_runs_use_rules(db, digests.items[i].ptr, &used, err) &&
             (used || str_is(digests.items[i], rules_of(current)->digest) ||
              rules_remove_saved(folder, digests.items[i], err));
    }
    arena_free(&arena);
    return ok;
}

bool store_bundle_renew(db_t *db, const rules_bundle_t *bundle, err_t *err)
{
    arena_t arena = {0};
    bool is_kept = db_is_shared(db) || rules_is_saved(bundle, fs_join(&arena, db_data(db), "bundles"));
    arena_free(&arena);
    return is_kept || store_bundle_save(db, bundle, err);
}

typedef struct {
    arena_t arena;
    const rules_bundle_t *bundle;
    bool only_if_new;
    db_rows_t rows;
} putting_t;

static bool put_rules(db_t *db, void *context, err_t *err)
{
    putting_t *putting = context;
    db_args_t digest = DB_ARGS(DB_CSTR(rules_of(putting->bundle)->digest));
    int64_t is_new;
    if (!store_bundle_save(db, putting->bundle, err) ||
        !db_run(db, "UPDATE bundles SET was_in_force = 1 WHERE digest = $1 AND was_in_force = 0", digest, &is_new, err))
        return false;
    return (putting->only_if_new && !is_new) ||
           db_query(db, &putting->arena,
                    "INSERT INTO rules_in_force (id, revision, digest) VALUES (1, 1, $1) ON CONFLICT (id) DO UPDATE"
                    " SET revision = rules_in_force.revision + 1, digest = $1 RETURNING revision",
                    digest, &putting->rows, err);
}

bool store_rules_put(db_t *db, const rules_bundle_t *bundle, bool only_if_new, int64_t *revision, err_t *err)
{
    putting_t putting = {.bundle = bundle, .only_if_new = only_if_new};
    bool ok = db_transaction(db, put_rules, &putting, err);
    if (ok && putting.rows.count > 0) {
        *revision = db_int(*db_row(&putting.rows, 0));
        db_announce(db, DB_NEWS_RULES);
    }
    arena_free(&putting.arena);
    return ok;
}

bool store_rules_get(db_t *db, arena_t *arena, int64_t *revision, str_t *digest, err_t *err)
{
    db_rows_t rows;
    if (!db_query(db, arena, "SELECT revision, digest FROM rules_in_force WHERE id = 1", DB_NO_ARGS, &rows, err))
        return false;
    *revision = rows.count > 0 ? db_int(db_row(&rows, 0)[0]) : 0;
    *digest = rows.count > 0 ? db_str(db_row(&rows, 0)[1]) : STR_NONE;
    return true;
}

bool store_key_share(db_t *db, const char *purpose, str_t key, err_t *err)
{
    return !db_is_shared(db) ||
           db_run(db, "INSERT INTO public_keys (purpose, public_key) VALUES ($1, $2) ON CONFLICT DO NOTHING",
                  DB_ARGS(DB_CSTR(purpose), DB_STR(key)), NULL, err);
}

bool store_keys_add(db_t *db, arena_t *arena, const char *purpose, str_list_t *keys, err_t *err)
{
    db_rows_t rows = {0};
    if (db_is_shared(db) && !db_query(db, arena, "SELECT public_key FROM public_keys WHERE purpose = $1",
                                      DB_ARGS(DB_CSTR(purpose)), &rows, err))
        return false;
    for (size_t i = 0; i < rows.count; i++)
        LIST_PUSH(arena, keys, db_str(*db_row(&rows, i)));
    return true;
}
