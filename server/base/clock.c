#include "base/clock.h"

#include <errno.h>
#include <math.h>
#include <time.h>

#define LAST_SECOND 253402300799.0 /* of the year 9999 */

double clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int64_t clock_monotonic_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void clock_sleep_ms(int64_t ms)
{
    struct timespec left = {.tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        ;
}

char *clock_format(arena_t *arena, double seconds)
{
    int64_t ms = llround(fmin(fmax(seconds, 0), LAST_SECOND) * 1000);
    time_t whole = ms / 1000;
    struct tm parts;
    char text[32];
    strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&whole, &parts));
    return ms % 1000 ? arena_printf(arena, "%s.%03dZ", text, (int)(ms % 1000)) : arena_printf(arena, "%sZ", text);
}

bool clock_parse(str_t text, double *seconds)
{
    char copy[64] = {0};
    text = str_trim(text);
    if (text.len < 20 || text.len >= sizeof copy || memchr(text.ptr, '\0', text.len))
        return false;
    memcpy(copy, text.ptr, text.len);
    if (copy[10] == 't' || copy[10] == ' ')
        copy[10] = 'T';
    if (copy[text.len - 1] == 'z')
        copy[text.len - 1] = 'Z';

    struct tm parts = {0}, zone = {0};
    const char *at = strptime(copy, "%Y-%m-%dT%H:%M:%S", &parts);
    if (at != copy + 19)
        return false;
    double fraction = 0, unit = 1;
    if (*at == '.') {
        for (at++; *at >= '0' && *at <= '9'; at++)
            fraction += (*at - '0') * (unit /= 10);
        if (at[-1] == '.')
            return false;
    }
    at = strptime(at, "%z", &zone);
    if (!at || *at)
        return false;
    /* timegm turns 30 February into a day of March. */
    int month = parts.tm_mon, leap = parts.tm_sec > 59;
    parts.tm_sec -= leap;
    time_t whole = timegm(&parts);
    *seconds = (double)(whole + leap - zone.tm_gmtoff) + fraction;
    return parts.tm_mon == month;
}
