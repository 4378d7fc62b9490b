/* The files that the kernel has announced: has each indexed, loads its unwind table, and finds its
 * image from the id in a frame. */
#pragma once

#include "naming/dictionary.h"
#include "processes/images.h"
#include "runtimes/builds.h"

struct files;

struct files_options {
    struct capture *capture;
    const struct aging *aging;
    struct cache *cache;
    /* Called from the event loop when a file has stopped being pending. */
    void (*settled)(void *context);
    void *context;
    struct builds *builds;
};

struct files_status {
    struct images_status images;
    uint64_t
        evicted; /* tables that lost their place to a busier one, or found none for that reason */
    uint64_t too_large;      /* tables larger than all the space */
    uint64_t tables_waiting; /* for memory */
    uint64_t table_bytes, table_memory_bytes, table_capacity_bytes;
    const char *overdue_path; /* of a file that has been pending for long, or NULL; borrowed */
};

int files_new(sd_event *event, const struct files_options *options, struct files **ret);
void files_free(struct files *files);

void files_announce(struct files *files, const struct file_event *event, const char *path);

/* Look at what a new process has mapped, once its loader has had time to work. */
void files_expect(struct files *files, const struct task_handle *task);

/* Count the walks that found a stack towards keeping the tables that they used. */
void files_note_walks(struct files *files, const struct raw_stack *stack, uint64_t walks);

/* NULL if the announcement was lost. Borrowed until files_expire(). */
struct image *files_image(struct files *files, uint32_t id);

/* The runtime that the file holds, or NULL. */
const struct runtime *files_runtime(const struct files *files, uint32_t id);

/* Whether a file announced at or before a CLOCK_MONOTONIC time still lacks its index or table, and
 * is worth waiting for. */
bool files_pending_since(const struct files *files, int64_t time_ns);

/* Call after each window has finished. */
void files_expire(struct files *files);

struct files_status files_status(const struct files *files);
