/* A rules tree and a site in a temporary folder, new for each test. */
#pragma once

#include "rules/rules.h"
#include "unit.h"

#define FIXTURE_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_setup, fixture_teardown)

typedef struct {
    arena_t arena;
    const char *root;
    rules_bundle_t *bundle; /* the last one loaded */
    err_t err;
} fixture_t;

extern fixture_t fixture;

int fixture_setup(void **state);
int fixture_teardown(void **state);

/* `name` starts with tree/ or site/, or names anything else within the folder. */
const char *fixture_path(const char *name);
void fixture_write(const char *name, const char *text);
bool fixture_load(void);

/* Loads a tree whose only rule is the policy `probe`, with this as the body of `function(facts)`. */
void fixture_load_probe(const char *body);

/* The canonical JSON of what a policy answers, "nil" for nothing, or absent after an error. */
str_t fixture_ask(const char *policy, const char *facts);
