/* A cursor is "STEPS~MATCHES~RUN": the search goes on in the run that the store's cursor RUN names, past that many of
 * its steps and that many matches of the next, and then through the older runs. */
#include "archive/search.h"

#include "tape/reader.h"
#include "tape/seal.h"
#include "view/search.h"

#define RUNS_PER_PAGE 200 /* a page ends early after these, so that one request does not read a whole store */
#define ALL_STEPS TAPE_MAX_STEPS

typedef struct {
    int64_t steps, matches;
} search_place_t;

typedef struct {
    const archive_t *archive;
    const archive_search_t *search;
    db_t *db;
    search_query_t query;
    json_t *matches, *failures, *broken_seals;
    const store_run_t *run;
    search_place_t from, at; /* in that run */
    const char *next;
} search_page_t;

static const char *cursor_of(arena_t *arena, const store_run_t *run, search_place_t place)
{
    return arena_printf(arena, "%lld~%lld~%s", (long long)place.steps, (long long)place.matches,
                        store_run_cursor(arena, run));
}

/* `*run` gets the store's cursor, which ends in the run's name. */
static bool read_cursor(const char *cursor, search_place_t *place, const char **run, err_t *err)
{
    str_t rest = str_of(cursor), steps, matches;
    bool ok = str_split(&rest, '~', &steps) && str_split(&rest, '~', &matches) && str_to_int(steps, &place->steps) &&
              str_to_int(matches, &place->matches) && place->steps >= 0 && place->matches >= 0 &&
              str_contains(rest, STR("~"));
    *run = rest.ptr;
    return ok || err_set(err, ERR_USAGE, "after: this is not a cursor; use the `next` of the page before");
}

static bool goes_on(const search_page_t *page)
{
    return !page->next && archive_may_go_on(page->archive, &(err_t){0});
}

static bool begin_step(void *context, size_t seq)
{
    search_page_t *page = context;
    page->at = (search_place_t){(int64_t)seq - 1, 0};
    return goes_on(page);
}

static void keep_match(void *context, arena_t *arena, const json_t *match)
{
    search_page_t *page = context;
    arena_t *lasting = page->archive->arena;
    (void)arena;
    bool is_new = page->at.steps > page->from.steps || page->at.matches >= page->from.matches;
    if (is_new && page->matches->count < page->search->limit)
        json_push(lasting, page->matches, json_copy(lasting, match));
    else if (is_new && !page->next)
        page->next = cursor_of(lasting, page->run, page->at);
    page->at.matches++;
}

static void add_problem(search_page_t *page, json_t *list, const err_t *err)
{
    arena_t *arena = page->archive->arena;
    json_t *problem = json_push(arena, list, json_object(arena));
    json_set(arena, problem, "run", json_cstr(arena, page->run->name));
    json_set(arena, problem, "error", json_cstr(arena, err->message));
}

/* The search itself reports an index that cannot be read. */
static void check_seal(search_page_t *page, const char *folder)
{
    arena_t arena = {0};
    err_t err;
    tape_seal_t seal;
    const json_t *index = tape_read_index(&arena, folder, &err);
    if (index && !tape_seal_check(&arena, folder, index, page->run, &(str_list_t){0}, &seal, &(str_t){0}, &err))
        add_problem(page, page->broken_seals, &err);
    arena_free(&arena);
}

/* A tape that cannot be searched is told, and the others still are. */
static void search_run(search_page_t *page, const store_run_t *run, search_place_t from)
{
    err_t err;
    page->run = run;
    page->from = from;
    if (from.steps >= ALL_STEPS)
        return;
    const char *folder = page->search->find_tape(page->archive->caller, run->name, &err);
    if (folder)
        check_seal(page, folder);
    if (folder ? search_tape(&page->query, folder, (size_t)from.steps, &err) || page->next
               : run->finished_at == 0 && err.kind == ERR_CONFLICT)
        return;
    add_problem(page, page->failures, &err);
}

static bool search_older(search_page_t *page, const char *after, err_t *err)
{
    arena_t *arena = page->archive->arena;
    store_runs_t runs = {0};
    const char *more;
    if (!store_runs_list(page->db, arena,
                         &(store_runs_page_t){after, .limit = RUNS_PER_PAGE, .scopes = page->archive->scopes}, &runs,
                         &more, err))
        return false;
    for (size_t i = 0; i < runs.count && goes_on(page); i++)
        search_run(page, &runs.items[i], (search_place_t){0});
    if (more && !page->next)
        page->next = cursor_of(arena, &runs.items[runs.count - 1], (search_place_t){ALL_STEPS, 0});
    return true;
}

static bool fill_page(search_page_t *page, err_t *err)
{
    arena_t *arena = page->archive->arena;
    const char *only = page->search->run, *cursor = page->search->after, *after = NULL;
    search_place_t from = {0};
    store_run_t *first = ARENA_NEW(arena, store_run_t);
    if (cursor && !read_cursor(cursor, &from, &after, err))
        return false;
    const char *name = after ? strrchr(after, '~') + 1 : only;
    if (only && strcmp(only, name) != 0)
        return err_set(err, ERR_USAGE, "after: this cursor is of another run");
    if (name && store_run_get(page->db, arena, name, first, err) &&
        (scopes_hold(page->archive->scopes, first->labels) || store_run_missing(name, err)))
        search_run(page, first, from);
    else if (name && (only || err->kind != ERR_NOT_FOUND)) /* a cursor's run may have been removed since */
        return false;
    return only || page->next || search_older(page, after, err);
}

json_t *archive_search(const archive_t *archive, const archive_search_t *search, err_t *err)
{
    arena_t *arena = archive->arena;
    search_page_t page = {archive,
                          search,
                          archive_store(archive, err),
                          {search->pattern, archive->bundle, keep_match, begin_step, &page},
                          .matches = json_array(arena),
                          .failures = json_array(arena),
                          .broken_seals = json_array(arena)};
    if (!page.db || !fill_page(&page, err) || !archive_may_go_on(archive, err))
        return NULL;
    json_t *answer = json_object(arena);
    json_set(arena, answer, "matches", page.matches);
    json_set(arena, answer, "failures", page.failures);
    json_set(arena, answer, "broken_seals", page.broken_seals);
    json_set(arena, answer, "next", json_cstr(arena, page.next));
    return answer;
}
