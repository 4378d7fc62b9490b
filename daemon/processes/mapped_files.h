/* The files that the kernel has announced: has each indexed, loads its unwind table, and finds its
 * image from the id in a frame. */
#pragma once

#include "capture/capture.h"
#include "capture/expiry.h"
#include "processes/images.h"

struct mapped_files;

struct mapped_files_options {
    struct capture *capture;
    const struct window_clock *clock;
    struct cache *cache;
    /* Called from the event loop when a file has stopped being pending. */
    void (*settled)(void *context);
    /* For a file whose runtime had the number `old_build`, or 0: the number that it has now. Called
     * when its image is ready, and with a NULL image when the file is forgotten. */
    uint32_t (*update_build)(void *context, uint32_t old_build, struct image *image);
    const char *const *symbols; /* that `update_build` looks up in an image */
    void *context;
};

struct mapped_files_status {
    struct images_status images;
    uint64_t evicted;   /* tables evicted by busier ones, or refused because the rest were busier */
    uint64_t too_large; /* tables larger than all the space */
    uint64_t tables_waiting; /* for memory */
    uint64_t table_bytes, table_memory_bytes, table_capacity_bytes;
    const char *overdue_path; /* of a file that has been pending for long, or NULL; borrowed */
};

int mapped_files_new(sd_event *event, const struct mapped_files_options *options,
                     struct mapped_files **ret);
void mapped_files_free(struct mapped_files *files);

void mapped_files_announce(struct mapped_files *files, const struct file_event *event,
                           const char *path);

/* Count a stack's walks as uses of the unwind tables of its files. The least used are evicted
 * first. */
void mapped_files_note_walks(struct mapped_files *files, const uint64_t *frames, size_t depth,
                             uint64_t walks);

/* NULL if the announcement was lost. Borrowed until mapped_files_expire(). */
struct image *mapped_files_image(struct mapped_files *files, uint32_t id);

/* The number of the runtime's build that the file holds, or 0. */
uint32_t mapped_files_build(const struct mapped_files *files, uint32_t id);

/* Whether a file announced at or before a CLOCK_MONOTONIC time still lacks its index or table, and
 * is worth waiting for. */
bool mapped_files_pending_since(const struct mapped_files *files, int64_t time_ns);

/* Call after each window has finished. */
void mapped_files_expire(struct mapped_files *files);

struct mapped_files_status mapped_files_status(const struct mapped_files *files);
