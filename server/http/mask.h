/* Keeps a provider's key out of what its answers say to the client. A mask is as long as what it hides. */
#pragma once

#include "base/str.h"

typedef struct {
    str_t key;
    size_t shortest; /* the shortest piece of the key that is hidden; 0 for none */
} http_mask_t;

/* The mask for an answer of this status. */
http_mask_t http_mask_for(str_t key, int status);

/* Overwrites each piece of the key with stars. */
void http_mask_apply(const http_mask_t *mask, char *text, size_t len);

/* How many bytes at the end of `text` may be the start of the key, and must wait for what follows. */
size_t http_mask_undecided(const http_mask_t *mask, str_t text);
