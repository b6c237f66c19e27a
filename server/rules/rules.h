/* What operators wrote in Lua, as checked data for C to run.
 *
 * A bundle is one rules tree, loaded whole. It never changes, so threads share it, and everything here lives as long
 * as the bundle does. Each list is in the order in which its rules apply. Paths are those of json/path.h. */
#pragma once

#include "base/pattern.h"
#include "json/json.h"

typedef struct rules_bundle rules_bundle_t;

/* A Lua function of a bundle; 0 for none. */
typedef uint32_t rules_function_t;

typedef struct {
    const char *name, *file;
    int line;
    str_list_t apis, harnesses; /* where it applies; empty for everywhere */
    const char *type;           /* placeholder, secret, shape, delta, loosener, policy, api or provider */
    const char *description;    /* may be NULL */
    int64_t priority;
    bool from_site;
    const json_t *declared; /* its table as it was written, with `true` for each function */
} rules_head_t;

typedef struct {
    rules_head_t head;
    const char *kind;       /* `placeholder`: the word in <kind> or <kind:n> */
    pattern_t *pattern;     /* either this, */
    rules_function_t value; /* or run -> the text to replace, or nil; `run` is {cwd, home, harness} */
    bool numbered;
    bool tool_id; /* its values name tool calls, and are listed in the index's tool_ids */
    bool fresh;   /* an id that the provider made up, so a strict replay makes up another */
    bool known;   /* matches only values that another rule of its kind has numbered in this run */
} rules_placeholder_t;

typedef struct {
    rules_head_t head;
    pattern_t *pattern;
    bool group_only; /* `secret = "group"`: only the first capture group goes. `secret = true`: the whole match */
    bool keyed;      /* it is also tried on a JSON key with its string */
    int randomness;  /* if not 0, a match goes only if it is this many bits more like random characters than words */
} rules_secret_t;

/* Gives one form to what clients spell in several ways. The growing list is shaped one item at a time. */
typedef struct {
    rules_head_t head;
    str_list_t at; /* in the request's body */
    bool drop;
    rules_function_t shape; /* value -> what to keep in its place, or nil to leave it */
    str_t having;           /* if given, `shape` is called only for a value in which this path names something */
} rules_shape_t;

typedef struct {
    rules_head_t head;
    const char *list; /* the body's field that grows */
    size_t lookback;
} rules_delta_t;

/* What shows that a difference which a loosener forgave is noise. */
typedef struct {
    bool declared, always;
    rules_function_t decide; /* facts -> whether it is noise */
} rules_evidence_t;

/* Forgives a difference at replay: text that `pattern` matches, or, with no pattern, whatever is at the paths. */
typedef struct {
    rules_head_t head;
    const char *kind; /* `loosen` */
    pattern_t *pattern;
    str_list_t at;         /* in the request's body; with a pattern, empty for anywhere */
    bool tool_output_only; /* `within = "tool_output"` */
    bool erase;            /* a match leaves no mark, so the other side need not have one */
    rules_function_t when; /* with no pattern, value -> whether to ignore it; else call -> whether the rule applies */
    rules_evidence_t evidence;
    bool needs_evidence; /* without evidence it forgives nothing, where another rule's difference is only doubtful */
    bool unordered;      /* its matches may trade places, but for those whose first groups are equal */
    bool interleaved;    /* its matches are another stream: their order counts, but not their places in the rest */
    bool cut;            /* its match stands where an agent left out the middle of a text */
} rules_loosener_t;

typedef struct {
    rules_head_t head;
    const char *hook;        /* `policy`: which question it answers */
    rules_function_t decide; /* facts -> its answer, or nil for no opinion */
} rules_policy_t;

/* Text that a stream sends in pieces: the strings at `path` of the events that agree at every `by` path are one text.
 */
typedef struct {
    str_t path;
    str_list_t by;
} rules_fragment_t;

typedef LIST(rules_fragment_t) rules_fragments_t;

/* An event that ends a stream: it is named `event` (absent: anything), and the value at `path` (absent: the data
 * itself) is the string `is` (absent: true, or anything that is not empty). */
typedef struct {
    str_t event, path, is;
} rules_closing_t;

typedef LIST(rules_closing_t) rules_closings_t;

/* It holds if the path names a value that is one of the words, or any value if there are none. */
typedef struct {
    str_t path;
    str_list_t is;
} rules_condition_t;

typedef LIST(rules_condition_t) rules_conditions_t;

typedef enum {
    RULES_NO_TOOL,
    RULES_TOOL_CALL,
    RULES_TOOL_RESULT
} rules_part_t;

/* A usual form of an item, or of a block in one. */
typedef struct {
    rules_conditions_t when, unless;
    str_list_t keys; /* if there are any, it has no others */
    rules_part_t part;
    str_t id, name, blocks_at; /* paths; each may be absent */
} rules_form_t;

typedef LIST(rules_form_t) rules_forms_t;

typedef struct {
    rules_function_t of; /* the `read_item` that they agree with; beside any other they do not count */
    rules_forms_t items, blocks;
} rules_plain_items_t;

typedef enum {
    RULES_SSE,
    RULES_NDJSON,
    RULES_AWS_EVENTSTREAM,
    RULES_FRAMING_COUNT
} rules_framing_kind_t;

/* As rules and tapes spell them. */
extern const char *const rules_framing_names[RULES_FRAMING_COUNT];

/* How a wire format's streams are cut into events. Server-sent events are read whatever it says. */
typedef struct {
    rules_framing_kind_t kind;
    str_t base64; /* the member of a frame's payload that holds the event's data in base64; may be absent */
} rules_framing_t;

/* One wire format, such as a provider's chat endpoint. Answer paths start at an event's data, or at the whole body. */
typedef struct {
    rules_head_t head;
    const char *trace_operation;        /* gen_ai.operation.name; NULL for "chat" */
    str_t model_field;                  /* the body's field that names the model, */
    pattern_t *model_path;              /* or a pattern whose first group finds it in the request's path */
    str_list_t other_models;            /* request paths that name more models that it can reach */
    pattern_t *other_model_path;        /* the same in its path, by the first group of each match */
    pattern_t *outside_text;            /* finds, in an answer or an item, that the provider read the web or MCP */
    pattern_t *kept_call, *kept_unless; /* find a call in an answer that the provider keeps; a request not to */
    str_list_t opaque_request, opaque_answer; /* signatures, ciphertext, media: only stored secrets are looked for */
    str_list_t signed_answer;                 /* text that a signature covers: always served exactly as recorded */
    str_list_t emptied_answer; /* lists that spell text in a form that no search can read, such as token numbers */
    rules_framing_t framing;
    rules_fragments_t fragments;
    rules_closings_t closing;
    str_list_t usage; /* answer paths of usage objects; the last value of each field counts */
    /* Paths within the usage, each list summed. Input counts all of the prompt, cached or not. */
    str_list_t input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, cache_write_1h_tokens, total_tokens;
    bool usage_adds_up;   /* each usage object is for a part of the answer, so their counts are summed */
    str_t usage_parts;    /* within the usage: a list of usages, each of which may name its `model` and its `type` */
    pattern_t *main_part; /* the types of the parts that the usage's own counts stand for */
    str_list_t answer_id, answer_model, finish_reason, tier; /* answer paths, in the first event or the last few */
    pattern_t *usual_tier;
    pattern_t *poll_path;      /* finds, in its path, a request for an answer that an earlier call began */
    str_list_t refusal;        /* answer paths of the category of a refusal, */
    pattern_t *billed_refusal; /* and those that are billed though they came before any output */
    rules_plain_items_t plain_items;
    rules_function_t read_request; /* body -> {system?, tools = {names}, items? when the list is not a list} */
    rules_function_t read_item;    /* an item of the growing list -> {role, parts} */
    rules_function_t read_answer;  /* a tape's resp -> {parts, stop?, error?, model?, body} */
    rules_function_t user_item;    /* text -> an item in which the user says it */
    rules_function_t calls_answer; /* {calls, id, model, path, stream} -> a resp in which the model makes the calls */

    /* For the gate on answers, which refuses a format that has neither `no_calls` nor the three after it. */
    bool no_calls;                  /* its answers cannot ask for a tool */
    pattern_t *call_mark;           /* finds, in an event's text, that a tool call may begin */
    rules_function_t read_calls;    /* resp -> {calls} or {unreadable} */
    rules_function_t without_calls; /* {resp, text} -> {sse or body, id?, owed?} */
    str_t keep_alive, error_event;  /* in server-sent events: bytes that clients pass over; the name of an error */
    str_list_t padding;             /* members of an event's data that differ in each and mean nothing */
    pattern_t *mend_when;           /* finds, in a request, that it may go on from an answer that lost its calls */
    str_t continues;                /* the request's member that has the id of the answer it goes on from */
    rules_function_t mend_request;  /* {body, owed?} -> the members of the body to replace, or nil */
} rules_api_t;

static inline bool rules_api_is_gated(const rules_api_t *api)
{
    return !api->no_calls && api->call_mark && api->read_calls && api->without_calls;
}

typedef struct {
    const char *method;
    pattern_t *path;        /* matches the whole path after /model/{provider}, without the query */
    const rules_api_t *api; /* NULL: forwarded and not recorded */
    bool stored;            /* it reaches what is stored under the key, so a server, whose key is shared, refuses it */
    bool no_calls;          /* it has no `api`, and its answers cannot ask for a tool */
} rules_route_t;

/* A place for a key: a header (lower case) with a prefix such as "Bearer ", or a query parameter. */
typedef struct {
    const char *header, *prefix, *query;
    const char *before; /* in a client's header, the text that ends the key; NULL if the header's end does */
} rules_key_place_t;

typedef enum {
    RULES_AUTH_KEY,    /* the secret is sent as it is */
    RULES_AUTH_SIGV4,  /* the request is signed with AWS's credentials */
    RULES_AUTH_GOOGLE, /* the secret is a Google credential's file, for which tokens are fetched and sent */
} rules_scheme_t;

/* One way to authenticate. Where the file gave no `secret` or `send_key`, the provider's own are here. */
typedef struct {
    rules_scheme_t scheme;
    const char *secret;
    pattern_t *when; /* the keys that it is for; NULL for any */
    rules_key_place_t send_key;
    const char *service; /* sigv4's */
    const char *scope;   /* google's */
} rules_auth_t;

#define RULES_MAX_HEADERS 16

/* A header that each forwarded call gets: a fixed value, or a secret's. */
typedef struct {
    const char *name, *value, *secret;
} rules_header_t;

/* The base URL for the calls whose path matches. {1} in it stands for the pattern's first group. */
typedef struct {
    pattern_t *path;
    const char *upstream;
} rules_path_upstream_t;

typedef struct {
    rules_head_t head;
    const char *upstream; /* the base URL unless settings give another; may be NULL */
    const char *secret;   /* the name of the secret that holds the key; NULL if the provider takes none */
    rules_key_place_t send_key;
    LIST(rules_auth_t) auth; /* the first whose credential is there is used; empty if the provider takes none */
    LIST(rules_header_t) headers;
    LIST(rules_path_upstream_t) upstream_by_path; /* tried before `upstream`. In both, {NAME} stands for a variable */
    bool secondary;                     /* its key is often set for other uses, so that alone does not choose it */
    LIST(rules_key_place_t) accept_key; /* where clients put the bearer */
    LIST(rules_route_t) routes;
    pattern_t *subscription; /* matches a login that is not an API key; may be NULL */
    const char *subscription_reason;
    const char *trace_name; /* gen_ai.provider.name; NULL for its own */
    const json_t *sdk_env;  /* what its SDKs read: name -> text in which {url} and {token} are filled in */
    const char *sdk_token;  /* the variable in which its SDKs take a token to send as a bearer; may be NULL */
    const char *version;    /* such as "v1", for the paths that `unversioned` matches; both may be NULL */
    pattern_t *unversioned;
    const struct rules_error_shapes *errors;
} rules_provider_t;

typedef struct {
    const char *digest; /* "sha256:…", of the files' names and contents */
    LIST(rules_placeholder_t) placeholders;
    LIST(rules_secret_t) secrets;
    LIST(rules_shape_t) shapes;
    LIST(rules_delta_t) deltas;
    LIST(rules_loosener_t) looseners;
    LIST(rules_policy_t) policies;
    LIST(rules_api_t) apis;
    LIST(rules_provider_t) providers;
    LIST(const rules_head_t *) all; /* each is the start of an item of the lists above */
} rules_t;

/* Loads `tree`, with `site` (may be NULL) laid over it. ERR_USAGE starts with "file:line: ". */
rules_bundle_t *rules_load(const char *tree, const char *site, err_t *err);

/* Keeps a bundle's sources in `folder` under its digest, and loads them again; ERR_NOT_FOUND if they are not there. */
bool rules_save(const rules_bundle_t *bundle, const char *folder, err_t *err);
bool rules_is_saved(const rules_bundle_t *bundle, const char *folder); /* without reading the copy */
rules_bundle_t *rules_load_saved(const char *folder, str_t digest, err_t *err);

/* The digests that are kept in `folder`, and forgetting one. What is not there is no error. */
bool rules_list_saved(arena_t *arena, const char *folder, str_list_t *digests, err_t *err);
bool rules_remove_saved(const char *folder, str_t digest, err_t *err);

/* The same sources as one text, to keep elsewhere. ERR_BROKEN if they do not have that digest. */
str_t rules_pack(arena_t *arena, const rules_bundle_t *bundle);
rules_bundle_t *rules_load_packed(str_t packed, str_t digest, err_t *err);

/* Counted references, from any thread. Loading gives one. Releasing NULL does nothing. */
rules_bundle_t *rules_retain(rules_bundle_t *bundle);
void rules_release(rules_bundle_t *bundle);

const rules_t *rules_of(const rules_bundle_t *bundle);

/* {name, type, file, line, site, priority, description, declared} for each, in the order in which they apply. */
json_t *rules_describe(arena_t *arena, const rules_bundle_t *bundle);

/* Lookups run no Lua, so the event loop may use them. Each gives NULL for none. */
const rules_provider_t *rules_find_provider(const rules_bundle_t *bundle, str_t name);
const rules_route_t *rules_find_route(const rules_provider_t *provider, str_t method, str_t path);
const rules_api_t *rules_find_api(const rules_bundle_t *bundle, str_t name);
const rules_delta_t *rules_find_delta(const rules_bundle_t *bundle, const char *api, const char *harness);

/* `api` and `harness` may be NULL, which only rules for everywhere apply to. */
bool rules_applies(const rules_head_t *rule, const char *api, const char *harness);

/* Appends the body of an error as that provider's clients expect it. Runs no Lua. */
void rules_write_error(buf_t *out, const rules_provider_t *provider, int status, str_t message);

/* Runs a function in the sandbox, under its budgets, from any thread but the event loop. It sees the arguments through
 * read-only handles. `*result` is NULL for nil; it lives in the arena and may share parts of the arguments. */
bool rules_call(rules_bundle_t *bundle, const rules_head_t *rule, rules_function_t function, const json_t *const *args,
                size_t count, arena_t *arena, json_t **result, err_t *err);

/* Asks the policies of one hook in turn, until one has an opinion. `*answer` is NULL if none has. */
bool rules_ask(rules_bundle_t *bundle, const char *hook, const char *harness, arena_t *arena, const json_t *facts,
               json_t **answer, err_t *err);

/* Puts the rule's name, file and line before the error, notes the failure for the status page, and gives false.
 * rules_call does this itself; whoever runs a rule's pattern does it when the pattern gives up. */
bool rules_blame(rules_bundle_t *bundle, const rules_head_t *rule, err_t *err);

/* The rules that failed while running, in any bundle: [{rule, file, line, count, at, error}]. */
json_t *rules_failures(arena_t *arena);
