#include "profile/kinds.h"

#include "base/text.h"

#include <stdio.h>

#define KIND_ROW(NAME, id, ...) {.parts = 1U << (id), __VA_ARGS__},
#define SUM_ROW(parts_, ...) {.parts = (parts_), __VA_ARGS__},
const struct kind_info kinds[KIND_ROWS] = {KINDS(KIND_ROW, SUM_ROW)};

const struct kind_info *kind_of_parts(unsigned parts) {
    const struct kind_info *found = NULL;
    KIND_ROW_FOREACH(row)
        if (!(row->parts & ~parts) && (!found || row->parts & found->parts))
            found = row;
    return found ?: kinds;
}

const struct kind_info *kind_named(const char *name) {
    KIND_ROW_FOREACH(row)
        if (strcmp(name, row->name) == 0)
            return row;
    return kind_info(KIND_CALLS);
}

const char *kind_parse(const char *text, unsigned *ret_parts) {
    const struct kind_info *kind = kind_named(text);
    if (strcmp(text, kind->name) == 0 || strchr(text, ':')) {
        *ret_parts = kind->parts;
        return NULL;
    }
    const char *names[KIND_ROWS];
    KIND_ROW_FOREACH(row)
        names[row - kinds] = row->name;
    static _Thread_local struct word_list problem;
    problem = words_join("not one of ", names, KIND_ROWS, ", ");
    return problem.text;
}

struct kind_key kind_status_key(enum kind kind) {
    struct kind_key key;
    snprintf(key.text, sizeof(key.text), kind_info(kind)->unit ? "%s" : "%s_us", part_name(kind));
    return key;
}

const char *part_name(unsigned part) {
    return part == PART_OF_COUNTERS ? "counters"
           : part == PART_OF_STALLS ? "stalls"
           : part == PART_OF_EVENTS ? "events"
                                    : kind_info(part)->name;
}
