/* Reading stores: any mix of state directories and descriptors from a daemon. A window counts
 * once, however many files hold it. Nothing here logs. */
#pragma once

#include "profile/selection.h"

/* A window's or a span's times as they are shown and selected by. Windows are meant to end on a
 * whole second, but the timer fires late, and stores of format 1 may have the time when it did. So
 * a time less than 100 ms after a second counts as that second, unless that leaves no length. */
struct span span_nominal(struct span span);

struct skipped_file {
    char *name;
    int error; /* as in format/file.h */
};

/* What an answer rests on. Losses and thresholds are in the profile's `windows`. */
struct coverage {
    int64_t start_ns, end_ns; /* really covered, nominal; both 0 if no window is in the range */
    int64_t recorded_ns;      /* the windows' true time, without gaps */
    int64_t untimed_ns;       /* the longest of its spans that have no times; 0 if all have */
    int64_t untimed_end_ns;   /* the end of the last of those */
    struct span of_samples;   /* with `cuts_samples`, what they cover; else zeroes */
    bool overflowed;          /* the read stopped at `samples_max`, and is of no use */
    size_t windows;
    size_t partial_windows;   /* that lack a part that was asked for, and was recorded */
    VECTOR(struct span) gaps; /* between start and end, in order */
    VECTOR(struct skipped_file) skipped;
};

void coverage_clear(struct coverage *coverage);
#define AUTO_COVERAGE CLEANUP(coverage_clear) struct coverage

/* Holds its files, so that every read sees the same data while the daemon compacts and expires.
 * It leaves most descriptors free, however many files there are. */
struct reader;

struct reader *reader_new(void);
void reader_free(struct reader *reader);
DEFINE_AUTO(reader)

/* Add every file of a state directory. -ENOENT or -ENOTDIR if there is no such directory,
 * -ENODATA if it is not a store, -EACCES if it is closed to us. */
int reader_add_directory(struct reader *reader, const char *directory);

/* Take over a descriptor, or note a file that could not be opened if `fd` is a -errno. The first
 * argument is the reader: this is a protocol_file_handler. */
void reader_add_file(void *reader, const char *name, int fd);

/* From the first window's start to the last one's end; both 0 if there is none. */
struct span reader_extent(const struct reader *reader);

/* Merge what the selection keeps. Spans with times are cut to its range, and others taken whole.
 * The profile's windows are in order of time, and so are its spans, unless it has steps: those come
 * first, and then the nominal spans without times. Files that cannot be read are skipped whole
 * and named in the coverage, which may be NULL. */
struct profile *reader_read(struct reader *reader, const struct selection *selection,
                            struct coverage *ret_coverage);

/* The spans and windows that it would have with DETAIL_SPANS, without reading any samples. */
struct profile *reader_outline(struct reader *reader, struct span range, unsigned parts,
                               struct coverage *ret_coverage);

/* The spans that overlap a range, in order of time, with the windows of each. To follow a store,
 * list it with a new reader each time, and read a span with reader_read_span(). */
struct listed_span {
    int64_t start_ns, end_ns;
    uint64_t run_id, first_sequence, last_sequence;
    unsigned parts, recorded_parts; /* they differ while a window is being written */
};

/* Returns how many. The caller frees the array. */
size_t reader_list(struct reader *reader, int64_t since_ns, int64_t until_ns,
                   struct listed_span **ret);

/* As reader_read(), for exactly one listed span in place of the selection's range. */
struct profile *reader_read_span(struct reader *reader, const struct listed_span *span,
                                 const struct selection *selection, struct coverage *ret_coverage);

/* Write all parts of the windows in a range to a state directory, which is created if need be and
 * may hold earlier saves. Returns 0 or -errno; -EBUSY if a daemon is using the directory. */
int reader_save(struct reader *reader, int64_t since_ns, int64_t until_ns, const char *directory,
                struct coverage *ret_coverage);
