/* What the replay's own files share. */
#pragma once

#include "base/map.h"
#include "normalize/normalizer.h"
#include "replay/replay.h"
#include "view/conversation.h"

/* A value that the replay sees first in a request gets a number above this, until it is matched with one of the tape's.
 * So neither the order of parallel calls nor an id in forgiven noise can shift the numbers. */
#define UNMATCHED_NUMBERS 1000000000
#define MAX_WINDOW 4096

/* A text as it is compared: the id of it without its placeholders' numbers, and those placeholders in order. */
typedef struct {
    tape_id_t id;
    str_list_t numbered;
} form_t;

typedef enum {
    FORM_WHOLE,
    FORM_WITHOUT_OUTPUTS,
} form_kind_t;

/* A whole value that a loosener forgives. */
typedef struct {
    const rules_loosener_t *rule;
    str_t text; /* as JSON, without its placeholders' numbers */
    tape_id_t id;
} dropped_t;

typedef LIST(dropped_t) dropped_list_t;

/* A field or an item, loosened. */
typedef struct {
    bool dropped, has_side_effects;
    form_t forms[2];
    dropped_t as_dropped;          /* its `rule` is NULL unless a loosener dropped it */
    const json_t *calls, *results; /* the parts that are tools' calls, and {type, id, name} of their results; or NULL */
} loose_t;

typedef struct {
    str_t key;
    size_t index; /* in the growing list */
    const json_t *value;
    const loose_t *loose;
} piece_t;

typedef LIST(piece_t) pieces_t;

/* A request as it is compared, without what was dropped. Its path and headers are fields too, with a "/" before. */
typedef struct {
    const rules_api_t *api;
    const char *list;
    pieces_t fields, items;
    dropped_list_t dropped;
    const struct step *step; /* NULL for the agent's request */
} side_t;

typedef struct step {
    tape_step_t step; /* its entry is only the small fields */
    double started_at, ended_at;
    bool served, failed, retried;
    bool abandoned;  /* its client left before any answer */
    bool may_repeat; /* it counts as served, but the agent may yet ask: after a restart, or if it was passed over */
    bool passed_over;
} step_t;

typedef struct splice splice_t;
typedef struct pacing pacing_t;

struct replay {
    arena_t arena;
    db_t *db;
    bool is_shared;
    const char *folder, *harness;
    arena_t plan_arena; /* as it was read; changes to it are in `arena` */
    replay_plan_t plan;
    replay_saved_t saved;
    bool foreign;
    bool only_reads;    /* it is one side of a comparison of two tapes, and has no plan */
    size_t last_served; /* the highest step that may be served */
    rules_bundle_t *recorded, *today;
    conversation_t *tape;
    LIST(step_t) steps;
    size_t window, first_unserved;
    bool parallel;
    bool drops_steps; /* a step's request is whole only from replay_load until replay_trim */
    pacing_t *pacing; /* NULL until the first answer */
    splice_t *splice; /* NULL until the first call */

    tape_normalizer_t *normalizer;
    map_t matched; /* our unmatched placeholders -> the tape's, as str_t */
    map_t values;  /* the tape's numbered placeholders -> what they stand for here, as str_t */
    map_t unmatched_values;
    json_t *providers; /* each name -> its one value; NULL until the first */
    size_t bindings_seen;
    scrub_redactor_t *recorded_formats; /* NULL if the tape's rules are today's */
    uint64_t redactor_id;               /* of today's, when that was made */

    arena_t loose_arena; /* these last as long as today's rules */
    map_t loose_parts;
    map_t side_effect_calls; /* by id */
    map_t verdicts;          /* by the two pieces */

    LIST(pattern_t *) from_tape;
    map_t forgiven_once;   /* what the plan lists and later requests repeat, */
    size_t forgiven_known; /* as of this count */
};

/* One call being decided. */
typedef struct {
    replay_t *replay;
    arena_t *arena;
    const replay_today_t *today;
    tape_normal_request_t normal;
    side_t got;
    const replay_t *other; /* if `got` is a step of another tape, that tape */
    bool failed;           /* while matching */
    err_t *err;
} attempt_t;

static inline step_t *step_at(const replay_t *replay, size_t seq)
{
    return &replay->steps.items[seq - 1];
}

/* open.c. Runs `work` on the plan as it now is, apart from every other node that serves this replay. */
bool replay_hold(replay_t *replay, const replay_today_t *today, bool (*work)(void *context, err_t *err), void *context,
                 err_t *err);
replay_t *replay_open_to_read(const char *folder, rules_bundle_t *today, err_t *err);
void replay_trim(const replay_t *replay);
bool replay_load(const replay_t *replay, const step_t *step, err_t *err);
bool replay_save(replay_t *replay, err_t *err);
void replay_advance(replay_t *replay); /* `first_unserved` */

/* loose.c */
void loose_use_rules(replay_t *replay, rules_bundle_t *today);
void loose_forget(replay_t *replay);
bool side_of_call(attempt_t *attempt, side_t *side);
bool side_of_step(attempt_t *attempt, const step_t *step, side_t *side);
json_t *loose_value(attempt_t *attempt, const side_t *side, const piece_t *piece, bool is_item, form_kind_t kind);
json_t *piece_value(attempt_t *attempt, const piece_t *piece);
/* Rules name places in a whole body, so a piece is loosened inside one that holds nothing else. */
json_t *piece_in_body(attempt_t *attempt, const side_t *side, const piece_t *piece, bool is_item, json_t *value);
json_t *piece_of_body(attempt_t *attempt, const side_t *side, const piece_t *piece, bool is_item, const json_t *body);
dropped_t dropped_of(arena_t *arena, const rules_loosener_t *rule, const json_t *value);
bool is_side_effect(const replay_t *replay, arena_t *arena, const json_t *result);
json_t *result_holder(json_t *item, const json_t *result);
str_t without_numbers(arena_t *arena, str_t text, str_list_t *numbered);
bool policy_holds(rules_bundle_t *bundle, const char *hook, const char *harness, arena_t *arena, const json_t *facts);

/* secrets.c. What a call is normalized with; and the removal that both sides get before they are compared. */
const scrub_redactor_t *secrets_as_recorded(attempt_t *attempt);
bool secrets_remove_alike(attempt_t *attempt, const rules_api_t *api, json_t *body);

/* match.c. With `adopt`, which is for sides that are known to match, the tape's numbers become ours. A rule that
 * fails sets the attempt's `failed`. */
bool sides_match(attempt_t *attempt, const side_t *want, form_kind_t kind, bool adopt);
bool pieces_alike(const piece_t *a, const piece_t *b, form_kind_t kind);
size_t items_in_common(const side_t *a, const side_t *b, form_kind_t kind);
void remember(replay_t *replay, map_t *map, str_t key, str_t value);

/* explain.c. A divergence; and an array of them, for each tool output that is new in this step and differs. */
json_t *explain_difference(attempt_t *attempt, const step_t *step, const side_t *want);
json_t *explain_mismatches(attempt_t *attempt, const step_t *step, const side_t *want);
json_t *explain_new(arena_t *arena, size_t seq, const char *kind, const char *detail);
/* A piece as it is compared, without its placeholders' numbers. */
json_t *explain_comparable(attempt_t *attempt, const side_t *side, const piece_t *piece, bool is_item,
                           form_kind_t kind);
/* One side's text as the diff of that divergence takes it: a tool's output by its own lines, also within JSON. */
str_t explain_lines(arena_t *arena, const json_t *divergence, str_t text);
void explain_texts(arena_t *arena, json_t *divergence, str_t want, str_t got);
void explain_call(arena_t *arena, json_t *divergence, const json_t *call);
void explain_call_briefly(arena_t *arena, json_t *difference, const json_t *call);

/* suggest.c. The text of a loosener that would forgive the change from one line to the other, or NULL. */
const char *suggest_loosener(arena_t *arena, str_t want, str_t got, bool in_tool_output);
/* A pattern for --from-tape that takes in this call and others of its program. */
const char *suggest_from_tape(arena_t *arena, const json_t *call);

/* serve.c. Without `want`, it only brings the replay up to having served that step. */
bool serve_step(attempt_t *attempt, const step_t *step, const side_t *want, tape_answer_t *answer);
void fill_known(replay_t *replay, arena_t *arena, json_t *value);

/* splice.c. It decides every call of a fork that skips the past. In a replay of such a fork it only answers the warm-up
 * and rewrites `request`; the verdict is then still REPLAY_MISS. */
bool splice_call(attempt_t *attempt, tape_request_t *request, replay_outcome_t *outcome);
void splice_close(splice_t *splice);

/* outcomes.c. A refusal by a `request` policy that the recording had by now, or NULL. Each is given once. */
const json_t *outcomes_take_refusal(replay_t *replay, arena_t *arena);

/* live.c */
bool rewrite_live(attempt_t *attempt, tape_request_t *request, json_t **as_sent);
bool rewrite_as_recorded(attempt_t *attempt, const step_t *step, tape_request_t *request, json_t **as_sent);

/* trees.c. A difference in the tree is kept back, as the private part's `tree`. With `advance`, the tree is first
 * brought to the step's snapshot, if it can be. Gives the tree's digest as it then is. */
str_t trees_note_step(attempt_t *attempt, const step_t *step, str_t tree, bool advance);
void trees_note_end(attempt_t *attempt, str_t tree);
const json_t *trees_take_divergence(attempt_t *attempt); /* what was kept back, or NULL */
json_t *trees_check_reports(attempt_t *attempt, const json_t *reports);
