#include "normalize/clean.h"

#include "json/path.h"
#include "normalize/context.h"
#include "normalize/echo.h"
#include "normalize/fragments.h"
#include "normalize/framing.h"
#include "normalize/split.h"
#include "normalize/wire.h"

#define SHORT_TEXT_BYTES 32

enum {
    MARK_OPAQUE = 1,
    MARK_CLEAN = 2,
};

static void mark_opaque(json_places_t places)
{
    for (size_t i = 0; i < places.count; i++)
        places.items[i].value->marks |= MARK_OPAQUE;
}

void tape_mark_opaque(arena_t *arena, json_t *const *roots, size_t count, const str_list_t *paths)
{
    json_places_t places = {0};
    json_paths_find(arena, roots, count, paths, &places);
    mark_opaque(places);
}

static bool find_edits(tape_cleaner_t *cleaner, str_t text, scrub_mode_t mode, scrub_edits_t *edits, err_t *err)
{
    str_t *unchanged = NULL;
    if (text.len > 0 && text.len <= SHORT_TEXT_BYTES)
        unchanged = &cleaner->unchanged[(text.len * 5 + (uint8_t)text.ptr[0] * 3 + (uint8_t)text.ptr[text.len - 1]) %
                                        COUNT_OF(cleaner->unchanged)];
    if (unchanged && str_eq(*unchanged, text))
        return true;
    if (cleaner->scrub ? !scrub_find(cleaner->scrub, cleaner->redactor, cleaner->arena, text, mode, edits, err)
                       : !scrub_find_secrets(cleaner->redactor, cleaner->arena, text, mode, edits, err))
        return false;
    /* A value that has just been numbered may be one that a `known` rule passed over. */
    if (edits->count > 0)
        memset(cleaner->unchanged, 0, sizeof cleaner->unchanged);
    else if (unchanged && mode == SCRUB_TEXT)
        *unchanged = text;
    return true;
}

/* Fills are found again by where the text lies, since keys move when an object is sorted. */
static void keep_fills(tape_cleaner_t *cleaner, str_t text, tape_fills_t fills)
{
    tape_fills_t *kept = ARENA_NEW(cleaner->arena, tape_fills_t);
    *kept = fills;
    map_put(cleaner->fills, arena_str(cleaner->arena, (str_t){(const char *)&text.ptr, sizeof text.ptr}), kept);
}

const tape_fills_t *tape_fills_of(const map_t *fills, str_t text)
{
    return map_get(fills, (str_t){(const char *)&text.ptr, sizeof text.ptr});
}

static void note_edit(tape_cleaner_t *cleaner, const scrub_edit_t *edit, str_t value, size_t offset,
                      tape_fills_t *fills)
{
    if (!edit->placeholder) {
        cleaner->secrets++;
        return;
    }
    if (cleaner->fills)
        LIST_PUSH(cleaner->arena, fills, (tape_fill_t){offset, edit->replacement, value, edit->placeholder});
    if (cleaner->sightings && edit->placeholder->pattern && !edit->placeholder->numbered)
        LIST_PUSH(cleaner->arena, cleaner->sightings, (tape_sighting_t){edit->replacement, value});
}

str_t tape_edit_piece(tape_cleaner_t *cleaner, str_t whole, size_t start, size_t end, const scrub_edits_t *edits,
                      size_t *next)
{
    if (*next == edits->count || edits->items[*next].start >= end)
        return str_slice(whole, start, end);
    buf_t out = {0};
    tape_fills_t fills = {0};
    size_t at = start;
    for (; *next < edits->count && edits->items[*next].start < end; (*next)++) {
        const scrub_edit_t *edit = &edits->items[*next];
        if (edit->start >= start) {
            buf_add(&out, str_slice(whole, at, edit->start));
            note_edit(cleaner, edit, str_slice(whole, edit->start, edit->end), out.len, &fills);
            buf_add(&out, edit->replacement);
        }
        at = edit->end;
        if (at > end)
            break;
    }
    if (at < end)
        buf_add(&out, str_slice(whole, at, end));
    str_t edited = buf_finish(&out, cleaner->arena);
    if (fills.count > 0)
        keep_fills(cleaner, edited, fills);
    return edited;
}

static bool clean_text(tape_cleaner_t *cleaner, str_t *text, scrub_mode_t mode, err_t *err)
{
    const str_t *pinned = cleaner->pins && cleaner->pins->count > 0 ? map_get(cleaner->pins, *text) : NULL;
    scrub_edits_t edits = {0};
    size_t next = 0;
    if (pinned) {
        *text = *pinned;
        return true;
    }
    if (!find_edits(cleaner, *text, mode, &edits, err))
        return false;
    if (edits.count > 0)
        *text = tape_edit_piece(cleaner, *text, 0, text->len, &edits, &next);
    return true;
}

static bool clean_value(tape_cleaner_t *cleaner, json_t *value, scrub_mode_t mode, err_t *err)
{
    bool keys_changed = false;
    if (value->marks & MARK_OPAQUE)
        mode = SCRUB_OPAQUE;
    if (value->type == JSON_STRING)
        return (value->marks & MARK_CLEAN) || clean_text(cleaner, &value->text, mode, err);
    if (value->type == JSON_NUMBER && value->text.len >= SCRUB_MIN_SECRET) {
        /* A stored secret may be all digits. */
        str_t digits = value->text;
        if (!clean_text(cleaner, &value->text, SCRUB_OPAQUE, err))
            return false;
        value->type = str_eq(digits, value->text) ? JSON_NUMBER : JSON_STRING;
    }
    if (mode == SCRUB_TEXT && json_count(value) > 0 && !tape_clean_labelled(cleaner, value, err))
        return false;
    for (size_t i = 0; value->type == JSON_ARRAY && i < value->count; i++) {
        if (!clean_value(cleaner, value->items[i], mode, err))
            return false;
    }
    for (size_t i = 0; value->type == JSON_OBJECT && i < value->count; i++) {
        json_member_t *member = &value->members[i];
        const char *before = member->key.ptr;
        if ((member->value->marks & MARK_OPAQUE) && !tape_clean_document(cleaner, value, member->value, err))
            return false;
        if (!clean_text(cleaner, &member->key, mode, err) || !clean_value(cleaner, member->value, mode, err))
            return false;
        keys_changed |= member->key.ptr != before;
    }
    if (keys_changed)
        json_sort_members(value);
    return true;
}

bool tape_clean(tape_cleaner_t *cleaner, json_t *value, err_t *err)
{
    size_t before = cleaner->secrets;
    bool ok = clean_value(cleaner, value, SCRUB_TEXT, err);
    if (cleaner->secrets > before)
        tape_drop_logprobs(value);
    return ok;
}

static bool clean_pieces(tape_cleaner_t *cleaner, const tape_pieces_t *pieces, err_t *err)
{
    str_t whole = tape_pieces_join(cleaner->arena, pieces);
    scrub_edits_t edits = {0};
    size_t start = 0, next = 0;
    if (!find_edits(cleaner, whole, SCRUB_TEXT, &edits, err))
        return false;
    for (size_t i = 0; i < pieces->count; i++) {
        json_t *piece = pieces->items[i];
        size_t end = start + piece->text.len;
        piece->text = tape_edit_piece(cleaner, whole, start, end, &edits, &next);
        piece->marks |= MARK_CLEAN;
        start = end;
    }
    return true;
}

static void empty_lists(json_places_t places)
{
    for (size_t i = 0; i < places.count; i++) {
        if (places.items[i].value->type == JSON_ARRAY)
            places.items[i].value->count = 0;
    }
}

/* Whether an echo needs only what the one before it got: each of its leaves is the same as there, or is a piece and so
 * clean already, or needs nothing; and no leaf that differs has a say in how another is cleaned. */
static bool needs_no_more(tape_cleaner_t *cleaner, const json_t *event, bool *no_more, err_t *err)
{
    const tape_leaves_t *leaves = tape_echo_leaves(event);
    *no_more = !(tape_echo_marks(event) & MARK_OPAQUE);
    for (const tape_leaf_t *leaf = leaves->items; *no_more && leaf < leaves->items + leaves->count; leaf++) {
        const json_t *value = &event[leaf->node];
        bool is_piece = value->marks & MARK_CLEAN, would_edit = false;
        scrub_edits_t labelled = {0};
        if (!(leaf->is_hole || is_piece) || (value->type == JSON_NUMBER && value->text.len < SCRUB_MIN_SECRET))
            continue;
        if (!is_piece &&
            (!scrub_would_edit(cleaner->scrub, cleaner->redactor, cleaner->arena, value->text, &would_edit, err) ||
             (leaf->key.len > 0 && value->text.len >= SCRUB_MIN_SECRET &&
              !scrub_find_labelled(cleaner->redactor, cleaner->arena, leaf->key, SCRUB_KEY, value->text, &labelled,
                                   err))))
            return false;
        *no_more = tape_stands_alone(leaf->key) && !would_edit && labelled.count == 0;
    }
    return true;
}

static void clean_as_before(const json_t *before, json_t *event)
{
    const tape_leaves_t *leaves = tape_echo_leaves(event);
    for (const tape_leaf_t *leaf = leaves->items; leaf < leaves->items + leaves->count; leaf++) {
        if (!leaf->is_hole && !(event[leaf->node].marks & MARK_CLEAN))
            event[leaf->node].text = before[leaf->node].text;
    }
}

/* The same text is cleaned the same way as long as no new value gets a number. An event that had a secret is never a
 * model for the next. */
static bool clean_events(tape_cleaner_t *cleaner, const json_t *events, bool trusts_echoes, err_t *err)
{
    const json_t *model = NULL;
    for (size_t i = 0; i < json_count(events); i++) {
        json_t *event = json_at(events, i);
        bool is_like_model = tape_echoes_still(model, event);
        if (is_like_model && !needs_no_more(cleaner, event, &is_like_model, err))
            return false;
        if (is_like_model) {
            clean_as_before(model, event);
            continue;
        }
        json_t *data = json_get(event, "data");
        size_t secrets = cleaner->secrets, numbers = trusts_echoes ? scrub_binding_count(cleaner->scrub) : 0;
        if (data && !tape_clean(cleaner, data, err))
            return false;
        bool is_settled =
            trusts_echoes && cleaner->secrets == secrets && scrub_binding_count(cleaner->scrub) == numbers;
        model = is_settled ? event : NULL;
    }
    return true;
}

/* An echo has the name of the event before it, and nothing else beside its data. */
static bool clean_event_texts(tape_cleaner_t *cleaner, const json_t *events, size_t members, err_t *err)
{
    const json_t *unedited = NULL;
    for (size_t i = 0; i < json_count(events); i++) {
        const json_t *event = json_at(events, i);
        if (tape_echoes(unedited, event))
            continue;
        unedited = event;
        for (size_t j = 0; j < members; j++) {
            json_t *text = json_get(event, tape_event_texts[j]);
            const char *before = json_as_str(text).ptr;
            if (text && !tape_clean(cleaner, text, err))
                return false;
            unedited = json_as_str(text).ptr == before ? unedited : NULL;
        }
    }
    return true;
}

bool tape_clean_answer(tape_cleaner_t *cleaner, const rules_api_t *api, json_t *resp, err_t *err)
{
    tape_texts_t texts = tape_find_fragments(cleaner->arena, api, resp);
    size_t before = cleaner->secrets;
    if (api)
        empty_lists(tape_find_in_answer(cleaner->arena, resp, &api->emptied_answer));
    if (!tape_clean_split(cleaner, resp, &texts, err))
        return false;
    /* A secret that was split may have been cut out of one echo and not of the next. */
    bool trusts_echoes = cleaner->scrub && cleaner->secrets == before;
    if (api)
        mark_opaque(tape_find_in_answer(cleaner->arena, resp, &api->opaque_answer));
    for (size_t i = 0; i < texts.count; i++) {
        if (!clean_pieces(cleaner, texts.items[i], err))
            return false;
    }

    /* The names of the format's own fields are not the provider's text, and no rule may change them. */
    const json_t *events = json_get(resp, "sse");
    json_t *type = json_get(json_get(resp, "headers"), "content-type");
    size_t members = json_get(resp, "framing") ? COUNT_OF(tape_event_texts) : 1;
    json_t *body = json_get(resp, "body");
    if (!clean_event_texts(cleaner, events, members, err) || !clean_events(cleaner, events, trusts_echoes, err) ||
        (body && !tape_clean(cleaner, body, err)))
        return false;
    if (cleaner->secrets > before)
        tape_drop_logprobs(resp);
    return !type || tape_clean(cleaner, type, err);
}
