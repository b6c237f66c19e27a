/* The decision point's client, with its own thread and connections. This is what its host must call; decisions are in
 * decide.h and what admins do is in admin.h. */
#pragma once

#include "config/secrets.h"
#include "config/settings.h"
#include "scrub/scrub.h"
#include "store/db.h"

typedef struct governance governance_t;

/* What a reload replaces. Governance takes its own references. */
typedef struct {
    rules_bundle_t *bundle;
    scrub_redactor_t *redactor;
    secrets_t *secrets;
} governance_inputs_t;

/* One of `session` and `run` (a run_id) may be NULL: with no run, all of the session is meant. */
typedef struct {
    const char *session, *run, *stopped_by, *reason;
} governance_stop_t;

typedef struct {
    const config_t *config; /* with governance_settings; it and `db` must outlive governance */
    db_t *db;
    governance_inputs_t inputs;
    const char *public_url; /* where Tower reaches this gateway; may be NULL until governance_set_public_url */
    const char *ca_file;    /* may be NULL */

    /* Ends the run's model calls in flight and durably refuses later ones. Called off the event loop, perhaps twice for
     * one stop. A run that it does not know is no error. If it fails, Tower sends the event again. May be NULL. */
    bool (*on_stop)(void *context, const governance_stop_t *stop, err_t *err);
    void *context;
} governance_options_t;

extern const config_setting_t governance_settings[];

/* Refuses the settings that governance_open would, without starting anything. */
bool governance_check(const config_t *config, const secrets_t *secrets, err_t *err);

/* Appends the names of the secrets that governance uses: to redact them, and to keep them from an agent. */
void governance_secret_names(const config_t *config, arena_t *arena, str_list_t *names);

/* Returns at once. Pending decisions are read again from Tower before any new one is asked. */
governance_t *governance_open(const governance_options_t *options, err_t *err);

/* Answers whoever still waits, failing closed, and joins the thread. NULL is ignored. */
void governance_close(governance_t *governance);

/* These are safe on any thread but the event loop. */
void governance_reload(governance_t *governance, const governance_inputs_t *inputs);
void governance_set_public_url(governance_t *governance, const char *url);

/* {url, identity, modes, break_glass, breaker, pending, queued, disagreements, …} */
json_t *governance_status(governance_t *governance, arena_t *arena, err_t *err);
