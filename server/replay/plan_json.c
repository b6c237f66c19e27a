/* A plan's JSON. One table names each field, for reading and for writing. */
#include "replay/plan.h"

#include <stddef.h>

typedef enum {
    FIELD_TEXT,        /* const char * */
    FIELD_COUNT,       /* size_t */
    FIELD_STEP,        /* size_t; 0 is null */
    FIELD_TIME,        /* double; 0 is null */
    FIELD_FLAG,        /* bool */
    FIELD_WORD_FLAG,   /* bool, spelt as one of two `words` */
    FIELD_WORD,        /* an enum, spelt as one of `words` */
    FIELD_OBJECT,      /* json_t * */
    FIELD_ARRAY,       /* json_t * */
    FIELD_TEXTS,       /* str_list_t */
    FIELD_SEQS,        /* replay_seqs_t */
    FIELD_DIFFERENCES, /* replay_differences_t */
} field_type_t;

typedef enum {
    ALWAYS,
    IF_SET,
    REQUIRED,
} presence_t;

typedef struct {
    const char *name;
    size_t offset;
    field_type_t type;
    presence_t presence;
    const char *words; /* as in "a|b"; an empty one is null */
} field_t;

_Static_assert(sizeof(replay_mode_t) == sizeof(int) && sizeof(replay_status_t) == sizeof(int), "FIELD_WORD is an int");

/* A member whose C type is not that of its field's type does not compile. */
#define C_TEXT const char *
#define C_COUNT size_t
#define C_STEP size_t
#define C_TIME double
#define C_FLAG bool
#define C_WORD_FLAG bool
#define C_WORD unsigned
#define C_OBJECT json_t *
#define C_ARRAY json_t *
#define C_TEXTS str_list_t
#define C_SEQS replay_seqs_t
#define C_DIFFERENCES replay_differences_t
#define NAMED(owner, name, member, kind, ...)                                                                          \
    {                                                                                                                  \
        name,                                                                                                          \
            _Generic(((owner *)0)->member, C_##kind                                                                    \
                     : offsetof(owner, member)),                                                                       \
            FIELD_##kind, .presence = __VA_ARGS__                                                                      \
    }
#define SHOWN(member, ...) NAMED(replay_plan_t, #member, member, __VA_ARGS__)
#define PRIVATE(member, ...) NAMED(replay_private_t, #member, member, __VA_ARGS__)
#define LINK(member, ...) NAMED(replay_link_t, #member, member, __VA_ARGS__)

static const field_t shown_fields[] = {
    SHOWN(id, TEXT, REQUIRED),
    SHOWN(run, TEXT, ALWAYS),
    SHOWN(live_run, TEXT, ALWAYS),
    SHOWN(grant, TEXT, ALWAYS),
    SHOWN(harness, TEXT, ALWAYS),
    SHOWN(model, TEXT, ALWAYS),
    SHOWN(mode, WORD, REQUIRED, REPLAY_MODES),
    SHOWN(steps, COUNT, ALWAYS),
    SHOWN(at_seq, COUNT, ALWAYS),
    SHOWN(live_at, STEP, IF_SET),
    NAMED(replay_plan_t, "tolerate", tolerates_tools, WORD_FLAG, ALWAYS, "|tool"),
    NAMED(replay_plan_t, "on_divergence", live_on_divergence, WORD_FLAG, ALWAYS, "stop|live"),
    SHOWN(strict, FLAG, ALWAYS),
    SHOWN(from_tape, TEXTS, ALWAYS),
    NAMED(replay_plan_t, "rules", has_todays_rules, WORD_FLAG, ALWAYS, "recorded|today"),
    SHOWN(untrusted, FLAG, ALWAYS),
    SHOWN(untrusted_reasons, ARRAY, ALWAYS),
    SHOWN(created_at, TIME, ALWAYS),
    SHOWN(ended_at, TIME, ALWAYS),
    SHOWN(status, WORD, REQUIRED, "waiting|replaying|complete|diverged|live"),
    SHOWN(served, SEQS, REQUIRED),
    SHOWN(spliced, SEQS, ALWAYS),
    SHOWN(verified_through, COUNT, ALWAYS),
    SHOWN(live_since, STEP, ALWAYS),
    SHOWN(divergence, OBJECT, ALWAYS),
    SHOWN(mismatches, DIFFERENCES, REQUIRED),
    SHOWN(forgiven, DIFFERENCES, ALWAYS),
    SHOWN(forgiven_count, COUNT, ALWAYS),
    SHOWN(doubtful_count, COUNT, ALWAYS),
    SHOWN(from_tape_count, COUNT, ALWAYS),
    SHOWN(tree_compared, FLAG, ALWAYS),
    SHOWN(tree_left_behind, TEXT, IF_SET),
    SHOWN(notes, TEXTS, ALWAYS),
    {0},
};

static const field_t private_fields[] = {
    PRIVATE(revision, COUNT, IF_SET),
    PRIVATE(in_data, FLAG, ALWAYS),
    PRIVATE(folder, TEXT, IF_SET),
    PRIVATE(head, TEXT, ALWAYS),
    PRIVATE(rules, TEXT, IF_SET),
    PRIVATE(seed, TEXT, ALWAYS),
    PRIVATE(cwd, TEXT, ALWAYS),
    PRIVATE(home, TEXT, ALWAYS),
    PRIVATE(other_checkout, FLAG, IF_SET),
    PRIVATE(passed_over, COUNT, IF_SET),
    PRIVATE(repeated, OBJECT, IF_SET),
    NAMED(replay_private_t, "tree", tree_difference, OBJECT, IF_SET),
    PRIVATE(advanced, FLAG, IF_SET),
    PRIVATE(compared_outputs, FLAG, IF_SET),
    PRIVATE(anchor, COUNT, IF_SET),
    PRIVATE(say, TEXT, ALWAYS),
    PRIVATE(said_after, COUNT, IF_SET),
    PRIVATE(said_in, TEXT, IF_SET),
    PRIVATE(warm_up, ARRAY, IF_SET),
    {0},
};

static const field_t link_fields[] = {
    LINK(first, COUNT, REQUIRED),
    LINK(opening, COUNT, REQUIRED),
    LINK(digest, TEXT, REQUIRED),
    LINK(stage, COUNT, REQUIRED),
    LINK(own, COUNT, REQUIRED),
    LINK(tools, TEXT, REQUIRED),
    {0},
};

/* ---- Reading ---- */

static int place_of_word(const char *words, str_t wanted)
{
    str_t rest = str_of(words), word;
    for (int place = 0; str_split(&rest, '|', &word); place++) {
        if (word.len > 0 && str_eq(word, wanted))
            return place;
    }
    return -1;
}

bool replay_mode_named(str_t name, replay_mode_t *mode)
{
    int place = place_of_word(REPLAY_MODES, name);
    *mode = place < 0 ? REPLAY_STRICT : (replay_mode_t)place;
    return place >= 0;
}

static bool read_count(const json_t *value, size_t *count)
{
    int64_t number = json_as_int(value, -1);
    *count = number < 0 ? 0 : (size_t)number;
    return number >= 0;
}

static bool read_item(arena_t *arena, field_type_t type, json_t *item, void *list)
{
    size_t seq;
    if (type == FIELD_TEXTS && item->type == JSON_STRING)
        LIST_PUSH(arena, (str_list_t *)list, item->text);
    else if (type == FIELD_SEQS && read_count(item, &seq))
        LIST_PUSH(arena, (replay_seqs_t *)list, seq);
    else if (type == FIELD_DIFFERENCES && item->type == JSON_OBJECT)
        LIST_PUSH(arena, (replay_differences_t *)list, item);
    else
        return false;
    return true;
}

static bool read_value(arena_t *arena, const field_t *field, json_t *value, void *member)
{
    int place = field->words ? place_of_word(field->words, json_as_str(value)) : -1;
    bool ok = value->type == JSON_ARRAY;
    switch (field->type) {
    case FIELD_TEXT:
        return (*(const char **)member = json_as_cstr(arena, value)) != NULL;
    case FIELD_COUNT:
    case FIELD_STEP:
        return read_count(value, member);
    case FIELD_TIME:
        *(double *)member = json_as_double(value, 0);
        return value->type == JSON_NUMBER;
    case FIELD_FLAG:
        *(bool *)member = value->type == JSON_TRUE;
        return value->type == JSON_TRUE || value->type == JSON_FALSE;
    case FIELD_WORD_FLAG:
        *(bool *)member = place == 1;
        return place >= 0;
    case FIELD_WORD:
        *(unsigned *)member = place < 0 ? 0 : (unsigned)place;
        return place >= 0;
    case FIELD_OBJECT:
    case FIELD_ARRAY:
        *(json_t **)member = value;
        return value->type == (field->type == FIELD_OBJECT ? JSON_OBJECT : JSON_ARRAY);
    default:
        for (size_t i = 0; ok && i < value->count; i++)
            ok = read_item(arena, field->type, value->items[i], member);
        return ok;
    }
}

static bool refuse(const char *name, err_t *err)
{
    return err_set(err, ERR_BROKEN, "its `%s` is missing or not what it should be", name);
}

static bool read_fields(arena_t *arena, const field_t *field, const json_t *object, void *owner, err_t *err)
{
    for (; field->name; field++) {
        json_t *value = json_get(object, field->name);
        bool is_set = value && value->type != JSON_NULL;
        if (is_set ? !read_value(arena, field, value, (char *)owner + field->offset) : field->presence == REQUIRED)
            return refuse(field->name, err);
    }
    return true;
}

/* The members of `private` that no table can describe, but for the links. */
static bool read_passed_and_trees(arena_t *arena, const json_t *object, replay_private_t *private, err_t *err)
{
    const json_t *passed = json_get(object, "passed"), *trees = json_get(object, "trees_equal");
    replay_trees_t *known = &private->trees;
    if (trees)
        *known = trees->type == JSON_TRUE ? REPLAY_TREES_EQUAL : REPLAY_TREES_DIFFER;
    for (size_t i = 0; i < json_count(passed); i++) {
        int64_t seq;
        if (passed->type != JSON_OBJECT || !str_to_int(passed->members[i].key, &seq) || seq < 1)
            return refuse("passed", err);
        LIST_PUSH(arena, &private->passed,
                  (replay_passed_t){(size_t)seq, json_is(passed->members[i].value, JSON_TRUE)});
    }
    return true;
}

static bool read_private(arena_t *arena, const json_t *object, replay_private_t *private, err_t *err)
{
    const json_t *links = json_get(object, "links");
    if (!json_is(object, JSON_OBJECT))
        return refuse("private", err);
    for (size_t i = 0; i < json_count(links); i++) {
        replay_link_t link = {0};
        if (!read_fields(arena, link_fields, json_at(links, i), &link, err))
            return false;
        LIST_PUSH(arena, &private->links, link);
    }
    return read_passed_and_trees(arena, object, private, err) &&
           read_fields(arena, private_fields, object, private, err);
}

replay_plan_t *replay_plan_parse(arena_t *arena, const json_t *stored, err_t *err)
{
    replay_plan_t *plan = ARENA_NEW(arena, replay_plan_t);
    plan->stored = stored;
    plan->placeholders_unknown = json_is(json_get(stored, "placeholders_compared"), JSON_FALSE);
    bool ok = (str_is(json_as_str(json_get(stored, "schema")), REPLAY_SCHEMA) || refuse("schema", err)) &&
              read_fields(arena, shown_fields, stored, plan, err) &&
              read_private(arena, json_get(stored, "private"), &plan->private, err);
    return ok ? plan : NULL;
}

/* ---- Writing ---- */

static json_t *word_at(arena_t *arena, const char *words, unsigned place)
{
    str_t rest = str_of(words), word = STR_NONE;
    for (unsigned i = 0; i <= place; i++)
        str_split(&rest, '|', &word);
    return word.len > 0 ? json_string_ref(arena, word) : json_null(arena);
}

static json_t *list_json(arena_t *arena, field_type_t type, const void *member, size_t from)
{
    const str_list_t *texts = member;
    const replay_seqs_t *seqs = member;
    const replay_differences_t *differences = member;
    json_t *list = json_array(arena);
    for (size_t i = from; type == FIELD_TEXTS && i < texts->count; i++)
        json_push(arena, list, json_string_ref(arena, texts->items[i]));
    for (size_t i = from; type == FIELD_SEQS && i < seqs->count; i++)
        json_push(arena, list, json_int(arena, (int64_t)seqs->items[i]));
    for (size_t i = from; type == FIELD_DIFFERENCES && i < differences->count; i++)
        json_push(arena, list, differences->items[i]);
    return list;
}

/* `is_set` gets whether the member is other than a zeroed one. */
static json_t *value_json(arena_t *arena, const field_t *field, const void *member, bool *is_set)
{
    json_t *list;
    switch (field->type) {
    case FIELD_TEXT:
        *is_set = *(const char *const *)member != NULL;
        return json_cstr(arena, *(const char *const *)member);
    case FIELD_COUNT:
    case FIELD_STEP:
        *is_set = *(const size_t *)member > 0;
        return *is_set || field->type == FIELD_COUNT ? json_int(arena, (int64_t) * (const size_t *)member)
                                                     : json_null(arena);
    case FIELD_TIME:
        *is_set = *(const double *)member > 0;
        return *is_set ? json_double(arena, *(const double *)member) : json_null(arena);
    case FIELD_FLAG:
    case FIELD_WORD_FLAG:
        *is_set = *(const bool *)member;
        return field->words ? word_at(arena, field->words, *is_set) : json_bool(arena, *is_set);
    case FIELD_WORD:
        *is_set = true;
        return word_at(arena, field->words, *(const unsigned *)member);
    case FIELD_OBJECT:
    case FIELD_ARRAY:
        *is_set = *(json_t *const *)member != NULL;
        return *is_set ? *(json_t *const *)member : json_null(arena);
    default:
        list = list_json(arena, field->type, member, 0);
        *is_set = list->count > 0;
        return list;
    }
}

static json_t *fields_json(arena_t *arena, const field_t *field, const void *owner, const json_t *stored)
{
    json_t *object = stored ? json_copy_shallow(arena, stored) : json_object(arena);
    for (; field->name; field++) {
        bool is_set;
        json_t *value = value_json(arena, field, (const char *)owner + field->offset, &is_set);
        bool stays = field->presence != IF_SET && (!stored || json_get(stored, field->name));
        json_set(arena, object, field->name, is_set || stays ? value : NULL);
    }
    return object;
}

static void set_passed(arena_t *arena, json_t *object, const replay_private_t *private, size_t from)
{
    json_t *passed = json_object(arena);
    for (size_t i = from; i < private->passed.count; i++)
        json_set(arena, passed, arena_printf(arena, "%zu", private->passed.items[i].seq),
                 json_bool(arena, private->passed.items[i].may_repeat));
    json_set(arena, object, "passed", passed->count > 0 ? passed : NULL);
}

static json_t *private_json(arena_t *arena, const replay_private_t *private, const json_t *stored)
{
    json_t *object = fields_json(arena, private_fields, private, stored), *links = json_array(arena);
    set_passed(arena, object, private, 0);
    for (size_t i = 0; i < private->links.count; i++)
        json_push(arena, links, fields_json(arena, link_fields, &private->links.items[i], NULL));
    json_set(arena, object, "links", links->count > 0 ? links : NULL);
    json_set(arena, object, "trees_equal",
             private->trees == REPLAY_TREES_UNKNOWN ? NULL : json_bool(arena, private->trees == REPLAY_TREES_EQUAL));
    return object;
}

json_t *replay_plan_shown(arena_t *arena, const replay_plan_t *plan)
{
    json_t *shown = fields_json(arena, shown_fields, plan, plan->stored);
    json_set(arena, shown, "schema", json_cstr(arena, REPLAY_SCHEMA));
    json_set(arena, shown, "private", NULL);
    json_set(arena, shown, "placeholders_compared", plan->placeholders_unknown ? json_bool(arena, false) : NULL);
    if (plan->mode == REPLAY_STRICT)
        json_set(arena, shown, "at_seq", json_null(arena));
    if (plan->mode != REPLAY_FORK) {
        json_set(arena, shown, "spliced", NULL);
        json_set(arena, shown, "notes", NULL);
    }
    return shown;
}

json_t *replay_plan_stored(arena_t *arena, const replay_plan_t *plan)
{
    json_t *stored = replay_plan_shown(arena, plan);
    json_set(arena, stored, "private", private_json(arena, &plan->private, json_get(plan->stored, "private")));
    return stored;
}

replay_plan_t *replay_plan_copy(arena_t *arena, const replay_plan_t *plan)
{
    arena_t scratch = {0};
    const json_t *stored = json_copy(arena, replay_plan_stored(&scratch, plan));
    arena_free(&scratch);
    return replay_plan_parse(arena, stored, &(err_t){0});
}

/* ---- Changes ---- */

/* It is 0 for a list. */
static size_t size_of(field_type_t type)
{
    static const size_t sizes[FIELD_DIFFERENCES + 1] = {
        [FIELD_TEXT] = sizeof(C_TEXT), [FIELD_COUNT] = sizeof(C_COUNT), [FIELD_STEP] = sizeof(C_STEP),
        [FIELD_TIME] = sizeof(C_TIME), [FIELD_FLAG] = sizeof(C_FLAG),   [FIELD_WORD_FLAG] = sizeof(C_WORD_FLAG),
        [FIELD_WORD] = sizeof(C_WORD), [FIELD_OBJECT] = sizeof(void *), [FIELD_ARRAY] = sizeof(void *)};
    return sizes[type];
}

static size_t count_of(field_type_t type, const void *list)
{
    return type == FIELD_TEXTS  ? ((const str_list_t *)list)->count
           : type == FIELD_SEQS ? ((const replay_seqs_t *)list)->count
                                : ((const replay_differences_t *)list)->count;
}

/* A text or an object is replaced and never edited, so its address shows whether it changed. */
static json_t *changed_fields(arena_t *arena, const field_t *field, const void *owner, const void *saved)
{
    json_t *object = json_object(arena);
    for (; field->name; field++) {
        const char *now = (const char *)owner + field->offset, *was = (const char *)saved + field->offset;
        size_t size = size_of(field->type);
        if (size > 0 && memcmp(now, was, size) != 0)
            json_set(arena, object, field->name, value_json(arena, field, now, &(bool){false}));
        else if (size == 0 && count_of(field->type, now) > count_of(field->type, was))
            json_set(arena, object, field->name, list_json(arena, field->type, now, count_of(field->type, was)));
    }
    return object;
}

static json_t *changed_private(arena_t *arena, const replay_private_t *now, const replay_saved_t *saved)
{
    const replay_private_t *was = &saved->plan.private;
    json_t *change = changed_fields(arena, private_fields, now, was), *links = json_array(arena);
    json_set(arena, change, "repeated", saved->repeated);
    if (now->trees != was->trees)
        json_set(arena, change, "trees_equal", json_bool(arena, now->trees == REPLAY_TREES_EQUAL));
    for (size_t i = 0; i < now->links.count; i++) {
        if (i < was->links.count && memcmp(&now->links.items[i], &saved->links[i], sizeof *saved->links) == 0)
            continue;
        json_t *link = json_push(arena, links, fields_json(arena, link_fields, &now->links.items[i], NULL));
        json_set(arena, link, "place", json_int(arena, (int64_t)i));
    }
    json_set(arena, change, "links", links->count > 0 ? links : NULL);
    set_passed(arena, change, now, was->passed.count);
    if (saved->dropped_passed.count > 0)
        json_set(arena, change, "dropped_passed", list_json(arena, FIELD_SEQS, &saved->dropped_passed, 0));
    return change;
}

json_t *replay_plan_change(arena_t *arena, const replay_plan_t *plan, const replay_saved_t *saved)
{
    json_t *change = changed_fields(arena, shown_fields, plan, &saved->plan);
    json_set(arena, change, "private", changed_private(arena, &plan->private, saved));
    if (plan->placeholders_unknown != saved->plan.placeholders_unknown)
        json_set(arena, change, "placeholders_compared", json_bool(arena, false));
    if (saved->dropped_forgiven.count > 0)
        json_set(arena, change, "dropped_forgiven", list_json(arena, FIELD_SEQS, &saved->dropped_forgiven, 0));
    return change;
}

static bool apply_fields(arena_t *arena, const field_t *field, const json_t *change, void *owner, err_t *err)
{
    for (; field->name; field++) {
        json_t *value = json_get(change, field->name);
        char *member = (char *)owner + field->offset;
        if (json_is(value, JSON_NULL) && field->presence != REQUIRED)
            memset(member, 0, size_of(field->type));
        else if (value && !read_value(arena, field, value, member))
            return refuse(field->name, err);
    }
    return true;
}

static bool apply_private(arena_t *arena, replay_private_t *private, const json_t *change, err_t *err)
{
    const json_t *dropped = json_get(change, "dropped_passed"), *links = json_get(change, "links");
    json_t *repeated = private->repeated;
    size_t place;
    private->passed_edits += json_count(dropped) + json_count(json_get(change, "passed"));
    for (size_t i = 0; i < json_count(dropped); i++) {
        if (!read_count(json_at(dropped, i), &place))
            return refuse("dropped_passed", err);
        replay_plan_unpass(private, place);
    }
    for (size_t i = 0; i < json_count(links); i++) {
        if (!read_count(json_get(json_at(links, i), "place"), &place) || place > private->links.count)
            return refuse("links", err);
        if (place == private->links.count)
            LIST_PUSH(arena, &private->links, (replay_link_t){0});
        if (!read_fields(arena, link_fields, json_at(links, i), &private->links.items[place], err))
            return false;
    }
    if (!read_passed_and_trees(arena, change, private, err) ||
        !apply_fields(arena, private_fields, change, private, err))
        return false;
    const json_t *added = repeated && private->repeated != repeated ? private->repeated : NULL;
    for (size_t i = 0; i < json_count(added); i++)
        json_set_str(arena, repeated, added->members[i].key, added->members[i].value);
    private->repeated = repeated ? repeated : private->repeated;
    return true;
}

bool replay_plan_apply(arena_t *arena, replay_plan_t *plan, const json_t *change, err_t *err)
{
    const json_t *dropped = json_get(change, "dropped_forgiven");
    for (size_t i = 0, place; i < json_count(dropped); i++) {
        if (!read_count(json_at(dropped, i), &place) || place >= plan->forgiven.count)
            return refuse("dropped_forgiven", err);
        REPLAY_TAKE_OUT(&plan->forgiven, place);
    }
    plan->placeholders_unknown |= json_is(json_get(change, "placeholders_compared"), JSON_FALSE);
    return apply_fields(arena, shown_fields, change, plan, err) &&
           apply_private(arena, &plan->private, json_get(change, "private"), err);
}
