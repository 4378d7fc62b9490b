/* The options that commands share, and the query that they make. */
#pragma once

#include "client/query/query.h"

enum shared_options {
    OPTIONS_SOURCE = 1 << 0,  /* --socket, --dir */
    OPTIONS_INPUT = 1 << 1,   /* --input, --event */
    OPTIONS_RANGE = 1 << 2,   /* --last, --since, --until, --at */
    OPTIONS_KIND = 1 << 3,    /* --kind */
    OPTIONS_THREADS = 1 << 4, /* --pid, --comm, --unit and the like */
    OPTIONS_STACKS = 1 << 5,  /* --reason, --no-idle, --match, --exclude, --debuginfo */
    OPTIONS_BY = 1 << 6,      /* --by */
    OPTIONS_JSON = 1 << 7,    /* --json */
    /* What a view of a profile takes: all but --json. */
    OPTIONS_VIEW = OPTIONS_JSON - 1,
};

struct option_group {
    unsigned bit; /* enum shared_options */
    const char *heading;
    const struct option_spec *options; /* NULL ends the groups */
};

const struct option_group *shared_option_groups(void);

/* Call it once the options have been parsed. NULL, logged, if they contradict each other. */
const struct query *query_from_options(void);

/* For --sort, of functions. */
enum {
    SORT_SELF,
    SORT_TOTAL
};
static const char *const sort_words[] = {"self", "total", NULL};

/* The rows that a table has unless --limit says otherwise. JSON has them all. */
#define LIMIT_UNSET UINT64_MAX
#define LIMIT_DEFAULT 30

static inline size_t limit_rows(uint64_t limit, const struct query *query) {
    return limit != LIMIT_UNSET ? limit : query->json ? 0 : LIMIT_DEFAULT;
}
