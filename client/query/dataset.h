/* Opening what a query names: the daemon's files, state directories or text files. */
#pragma once

#include "client/query/query.h"
#include "client/query/reader.h"
#include "protocol/client.h"

/* Every read of it sees the same data. It has either a reader or a profile in memory. */
struct dataset {
    struct reader *reader;
    struct profile *profile; /* all of every --input */
    struct span asked;       /* the query's range, resolved; zeroes for --input */
    struct span held;     /* all that the source has; zeroes if that is nothing, or for --input */
    string_list recorded; /* the query's, borrowed */
};

/* Where the stalls and events of a range are stored. One may have begun before it, and be noticed
 * after it. */
struct span dataset_sparse_range(struct span range);

/* From a daemon, it has the query's parts in the query's range, or with sparse parts in theirs.
 * `detail` is the most that will be read. Returns 0, or a logged error that a command can return.
 */
int dataset_open(const struct query *query, unsigned detail, struct dataset **ret);
/* The same for where each of the daemon's threads is now, which is one window. */
int dataset_open_threads(const struct query *query, int64_t *ret_recording_since_ns,
                         struct dataset **ret);
void dataset_free(struct dataset *dataset);
DEFINE_AUTO(dataset)

/* A new profile of a range, by the query's parts, filters and --debuginfo. `ret_coverage` may be
 * NULL, and is set only if the dataset has a reader. */
struct profile *dataset_read(struct dataset *dataset, const struct query *query, struct span range,
                             unsigned detail, struct coverage *ret_coverage);
/* The same, with hooks that take the place of whole stacks, or NULL. */
struct profile *dataset_read_hooked(struct dataset *dataset, const struct query *query,
                                    struct span range, unsigned detail,
                                    const struct stack_hooks *hooks, struct coverage *ret_coverage);

/* Log why a call to the daemon failed, with the remedy, and return the error for a command. */
int daemon_call_failed(const struct protocol_call *call, int error);
