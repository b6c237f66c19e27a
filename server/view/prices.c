#include "view/prices.h"

#include "normalize/model_names.h"
#include "view/price_table.h"

#include <fnmatch.h>
#include <math.h>

#include <sys/param.h>

#define PER_TOKENS 1e6
#define HOUR_FACTOR 2 /* Anthropic, the one maker that has one-hour cache writes, charges twice the input for them */

typedef struct {
    const json_t *price; /* NULL for none */
    double factor;
} found_t;

static int64_t layer_of(const json_t *price)
{
    return price ? json_as_int(json_get(price, "layer"), 0) : -1;
}

static void prefer(found_t *best, const json_t *price, double factor)
{
    if (layer_of(price) > layer_of(best->price))
        *best = (found_t){price, factor};
}

/* The operator's own come before the shipped ones. Within a file a whole name is first, then the longest pattern, and
 * last the name that another spelling stands for. */
static found_t find_model(arena_t *arena, const json_t *prices, str_t model)
{
    found_t best = {0};
    if (model.len == 0)
        return best;
    model_name_t name = model_name_read(arena, model);
    const char *undated = model_name_undated(arena, name.whole);
    const json_t *patterns = json_get(prices, "patterns");
    const json_member_t *longest = NULL;
    prefer(&best, json_get(json_get(prices, "names"), name.whole), 1);
    prefer(&best, json_get(json_get(prices, "names"), undated), 1);
    for (size_t i = 0; i < json_count(patterns); i++) {
        const json_member_t *each = &patterns->members[i];
        int64_t above = longest ? layer_of(each->value) - layer_of(longest->value) : 1;
        if ((above > 0 || (above == 0 && each->key.len > longest->key.len)) &&
            (fnmatch(each->key.ptr, name.whole, 0) == 0 || fnmatch(each->key.ptr, undated, 0) == 0))
            longest = each;
    }
    prefer(&best, longest ? longest->value : NULL, 1);
    const json_t *factor = json_get(json_get(prices, "prefixes"), name.prefix);
    if (factor || !*name.prefix)
        prefer(&best, json_get(json_get(prices, "plain"), name.plain), json_as_double(factor, 1));
    return best;
}

/* The model that answered is the one billed. But an operator may have priced the name that was asked for, such as an
 * Azure deployment's. A name that the shipped table knows is no such alias: that model declined. */
static found_t find_billed(arena_t *arena, const json_t *prices, const bill_line_t *line)
{
    found_t answered = find_model(arena, prices, line->model);
    found_t asked = str_eq(line->asked, line->model) ? answered : find_model(arena, prices, line->asked);
    bool is_alias = layer_of(asked.price) == PRICES_OWN && layer_of(answered.price) < PRICES_OWN &&
                    !json_get(json_get(prices, "shipped"), model_name_read(arena, line->asked).plain);
    return is_alias ? asked : answered;
}

static const json_t *at_length(const json_t *price, int64_t over)
{
    while (json_get(price, "long") && json_as_int(json_get(json_get(price, "long"), "over"), 0) <= over)
        price = json_get(price, "long");
    return price;
}

static found_t find_line(arena_t *arena, const json_t *prices, const bill_line_t *line, double at)
{
    found_t found = find_billed(arena, prices, line);
    while (json_get(found.price, "later") && json_as_double(json_get(json_get(found.price, "later"), "from"), 0) <= at)
        found.price = json_get(found.price, "later");
    const json_t *usual = at_length(found.price, line->over);
    if (line->tier.len == 0)
        return (found_t){usual, found.factor};
    const json_t *tier = json_get(json_get(found.price, "tiers"), model_name_read(arena, line->tier).whole);
    if (json_is(tier, JSON_NUMBER))
        return (found_t){usual, found.factor * json_as_double(tier, 1)};
    /* A tier that says nothing of long prompts has no price for one that costs more in the usual tier. */
    bool is_unsaid = usual != found.price && at_length(tier, line->over) == tier;
    return (found_t){is_unsaid ? NULL : at_length(tier, line->over), found.factor};
}

static double amount_of(const json_t *price, tape_tokens_t tokens)
{
    double input = json_as_double(json_get(price, "input"), 0);
    int64_t for_an_hour = MIN(tokens.cache_write_1h, tokens.cache_write);
    return (input * fmax(0, (double)(tokens.input - tokens.cache_read - tokens.cache_write)) +
            json_as_double(json_get(price, "cache_read"), input) * (double)tokens.cache_read +
            json_as_double(json_get(price, "cache_write"), input) * (double)(tokens.cache_write - for_an_hour) +
            json_as_double(json_get(price, "cache_write_1h"), HOUR_FACTOR * input) * (double)for_an_hour +
            json_as_double(json_get(price, "output"), 0) * (double)tokens.output) /
           PER_TOKENS;
}

bool prices_of_line(arena_t *arena, const json_t *prices, const bill_line_t *line, double at, double *amount)
{
    found_t found = find_line(arena, prices, line, at);
    if (found.price)
        *amount += found.factor * amount_of(found.price, line->tokens);
    return found.price != NULL;
}

static const char *const price_lists[] = {"names", "patterns"};

double prices_of_line_or_guess(arena_t *arena, const json_t *prices, bill_line_t line, double at)
{
    double amount = 0;
    bill_line_t usual = {line.model, line.asked, .over = line.over, .tokens = line.tokens};
    bill_line_t asked = {line.asked, .over = line.over, .tokens = line.tokens};
    if (prices_of_line(arena, prices, &line, at, &amount) || prices_of_line(arena, prices, &usual, at, &amount) ||
        prices_of_line(arena, prices, &asked, at, &amount))
        return amount;
    for (size_t list = 0; list < COUNT_OF(price_lists); list++) {
        const json_t *all = json_get(prices, price_lists[list]);
        for (size_t i = 0; i < json_count(all); i++)
            amount = fmax(amount, amount_of(at_length(all->members[i].value, line.over), line.tokens));
    }
    return amount;
}

bool prices_change_between(const json_t *prices, double start, double end)
{
    for (size_t list = 0; list < COUNT_OF(price_lists); list++) {
        const json_t *all = json_get(prices, price_lists[list]);
        for (size_t i = 0; i < json_count(all); i++) {
            for (const json_t *price = all->members[i].value; (price = json_get(price, "later")) != NULL;) {
                double from = json_as_double(json_get(price, "from"), 0);
                if (from > start && from < end)
                    return true;
            }
        }
    }
    return false;
}

json_t *prices_money(arena_t *arena, const json_t *prices, double amount)
{
    json_t *cost = json_object(arena);
    json_set(arena, cost, "amount", json_double(arena, round(amount * 1e9) / 1e9));
    json_set(arena, cost, "currency", json_copy(arena, json_get(prices, "currency")));
    return cost;
}

json_t *prices_name_unpriced(arena_t *arena, const json_t *prices, const bill_line_t *line)
{
    return find_billed(arena, prices, line).price
               ? json_cstr(arena, arena_printf(arena, "%.*s (%.*s)", STR_FMT(line->model), STR_FMT(line->tier)))
               : json_string(arena, line->model.len > 0 ? line->model : STR("(no name)"));
}

static void add_unpriced(arena_t *arena, json_t *names, json_t *name)
{
    for (size_t i = 0; i < names->count; i++) {
        if (json_equal(names->items[i], name))
            return;
    }
    json_push(arena, names, name);
}

static json_t *add_cost(arena_t *arena, json_t *object, const json_t *prices, bill_t bill, double at)
{
    json_t *unpriced = json_array(arena);
    double amount = 0;
    for (size_t i = 0; i < bill.count; i++) {
        if (!prices_of_line(arena, prices, &bill.items[i], at, &amount))
            add_unpriced(arena, unpriced, prices_name_unpriced(arena, prices, &bill.items[i]));
    }
    json_t *cost = prices_money(arena, prices, amount);
    json_set(arena, object, "cost", bill.count > 0 && unpriced->count == 0 ? cost : json_null(arena));
    json_set(arena, object, "priced_cost", unpriced->count > 0 ? cost : NULL);
    json_set(arena, object, "unpriced", unpriced->count > 0 ? unpriced : NULL);
    return object;
}

json_t *prices_add_to_run(arena_t *arena, json_t *object, const json_t *prices, const json_t *models, double at)
{
    return add_cost(arena, object, prices, bill_of_models(arena, models), at);
}

json_t *prices_add_to_index(arena_t *arena, json_t *object, const json_t *prices, const json_t *index)
{
    return prices_add_to_run(arena, object, prices, json_get(index, "models"),
                             json_as_double(json_get(index, "started_at"), 0));
}

json_t *prices_add_to_step(arena_t *arena, json_t *view, const json_t *prices)
{
    return add_cost(arena, view, prices, bill_of_entry(arena, view), json_as_double(json_get(view, "at"), 0));
}

json_t *prices_of_run(arena_t *arena, const json_t *prices, const json_t *models, double at)
{
    return json_get(prices_add_to_run(arena, json_object(arena), prices, models, at), "cost");
}

json_t *prices_of_index(arena_t *arena, const json_t *prices, const json_t *index)
{
    return json_get(prices_add_to_index(arena, json_object(arena), prices, index), "cost");
}

const char *prices_advice(arena_t *arena, const json_t *object)
{
    const json_t *names = json_get(object, "unpriced");
    buf_t text = {0};
    if (json_count(names) == 0)
        return NULL;
    for (size_t i = 0; i < names->count; i++)
        buf_printf(&text, "%s%.*s", i > 0 ? ", " : "No price for ", STR_FMT(json_as_str(names->items[i])));
    bool has_tier = str_contains((str_t){text.ptr, text.len}, STR(")"));
    buf_printf(
        &text,
        ". To add prices, name a file with --prices. It may be LiteLLM's price file, or your own, with prices per "
        "million tokens such as `models: {NAME: {input: 1.25, output: 10%s}}`",
        has_tier ? ", tiers: {TIER: 2}" : "");
    return buf_finish(&text, arena).ptr;
}
