/* Files from a window in memory, and from other files. */
#pragma once

#include "format/file.h"
#include "format/writer.h"

/* Write these parts of a profile with one window. Of the writer's summary, the caller sets only
 * `position_ns` and `has_text`. */
int encode_window(struct writer *writer, const struct profile *window, unsigned parts);

/* The same into memory, for a query. */
int encode_without_text(const struct profile *window, unsigned parts, struct buffer *ret);

/* The same into a sealed memfd. Returns the descriptor or -errno. */
int encode_for_query(const struct profile *window, unsigned parts);

/* A window as it is stored: with times that a reader accepts, the parts that are written, and this
 * processor unless it names another. */
struct window window_to_store(const struct profile *window);

struct rewrite_input {
    struct file *file; /* with its directory read */
    /* For each of its spans, the writer's or SPAN_LEFT_OUT; rising through all the inputs. */
    uint32_t *span_map;
};

struct rewrite {
    struct rewrite_input *inputs;
    size_t count;
    unsigned part;
    size_t memory_bytes; /* 0 for no limit; one input always fits */
    /* Called between shards, if set. An error ends the rewrite. */
    int (*pause)(void *context);
    void *context;

    /* After a failure: the input that could not be read, or with -E2BIG the first that did not
     * fit; `count` if it was no input's fault. */
    size_t failed;
};

/* Merge one part of some files. The caller has added their windows to the writer. */
int encode_files(struct writer *writer, struct rewrite *rewrite);

/* A sealed memfd with these bytes, or -errno. */
int encode_memfd(const struct buffer *bytes);
