#include "probes/nearest.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/log.h"

#define LENGTH_MAX 128

/* Levenshtein's, ignoring case. It is `most` + 1 where the lengths show that it is over `most`. */
static size_t edit_distance(const char *a, const char *b, size_t most) {
    size_t a_length = strlen(a), b_length = strlen(b), row[LENGTH_MAX + 1];
    if (b_length > LENGTH_MAX || MAX(a_length, b_length) - MIN(a_length, b_length) > most)
        return most + 1;
    for (size_t j = 0; j <= b_length; j++)
        row[j] = j;
    for (size_t i = 0; i < a_length; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < b_length; j++) {
            size_t replaced = diagonal + (tolower((uint8_t)a[i]) != tolower((uint8_t)b[j]));
            diagonal = row[j + 1];
            row[j + 1] = MIN(replaced, MIN(row[j], diagonal) + 1);
        }
    }
    return row[b_length];
}

static const char *last_part(const char *name) {
    const char *colon = strrchr(name, ':');
    return colon ? colon + 1 : name;
}

void nearest_consider(struct nearest *nearest, const char *name) {
    const char *wanted = nearest->wanted;
    size_t most = nearest->best ? nearest->distance : strlen(last_part(wanted)) / 4 + 1;
    size_t whole = edit_distance(wanted, name, most);
    size_t of_part = edit_distance(last_part(wanted), last_part(name), most) + 1;
    size_t distance = MIN(whole, of_part);
    if (distance > most || (nearest->best && distance == most))
        return;
    free(nearest->best);
    nearest->best = xstrdup(name);
    nearest->distance = distance;
}

void nearest_clear(struct nearest *nearest) {
    free(MOVE(nearest->best));
}

int nearest_refuse(const struct nearest *nearest, const char *event, const char *reason,
                   const char *prefix) {
    if (nearest->best)
        return log_refusal(-EINVAL, "%s: %s; did you mean %s%s?", event, reason, prefix,
                           nearest->best);
    return log_refusal(-EINVAL, "%s: %s (see lookback record --list '%s*')", event, reason, prefix);
}
