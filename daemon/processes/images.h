/* The executable files that profiled processes run. Each is opened by a child that can be
 * abandoned, read by the sandboxed indexer, and cached on disk by its content. Nothing here blocks,
 * and no descriptor of such a file enters this process. For the event loop's thread alone. */
#pragma once

#include <systemd/sd-event.h>

#include "base/cursor.h"
#include "base/memory.h"
#include "processes/cache.h"

struct images;
struct image;

/* Where a file was seen mapped. The process may be gone by now. */
struct image_mapping {
    uint64_t key;    /* changes with the file's content */
    uint64_t device; /* the same for all files that one dead mount would stop */
    bool vdso;
    bool prefetch; /* no stack needs it yet, so needed files go first */
    pid_t tid, pid;
    pid_t parent_pid;    /* likely to share the process's root, and to outlive it */
    uint64_t start, end; /* of the mapping */
    const char *path;    /* from the process's root; just a name for a memfd */
};

enum image_state {
    IMAGE_PENDING,
    IMAGE_READY,
    IMAGE_UNREACHABLE, /* not opened, or its indexer stopped: try again with another mapping */
    IMAGE_UNREADABLE,  /* for another processor, damaged, or too much for the indexer */
    IMAGE_NOT_ELF,
};

struct images_options {
    struct cache *cache; /* outlives the images */
    /* The names that image_symbol() may be asked for, ended by NULL; or NULL. Borrowed. */
    const char *const *symbols;
    void *context;
    /* Called in the child: the key of the file that it has mapped at `address`, or 0. It may use
     * `key_fd` and no other descriptor of the daemon's. */
    uint64_t (*key_at)(int key_fd, const void *address);
    int key_fd;
    /* Called from the event loop when an image stops being pending. */
    void (*settled)(void *context, struct image *image);
};

struct image_function {
    const char *name; /* demangled, borrowed from the image; NULL if no symbol covers the offset */
    uint64_t address; /* the offset as an ELF virtual address; unchanged unless it is ready */
    uint64_t start;   /* of the function, from its symbol or unwind information; else `address` */
};

struct images_status {
    uint64_t known, pending, indexed, from_cache, unreachable, unreadable, abandoned, cache_bytes;
};

int images_new(sd_event *event, const struct images_options *options, struct images **ret);
void images_free(struct images *images);
DEFINE_AUTO(images)

/* The image with the mapping's key. A new or unreachable one becomes pending. */
struct image *images_add(struct images *images, const struct image_mapping *mapping);
/* Free the image, pending or not. Its cached index stays on disk. */
void images_forget(struct images *images, struct image *image);
/* Give back the memory that look-ups have touched. */
void images_trim(struct images *images);
struct images_status images_status(const struct images *images);

enum image_state image_state(const struct image *image);
/* How often its indexer has been killed or abandoned. */
unsigned image_indexer_kills(const struct image *image);
uint64_t image_key(const struct image *image);
const char *image_path(const struct image *image);
/* In hexadecimal; "" without one. */
const char *image_build_id(const struct image *image);
struct unwind_layout image_unwind_layout(const struct image *image);

/* The rest read its index. They find nothing unless it is ready, or if its pages have left memory
 * and the disk does not answer. Their results are borrowed for this iteration of the event loop. */

/* unwind_table_words() words, or NULL. */
const uint32_t *image_unwind_table(struct image *image);
struct image_function image_function_at(struct image *image, uint64_t file_offset);
/* The variable at an offset, for the caller to free: "lock", or "table+0x40"; or NULL. */
char *image_variable_at(struct image *image, uint64_t file_offset);
/* One of the options' symbols; NULL unless the file defines it. */
const struct index_symbol *image_symbol(const struct image *image, const char *name);
/* Its first bytes in the file, likewise; none if there is no such symbol. */
struct cursor image_symbol_bytes(const struct image *image, const char *name);
