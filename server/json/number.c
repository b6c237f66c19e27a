#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "json/text.h"

/* Writes "d.ddde±xx" with the fewest digits that read back as `value`, which is positive and finite. */
static void shortest_digits(double value, char text[32])
{
    /* 15 digits always hold a normal number's shorter spelling, padded with zeros. */
    for (int digits = isnormal(value) ? 15 : 1; digits < 17; digits++) {
        snprintf(text, 32, "%.*e", digits - 1, value);
        if (strtod(text, NULL) == value)
            return;
        /* At a power of two the gap above is twice the gap below, so the next spelling up may still read back. */
        char *last = strchr(text, 'e') - 1;
        if (digits == 16 && *last != '9' && (++*last, strtod(text, NULL) == value))
            return;
    }
    snprintf(text, 32, "%.16e", value);
}

/* Every step has several times, in thousandths of a second. A number of at most 15 digits has no shorter spelling. */
static str_t spell_thousandths(char room[JSON_DOUBLE_BYTES], double value)
{
    if (value < 0.001 || value >= 1e12 || round(value * 1000) / 1000 != value)
        return STR_NONE;
    char *end = room + JSON_DOUBLE_BYTES - 1, *start = end;
    for (int64_t rest = (int64_t)round(value * 1000), place = 0; rest > 0 || place < 4; rest /= 10, place++) {
        if (place == 3)
            *--start = '.';
        *--start = (char)('0' + rest % 10);
    }
    while (end[-1] == '0' && end[-2] != '.')
        end--;
    *end = '\0';
    return (str_t){start, (size_t)(end - start)};
}

str_t json_spell_double(char room[JSON_DOUBLE_BYTES], double value)
{
    if (isnan(value))
        return STR("NaN");
    if (isinf(value))
        return value > 0 ? STR("Infinity") : STR("-Infinity");
    if (value == 0)
        return signbit(value) ? STR("-0.0") : STR("0.0");
    str_t thousandths = spell_thousandths(room, value);
    if (thousandths.ptr)
        return thousandths;

    char text[32], digits[32];
    shortest_digits(fabs(value), text);
    int count = 0;
    const char *at = text;
    for (; *at != 'e'; at++)
        if (*at != '.')
            digits[count++] = *at;
    while (count > 1 && digits[count - 1] == '0')
        count--;
    digits[count] = '\0';

    const char *sign = value < 0 ? "-" : "", *zeros = "0000000000000000";
    int point = (int)strtol(at + 1, NULL, 10) + 1;
    int length;
    if (point < -3 || point > 16)
        length = snprintf(room, JSON_DOUBLE_BYTES, "%s%.1s%s%s%s", sign, digits, count > 1 ? "." : "", digits + 1, at);
    else if (point <= 0)
        length = snprintf(room, JSON_DOUBLE_BYTES, "%s0.%.*s%s", sign, -point, zeros, digits);
    else if (point >= count)
        length = snprintf(room, JSON_DOUBLE_BYTES, "%s%s%.*s.0", sign, digits, point - count, zeros);
    else
        length = snprintf(room, JSON_DOUBLE_BYTES, "%s%.*s.%s", sign, point, digits, digits + point);
    return (str_t){room, (size_t)length};
}

bool json_to_int(const json_t *value, int64_t *out)
{
    return json_is(value, JSON_NUMBER) && str_to_int(value->text, out);
}

int64_t json_as_int(const json_t *value, int64_t otherwise)
{
    int64_t number;
    return json_to_int(value, &number) ? number : otherwise;
}

double json_as_double(const json_t *value, double otherwise)
{
    if (!json_is(value, JSON_NUMBER))
        return otherwise;
    /* An integer too long for this is beyond every double, and so is its start. */
    char text[320];
    snprintf(text, sizeof text, "%.*s", STR_FMT(str_slice(value->text, 0, sizeof text - 1)));
    return strtod(text, NULL);
}
