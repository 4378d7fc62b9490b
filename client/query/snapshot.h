/* Opening what a query names: the daemon's files, state directories or text files. */
#pragma once

#include "client/query/query.h"
#include "client/query/reader.h"
#include "protocol/client.h"

/* Every read of it sees the same data. It has either a reader or an input. */
struct snapshot {
    struct reader *reader;
    struct profile *input; /* all of every --input */
    struct span asked;     /* the query's range, resolved; zeroes for an input */
    struct span held;      /* all that the source has; zeroes if that is nothing, or an input */
};

/* From a daemon, it has the query's parts in the query's range. `detail` is the most that will be
 * read. Returns 0, or a logged error that a command can return. */
int snapshot_open(const struct query *query, unsigned detail, struct snapshot **ret);
void snapshot_free(struct snapshot *snapshot);
DEFINE_AUTO(snapshot)

/* What the query's parts, filters and --debuginfo make of a range. `ret_coverage` may be NULL. */
int snapshot_read(struct snapshot *snapshot, const struct query *query, struct span range,
                  unsigned detail, struct coverage *ret_coverage, struct profile **ret);

/* Log why a call to the daemon failed, with the remedy, and return the error for a command. */
int source_call_failed(const struct protocol_call *call, int error);
