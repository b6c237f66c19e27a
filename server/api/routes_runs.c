#include "api/api.h"
#include "tape/reader.h"

#define PAGE 50

static const api_field_t finish_fields[] = {{.name = "untrusted_reasons", .type = API_TEXTS}, {0}};

static bool list_runs(api_request_t *request, err_t *err)
{
    arena_t *arena = request->arena;
    int64_t limit = PAGE;
    store_runs_t runs = {0};
    const char *next;
    if (!api_query_int(request, "limit", 1, STORE_RUNS_MAX_PAGE, &limit, err))
        return false;
    store_runs_page_t page = {api_query(request, "after"), (size_t)limit, api_query(request, "search")};
    if (!store_runs_list(request->db, arena, &page, &runs, &next, err))
        return false;
    json_t *answer = json_object(arena), *items = json_set(arena, answer, "runs", json_array(arena));
    for (size_t i = 0; i < runs.count; i++)
        json_push(arena, items, store_run_json(arena, &runs.items[i]));
    json_set(arena, answer, "next", json_cstr(arena, next));
    return api_reply(request, 200, answer);
}

static bool get_run(api_request_t *request, err_t *err)
{
    const json_t *index = gateway_run_index(request->gateway, request->arena, api_param(request, "run"), err);
    return index && api_reply(request, 200, index);
}

static bool reply_with_step(api_request_t *request, tape_reader_t *reader, size_t seq, err_t *err)
{
    arena_t arena = {0};
    tape_step_t step = {0};
    tape_read_t read = TAPE_READ_STEP;
    while (read == TAPE_READ_STEP && step.seq < seq) {
        arena_reset(&arena);
        read = tape_reader_next(reader, &arena, &step, err);
    }
    if (read == TAPE_READ_STEP) {
        json_t *answer = json_copy_shallow(&arena, step.entry);
        json_set(&arena, answer, "request", (json_t *)step.request);
        api_reply(request, 200, answer);
    } else if (read == TAPE_READ_END) {
        err_format(err, ERR_NOT_FOUND, "the run has %zu steps", step.seq);
    }
    arena_free(&arena);
    return read == TAPE_READ_STEP;
}

static bool get_step(api_request_t *request, err_t *err)
{
    const char *run = api_param(request, "run");
    int64_t seq;
    if (!str_to_int(str_of(api_param(request, "seq")), &seq) || seq < 1)
        return err_set(err, ERR_USAGE, "a step's number is a whole number from 1");
    const json_t *index = gateway_run_index(request->gateway, request->arena, run, err);
    if (!index)
        return false;
    if (json_as_int(json_get(index, "entries"), 0) == 0)
        return err_set(err, ERR_NOT_FOUND, "the run has no steps");
    const char *data = config_text(gateway_config(request->gateway), "data");
    tape_reader_t *reader = tape_reader_open(store_run_folder(request->arena, data, run), TAPE_CHECK_CHAIN, err);
    bool ok = reader && reply_with_step(request, reader, (size_t)seq, err);
    tape_reader_close(reader);
    return ok;
}

static bool finish_run(api_request_t *request, err_t *err)
{
    const json_t *body = api_body(request, finish_fields, err);
    const json_t *index = body ? gateway_run_finish(request->gateway, request->arena, api_param(request, "run"),
                                                    json_get(body, "untrusted_reasons"), err)
                               : NULL;
    return index && api_reply(request, 200, index);
}

const api_route_t api_routes_runs[] = {
    {"GET", "/api/runs", API_VIEWER, list_runs, .summary = "List runs, newest first"},
    {"GET", "/api/runs/{run}", API_VIEWER, get_run, .summary = "Read a run's index"},
    {"GET", "/api/runs/{run}/steps/{seq}", API_VIEWER, get_step, .summary = "Read one step, with its full request"},
    {"POST", "/api/runs/{run}/finish", API_OPERATOR, finish_run, .summary = "Finish a run and seal its tape"},
    {0},
};
