#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/memory.h"

#define DIGITS "0123456789"
/* Leaves room to add or subtract a date without overflow. */
#define QUANTITY_MAX 4e18

struct unit {
    const char *spellings; /* each between spaces */
    uint64_t factor;
};

static const struct unit duration_units[] = {
    {" us usec ", NS_PER_US},
    {" ms msec ", NS_PER_MS},
    {" s sec secs second seconds ", NS_PER_S},
    {" m min mins minute minutes ", NS_PER_MINUTE},
    {" h hr hrs hour hours ", NS_PER_HOUR},
    {" d day days ", NS_PER_DAY},
    {" w week weeks ", 7 * NS_PER_DAY},
    {0},
};

static const struct unit size_units[] = {
    {"  b byte bytes ", 1}, {" k kb kib ", KIB},        {" m mb mib ", MIB},
    {" g gb gib ", GIB},    {" t tb tib ", 1024 * GIB}, {0},
};

/* Read one number and its unit: -EINVAL without a number, -ENOENT without a known unit. */
static int quantity_parse(const char **text, const struct unit *units, double *ret) {
    const char *at = *text + strspn(*text, " \t");
    if (!isdigit((unsigned char)at[*at == '.']))
        return -EINVAL;
    double value = 0, scale = 1;
    for (; isdigit((unsigned char)*at); at++)
        value = 10 * value + (*at - '0');
    if (*at == '.')
        for (at++; isdigit((unsigned char)*at); at++)
            value += (*at - '0') / (scale *= 10);

    at += strspn(at, " \t");
    int length = 0;
    while (isalpha((unsigned char)at[length]))
        length++;
    char word[16];
    snprintf(word, sizeof(word), " %.*s ", length, at);
    for (; units->spellings; units++)
        if (strcasestr(units->spellings, word)) {
            *text = at + length + strspn(at + length, " \t");
            *ret = value * (double)units->factor;
            return 0;
        }
    return -ENOENT;
}

const char *duration_parse(const char *text, int64_t *ret_ns) {
    if (*text && !text[strspn(text, DIGITS ".")])
        return "a duration needs a unit, as in 90s, 15m, 2h or 7d";
    double total = 0, part;
    do {
        if (quantity_parse(&text, duration_units, &part) < 0)
            return "not a duration such as 90s, 15m, 1h30m or 7d";
        total += part;
    } while (*text);
    if (total > QUANTITY_MAX)
        return "too long a duration";
    *ret_ns = (int64_t)(total + 0.5); // NOLINT(bugprone-incorrect-roundings): never negative
    return NULL;
}

const char *size_parse(const char *text, uint64_t *ret_bytes) {
    double bytes;
    if (quantity_parse(&text, size_units, &bytes) < 0 || *text)
        return "not a size such as 512M or 2G";
    if (bytes > QUANTITY_MAX)
        return "too large a size";
    *ret_bytes = (uint64_t)bytes;
    return NULL;
}

const char *number_parse(const char *text, uint64_t *ret) {
    if (!*text || text[strspn(text, DIGITS)])
        return "not a whole number";
    errno = 0;
    uint64_t number = strtoull(text, NULL, 10);
    if (errno)
        return "too large a number";
    *ret = number;
    return NULL;
}

static struct unit_text two_units(int64_t count, int per_large, char large, char small) {
    struct unit_text out;
    int length = snprintf(out.text, sizeof(out.text), "%" PRId64 "%c", count / per_large, large);
    if (count % per_large)
        snprintf(out.text + length, sizeof(out.text) - length, "%d%c", (int)(count % per_large),
                 small);
    return out;
}

static struct unit_text three_digits(int64_t ns, int64_t unit, const char *suffix) {
    struct unit_text out;
    double value = (double)ns / (double)unit;
    int decimals = ns % unit == 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    snprintf(out.text, sizeof(out.text), "%.*f%s", decimals, value, suffix);
    return out;
}

struct unit_text duration_text(int64_t ns) {
    if (ns >= NS_PER_DAY)
        return two_units((ns / NS_PER_MINUTE + 30) / 60, 24, 'd', 'h');
    if (ns >= NS_PER_HOUR)
        return two_units((ns / NS_PER_S + 30) / 60, 60, 'h', 'm');
    if (ns >= NS_PER_MINUTE)
        return two_units((ns + NS_PER_S / 2) / NS_PER_S, 60, 'm', 's');
    if (ns >= NS_PER_S || ns <= 0)
        return three_digits(ns, NS_PER_S, "s");
    if (ns >= NS_PER_MS)
        return three_digits(ns, NS_PER_MS, "ms");
    return three_digits(ns, NS_PER_US, "us");
}

struct unit_text size_text(uint64_t bytes) {
    static const char *const suffixes[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 1024 && unit + 1 < LENGTH(suffixes); unit++)
        value /= 1024;
    struct unit_text out;
    snprintf(out.text, sizeof(out.text), "%.*f %s", unit && value < 100, value, suffixes[unit]);
    return out;
}
