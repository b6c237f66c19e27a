#include "rules/bundle.h"

#include "base/fault.h"
#include "base/fs.h"
#include "base/mem.h"
#include "rules/declaration.h"
#include "rules/precompiled.h"

#define DIGEST_PREFIX "sha256:"
#define DIGEST_DIGITS 64
#define SAVED_FILE "rules.json"
#define SAVED_MAX_BYTES (12 * SOURCES_MAX_BYTES) /* a tree and a site, with every byte escaped */

static rules_bundle_t *bundle_new(void)
{
    rules_bundle_t *bundle = NEW(rules_bundle_t);
    atomic_init(&bundle->references, 1);
    pthread_mutex_init(&bundle->lock, NULL);
    return bundle;
}

rules_bundle_t *rules_retain(rules_bundle_t *bundle)
{
    atomic_fetch_add(&bundle->references, 1);
    return bundle;
}

void rules_release(rules_bundle_t *bundle)
{
    if (!bundle || atomic_fetch_sub(&bundle->references, 1) > 1)
        return;
    for (size_t i = 0; i < bundle->idle_count; i++)
        sandbox_free(bundle->idle[i]);
    for (size_t i = 0; i < bundle->patterns.count; i++)
        pattern_free(bundle->patterns.items[i]);
    pthread_mutex_destroy(&bundle->lock);
    arena_free(&bundle->arena);
    free(bundle);
}

const rules_t *rules_of(const rules_bundle_t *bundle)
{
    return &bundle->rules;
}

static bool build(rules_bundle_t *bundle, str_t wanted_digest, err_t *err)
{
    if (fault_point("rules.load"))
        return err_set(err, ERR_FAILED, "injected fault in loading rules");
    bundle->rules.digest = sources_digest(&bundle->arena, &bundle->sources);
    if (wanted_digest.ptr && !str_is(wanted_digest, bundle->rules.digest))
        return err_set(err, ERR_BROKEN, "its files were changed: their digest is %s", bundle->rules.digest);
    bundle->is_as_built = precompiled_attach(&bundle->sources);
    arena_t scratch = {0};
    declarations_t declarations = {0};
    bool ok = declarations_read(bundle, &scratch, &declarations, err) && declarations_link(bundle, &declarations, err);
    arena_free(&scratch);
    return ok;
}

rules_bundle_t *rules_load(const char *tree, const char *site, err_t *err)
{
    rules_bundle_t *bundle = bundle_new();
    if (sources_read(&bundle->arena, tree, false, &bundle->sources, err) &&
        (!site || sources_read(&bundle->arena, site, true, &bundle->sources, err)) && build(bundle, STR_NONE, err))
        return bundle;
    rules_release(bundle);
    return NULL;
}

str_t rules_pack(arena_t *arena, const rules_bundle_t *bundle)
{
    return sources_pack(arena, &bundle->sources);
}

rules_bundle_t *rules_load_packed(str_t packed, str_t digest, err_t *err)
{
    rules_bundle_t *bundle = bundle_new();
    if (sources_unpack(&bundle->arena, packed, &bundle->sources, err) && build(bundle, digest, err))
        return bundle;
    err_prepend(err, "the saved rules %.*s", STR_FMT(digest));
    rules_release(bundle);
    return NULL;
}

static bool is_digest_hex(str_t text)
{
    for (size_t i = 0; i < text.len; i++)
        if (!text.ptr[i] || !strchr("0123456789abcdef", text.ptr[i]))
            return false;
    return text.len == DIGEST_DIGITS;
}

/* A digest may come from a tape that someone else made, so it is checked before it names a folder. */
static const char *saved_folder(arena_t *arena, const char *folder, str_t digest, err_t *err)
{
    str_t hex = str_slice(digest, strlen(DIGEST_PREFIX), digest.len);
    if (str_starts(digest, STR(DIGEST_PREFIX)) && is_digest_hex(hex))
        return fs_join(arena, folder, arena_cstr(arena, hex));
    err_format(err, ERR_NOT_FOUND,
               "no rules are saved under that digest, which is not " DIGEST_PREFIX " and 64 digits");
    return NULL;
}

static bool save(arena_t *arena, const rules_bundle_t *bundle, const char *folder, err_t *err)
{
    if (fault_point("rules.save"))
        return err_set(err, ERR_FAILED, "injected fault in saving rules");
    const char *own = saved_folder(arena, folder, str_of(bundle->rules.digest), err);
    if (!own)
        return false;
    const char *path = fs_join(arena, own, SAVED_FILE);
    str_t packed = rules_pack(arena, bundle), there;
    if (fs_read(arena, path, packed.len, &there, err) && str_eq(there, packed))
        return true;
    return fs_make_folder(own, err) && fs_write(path, packed, FS_SYNC, err) && fs_sync(folder, err);
}

bool rules_save(const rules_bundle_t *bundle, const char *folder, err_t *err)
{
    arena_t arena = {0};
    bool ok = save(&arena, bundle, folder, err);
    arena_free(&arena);
    return ok;
}

bool rules_is_saved(const rules_bundle_t *bundle, const char *folder)
{
    arena_t arena = {0};
    const char *own = saved_folder(&arena, folder, str_of(bundle->rules.digest), &(err_t){0});
    bool is_saved = own && fs_exists(fs_join(&arena, own, SAVED_FILE));
    arena_free(&arena);
    return is_saved;
}

rules_bundle_t *rules_load_saved(const char *folder, str_t digest, err_t *err)
{
    arena_t arena = {0};
    str_t packed;
    const char *own = saved_folder(&arena, folder, digest, err);
    bool found = own && fs_read(&arena, fs_join(&arena, own, SAVED_FILE), SAVED_MAX_BYTES, &packed, err);
    rules_bundle_t *bundle = found ? rules_load_packed(packed, digest, err) : NULL;
    arena_free(&arena);
    return bundle;
}

bool rules_list_saved(arena_t *arena, const char *folder, str_list_t *digests, err_t *err)
{
    str_list_t names = {0};
    if (!fs_list(arena, folder, &names, err))
        return err->kind == ERR_NOT_FOUND;
    for (size_t i = 0; i < names.count; i++)
        if (is_digest_hex(names.items[i]))
            LIST_PUSH(arena, digests, str_of(arena_printf(arena, DIGEST_PREFIX "%s", names.items[i].ptr)));
    return true;
}

bool rules_remove_saved(const char *folder, str_t digest, err_t *err)
{
    arena_t arena = {0};
    const char *own = saved_folder(&arena, folder, digest, err);
    bool ok = !own || fs_remove(own, err);
    arena_free(&arena);
    return ok;
}
