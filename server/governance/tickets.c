/* Answers on their way from Tower's thread to whoever asked. */
#include "base/clock.h"
#include "base/mem.h"
#include "governance/internal.h"

#include <stdlib.h>

#define TICKET_MS 120000

uint64_t ticket_new(governance_t *governance)
{
    ticket_t *ticket = NEW(ticket_t);
    ticket->made_at = clock_monotonic_ms();
    pthread_mutex_lock(&governance->lock);
    uint64_t id = ticket->id = ++governance->last_ticket;
    LIST_INSERT_HEAD(&governance->tickets, ticket, link);
    pthread_mutex_unlock(&governance->lock);
    return id;
}

static ticket_t *find(governance_t *governance, uint64_t id)
{
    ticket_t *ticket = LIST_FIRST(&governance->tickets);
    while (ticket && ticket->id != id)
        ticket = LIST_NEXT(ticket, link);
    return ticket;
}

static void discard(ticket_t *ticket)
{
    LIST_REMOVE(ticket, link);
    arena_free(&ticket->arena);
    free(ticket);
}

static governance_decision_t copied(arena_t *arena, governance_decision_t decision)
{
    const char **texts[] = {&decision.key,  &decision.reason,   &decision.status,
                            &decision.rule, &decision.approval, &decision.receipt};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = arena_cstr(arena, str_of(*texts[i]));
    decision.row = NULL;
    return decision;
}

void ticket_answer(governance_t *governance, uint64_t id, const char *key, const governance_decision_t *decision)
{
    pthread_mutex_lock(&governance->lock);
    ticket_t *ticket = id ? find(governance, id) : NULL;
    if (ticket) {
        ticket->done = true;
        ticket->in_store = !decision;
        if (decision)
            ticket->decision = copied(&ticket->arena, *decision);
    }
    pthread_mutex_unlock(&governance->lock);
    governance->options.on_change(governance->options.context, key);
}

bool ticket_take(governance_t *governance, arena_t *arena, governance_decision_t *decision, bool *in_store)
{
    pthread_mutex_lock(&governance->lock);
    ticket_t *ticket = find(governance, decision->ticket);
    bool done = !ticket || ticket->done;
    *in_store = ticket && ticket->in_store;
    if (!ticket)
        *decision = record_failed(decision->key, decision->kind, GOVERNANCE_TIMEOUT, NULL);
    else if (done && !ticket->in_store)
        *decision = copied(arena, ticket->decision);
    if (ticket && done)
        discard(ticket);
    pthread_mutex_unlock(&governance->lock);
    return done;
}

void tickets_sweep(governance_t *governance, bool all)
{
    int64_t oldest = clock_monotonic_ms() - TICKET_MS;
    pthread_mutex_lock(&governance->lock);
    for (ticket_t *ticket = LIST_FIRST(&governance->tickets), *next; ticket; ticket = next) {
        next = LIST_NEXT(ticket, link);
        if (all || ticket->made_at < oldest)
            discard(ticket);
    }
    pthread_mutex_unlock(&governance->lock);
}
