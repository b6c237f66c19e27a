#include "rules/matcher.h"

#include <ctype.h>

#define MAX_DEPTH 200
#define WORK_PER_STEP 4096

/* In this file `at` is a place in the text, and `item` one in the pattern. */
static size_t match_from(matcher_t *matcher, size_t at, size_t item);

static void work(matcher_t *matcher, size_t amount)
{
    matcher->work += amount;
    if (matcher->work < WORK_PER_STEP)
        return;
    matcher->work = 0;
    sandbox_charge(matcher->lua, 1);
}

/* -1 past either end. */
static int byte_at(str_t text, size_t index)
{
    return index < text.len ? (unsigned char)text.ptr[index] : -1;
}

__attribute__((noreturn)) static void malformed(const matcher_t *matcher, const char *why)
{
    sandbox_fail(matcher->lua, NULL, "malformed pattern (%s)", why);
}

static int is_nul(int byte)
{
    return byte == 0;
}

/* Whether a byte is what `%letter` stands for. */
static bool in_class(int byte, int letter)
{
    static int (*const classes[256])(int) = {
        ['a'] = isalpha, ['c'] = iscntrl, ['d'] = isdigit, ['g'] = isgraph,  ['l'] = islower, ['p'] = ispunct,
        ['s'] = isspace, ['u'] = isupper, ['w'] = isalnum, ['x'] = isxdigit, ['z'] = is_nul,
    };
    int (*test)(int) = classes[tolower(letter)];
    return test ? !test(byte) == !!isupper(letter) : byte == letter;
}

/* `set` is what stands between the brackets. */
static bool in_set(int byte, str_t set)
{
    bool negated = byte_at(set, 0) == '^';
    for (size_t i = negated; i < set.len; i++) {
        int first = byte_at(set, i);
        bool found = byte == first;
        if (first == '%' && i + 1 < set.len) {
            found = in_class(byte, byte_at(set, ++i));
        } else if (byte_at(set, i + 1) == '-' && i + 2 < set.len) {
            i += 2;
            found = byte >= first && byte <= byte_at(set, i);
        }
        if (found)
            return !negated;
    }
    return negated;
}

/* The part of the pattern that stands for one byte. */
static str_t class_at(matcher_t *matcher, size_t item)
{
    str_t pattern = matcher->pattern;
    size_t end = item + 1;
    if (pattern.ptr[item] == '%' && ++end > pattern.len)
        malformed(matcher, "ends with '%'");
    if (pattern.ptr[item] == '[') {
        end += byte_at(pattern, end) == '^';
        do {
            end += byte_at(pattern, end) == '%' ? 2 : 1;
            if (end >= pattern.len)
                malformed(matcher, "missing ']'");
        } while (pattern.ptr[end] != ']');
        end++;
    }
    work(matcher, end - item);
    return (str_t){pattern.ptr + item, end - item};
}

static bool class_holds(matcher_t *matcher, str_t class, int byte)
{
    work(matcher, class.len);
    if (byte < 0)
        return false;
    if (class.len == 1)
        return class.ptr[0] == '.' || byte == byte_at(class, 0);
    return class.ptr[0] == '%' ? in_class(byte, byte_at(class, 1)) : in_set(byte, str_slice(class, 1, class.len - 1));
}

static size_t match_longest(matcher_t *matcher, size_t at, str_t class, size_t least, size_t most, size_t next)
{
    size_t taken = 0;
    while (taken < most && class_holds(matcher, class, byte_at(matcher->text, at + taken)))
        taken++;
    for (taken++; taken-- > least;) {
        size_t end = match_from(matcher, at + taken, next);
        if (end != MATCHER_NONE)
            return end;
    }
    return MATCHER_NONE;
}

static size_t match_shortest(matcher_t *matcher, size_t at, str_t class, size_t next)
{
    for (;; at++) {
        size_t end = match_from(matcher, at, next);
        if (end != MATCHER_NONE || !class_holds(matcher, class, byte_at(matcher->text, at)))
            return end;
    }
}

static size_t open_capture(matcher_t *matcher, size_t at, size_t item)
{
    if (matcher->count == MATCHER_MAX_CAPTURES)
        malformed(matcher, "too many captures");
    bool position = byte_at(matcher->pattern, item + 1) == ')';
    matcher->captures[matcher->count++] = (capture_t){position ? CAPTURE_POSITION : CAPTURE_OPEN, at, at};
    size_t end = match_from(matcher, at, item + 1 + position);
    if (end == MATCHER_NONE)
        matcher->count--;
    return end;
}

static size_t close_capture(matcher_t *matcher, size_t at, size_t item)
{
    int open = matcher->count - 1;
    while (open >= 0 && matcher->captures[open].state != CAPTURE_OPEN)
        open--;
    if (open < 0)
        malformed(matcher, "')' closes no capture");
    capture_t *capture = &matcher->captures[open];
    *capture = (capture_t){CAPTURE_TEXT, capture->start, at};
    size_t end = match_from(matcher, at, item + 1);
    if (end == MATCHER_NONE)
        capture->state = CAPTURE_OPEN;
    return end;
}

/* The next three match one item of the form %b, %f or %1, and move `item` past it. */
static size_t skip_balanced(matcher_t *matcher, size_t at, size_t *item)
{
    int opener = byte_at(matcher->pattern, *item + 2), closer = byte_at(matcher->pattern, *item + 3);
    if (closer < 0)
        malformed(matcher, "missing arguments to '%b'");
    *item += 4;
    if (byte_at(matcher->text, at) != opener)
        return MATCHER_NONE;
    for (size_t open = 1; ++at < matcher->text.len; work(matcher, 1)) {
        int byte = byte_at(matcher->text, at);
        if (byte != closer)
            open += byte == opener;
        else if (--open == 0)
            return at + 1;
    }
    return MATCHER_NONE;
}

static size_t skip_frontier(matcher_t *matcher, size_t at, size_t *item)
{
    if (byte_at(matcher->pattern, *item + 2) != '[')
        malformed(matcher, "missing '[' after '%f'");
    str_t class = class_at(matcher, *item + 2);
    *item += 2 + class.len;
    int before = at > 0 ? byte_at(matcher->text, at - 1) : 0;
    int after = at < matcher->text.len ? byte_at(matcher->text, at) : 0;
    return !class_holds(matcher, class, before) && class_holds(matcher, class, after) ? at : MATCHER_NONE;
}

static size_t skip_repeat(matcher_t *matcher, size_t at, size_t *item)
{
    int index = matcher->pattern.ptr[*item + 1] - '1';
    if (index < 0 || index >= matcher->count || matcher->captures[index].state == CAPTURE_OPEN)
        malformed(matcher, "invalid capture index");
    *item += 2;
    const capture_t *capture = &matcher->captures[index];
    str_t captured = str_slice(matcher->text, capture->start, capture->end);
    work(matcher, captured.len + 1);
    bool same = capture->state == CAPTURE_TEXT && str_eq(str_slice(matcher->text, at, at + captured.len), captured);
    return same ? at + captured.len : MATCHER_NONE;
}

static size_t match_repeated(matcher_t *matcher, size_t at, str_t class, int suffix, size_t next)
{
    if (suffix == '-')
        return match_shortest(matcher, at, class, next);
    return match_longest(matcher, at, class, suffix == '+', suffix == '?' ? 1 : SIZE_MAX, next);
}

static size_t match_items(matcher_t *matcher, size_t at, size_t item)
{
    while (at != MATCHER_NONE && item < matcher->pattern.len) {
        int first = byte_at(matcher->pattern, item), second = byte_at(matcher->pattern, item + 1);
        if (first == '(' || first == ')')
            return (first == '(' ? open_capture : close_capture)(matcher, at, item);
        if (first == '$' && second < 0)
            return at == matcher->text.len ? at : MATCHER_NONE;
        if (first == '%' && (second == 'b' || second == 'f' || isdigit(second))) {
            at = (second == 'b' ? skip_balanced : second == 'f' ? skip_frontier : skip_repeat)(matcher, at, &item);
            continue;
        }
        str_t class = class_at(matcher, item);
        item += class.len;
        int suffix = byte_at(matcher->pattern, item);
        if (suffix == '*' || suffix == '+' || suffix == '-' || suffix == '?')
            return match_repeated(matcher, at, class, suffix, item + 1);
        at = class_holds(matcher, class, byte_at(matcher->text, at)) ? at + 1 : MATCHER_NONE;
    }
    return at;
}

static size_t match_from(matcher_t *matcher, size_t at, size_t item)
{
    if (++matcher->depth > MAX_DEPTH)
        malformed(matcher, "too complex");
    work(matcher, 1);
    size_t end = match_items(matcher, at, item);
    matcher->depth--;
    return end;
}

size_t matcher_match(matcher_t *matcher, size_t at)
{
    matcher->count = matcher->depth = 0;
    return match_from(matcher, at, 0);
}
