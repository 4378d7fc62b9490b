#include "naming/pauses.h"

/* Those of a process overlap only where two threads were recorded in one. */
#define OVERLAPPING_COLLECTIONS 4

static int by_process_and_end(const void *left, const void *right) {
    const struct collection *a = left, *b = right;
    return COMPARE(a->pid, b->pid) ?: COMPARE(a->span.end_ns, b->span.end_ns);
}

void pauses_explain(collection_list *collections, const struct profile *profile,
                    sample_vector *records) {
    VECTOR_SORT(collections, by_process_and_end);
    const struct collection *items = collections->items;
    VECTOR_FOREACH(record, records) {
        struct span wait = sample_longest(record);
        struct collection from = {profile->threads.items[record->thread].pid,
                                  .span.end_ns = wait.start_ns};
        size_t at = FIRST_WHERE(i, collections->count, by_process_and_end(&items[i], &from) > 0);
        for (size_t end = MIN(at + OVERLAPPING_COLLECTIONS, collections->count); at < end; at++)
            if (items[at].pid == from.pid && items[at].span.start_ns < wait.end_ns)
                record->reason = REASON_GC;
    }
}

void pauses_keep_latest(collection_list *collections, int64_t window_start_ns) {
    size_t left = collections->count;
    size_t kept = 0;
    VECTOR_FOREACH(each, collections)
        if ((!--left || each[1].pid != each->pid) && each->span.end_ns >= window_start_ns)
            collections->items[kept++] = *each;
    collections->count = kept;
}
