#include "normalize/shape.h"

#include "json/path.h"

static bool reshape(rules_bundle_t *bundle, const rules_shape_t *rule, str_t path, arena_t *arena, json_t *body,
                    size_t *changes, err_t *err)
{
    json_places_t places = {0};
    json_path_find(arena, body, path, &places);
    /* Backwards, so that a value is shaped before the one that holds it. */
    for (size_t i = places.count; i-- > 0;) {
        json_place_t place = places.items[i];
        const json_t *argument = place.value;
        json_t *result = NULL;
        if (!place.parent || (rule->having.ptr && !json_path_get(place.value, rule->having)))
            continue;
        if (!rules_call(bundle, &rule->head, rule->shape, &argument, 1, arena, &result, err))
            return false;
        if (!result)
            continue;
        /* A result may hold one value twice, and what follows changes values in place. */
        *place.value = *json_copy(arena, result);
        (*changes)++;
    }
    return true;
}

bool tape_shape(rules_bundle_t *bundle, const char *api, const char *harness, arena_t *arena, json_t *body,
                tape_shaped_by_t *shaped_by, err_t *err)
{
    const rules_t *rules = rules_of(bundle);
    for (size_t i = 0; i < rules->shapes.count; i++) {
        const rules_shape_t *rule = &rules->shapes.items[i];
        size_t changes = 0;
        if (!rules_applies(&rule->head, api, harness))
            continue;
        for (size_t j = 0; j < rule->at.count; j++) {
            if (rule->drop)
                changes += json_path_remove(body, rule->at.items[j]);
            else if (!reshape(bundle, rule, rule->at.items[j], arena, body, &changes, err))
                return false;
        }
        if (changes > 0 && shaped_by)
            LIST_PUSH(arena, shaped_by, &rule->head);
    }
    return true;
}
