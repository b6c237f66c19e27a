/* Finds many leads in one pass. Each is known by its rarest pair of bytes, so most of a text costs one look-up a byte.
 */
#pragma once

#include "scrub/lead.h"

typedef struct prefilter_entry prefilter_entry_t;
typedef LIST(const prefilter_entry_t *) prefilter_bucket_t;

typedef struct {
    uint8_t *pairs;
    unsigned mask, bucket_count;
    prefilter_bucket_t *buckets;
} prefilter_t;

/* A small one, for a few leads, lets pairs share a place in its table. */
void prefilter_init(prefilter_t *filter, arena_t *arena, bool small);

/* Copies the leads into the arena. False, with none added, if one of them would turn up nearly everywhere. */
bool prefilter_add(prefilter_t *filter, arena_t *arena, const leads_t *leads, size_t target);

typedef void prefilter_visit_t(void *context, size_t target, size_t start);

/* Visits every place where a lead starts, in nearly the order of the text. */
void prefilter_scan(const prefilter_t *filter, str_t text, prefilter_visit_t *visit, void *context);
