/* What the user asks about: a source, a range and a selection, from the options that commands
 * share. To ask about another range or source, change a copy: `struct query before = *query;`. */
#pragma once

#include <errno.h>

#include "base/options.h"
#include "profile/folded.h"
#include "profile/selection.h"

/* Results that have exit codes of their own. */
#define ERROR_USAGE (-EBADRQC)
#define ERROR_UNAVAILABLE (-EHOSTDOWN) /* no daemon, or no permission */

/* The daemon's socket, unless one of the lists has an item. */
struct source {
    const char *socket;
    string_list dirs;
    string_list inputs;
    const char *event; /* of perf script text, or NULL */
};

/* From `since_ns` to `until_ns`. If the end is 0, it is now, or the end of a --dir. If the start is
 * 0, it is `last_ns` before the end. */
struct range {
    int64_t since_ns, until_ns, last_ns;
    bool given;   /* by the user, and not the default */
    bool undated; /* given as times of day, which in an older --dir mean its last day */
};

struct query {
    struct source source;
    struct range range;
    unsigned parts; /* 1 << kind for each kind, and PART_COUNTERS */
    bool kind_given;
    struct selection filters; /* its range, parts and detail are not used; copies borrow it */
    struct grouping by;
    bool debuginfo;
    string_list debug_dirs;
    bool json;
};

enum shared_options {
    OPTIONS_SOURCE = 1 << 0,  /* --socket, --dir */
    OPTIONS_INPUT = 1 << 1,   /* --input, --event */
    OPTIONS_RANGE = 1 << 2,   /* --last, --since, --until */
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

/* What those options said, once they have been parsed; NULL, logged, if they do not agree. */
const struct query *query_from_options(void);

/* As --kind takes it. */
const char *query_kind_name(const struct query *query);

/* Whether anything but the range and the kind narrows the answer. */
bool query_has_filters(const struct query *query);
