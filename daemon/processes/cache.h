/* Keeps indexes and perf maps in files, whose pages the kernel can drop, without tying the event
 * loop to the disk. Each entry starts in memory and can be used at once; a thread writes it out,
 * and the file then takes the memory's place at the same address. Another thread does all reading,
 * so that it goes on while the disk takes no writes. For the event loop's thread alone. */
#pragma once

#include <systemd/sd-event.h>

#include "base/units.h"
#include "processes/cache_files.h"

struct cache;
/* A read-only mapping that the cache looks after. Children do not inherit it. */
struct cached;

/* `bytes_max` is the most that the directory may hold. While that cannot be written, everything
 * waits in memory. */
int cache_new(sd_event *event, const char *directory, uint64_t bytes_max,
              const struct siphash_key *secret, struct cache **ret);
/* Waits for the disk. Free all that is cached first. */
void cache_free(struct cache *cache);

struct cache_status {
    uint64_t bytes; /* of the indexes on disk */
    bool is_writing;
};

struct cache_status cache_status(const struct cache *cache);

/* Finding an index */

/* Takes over `cached`, which is NULL unless the cache has a valid, current index. */
typedef void (*cache_found)(void *context, struct cached *cached, const struct index *index);

/* Begin a search, whose result comes from the event loop. There is one at a time: -EBUSY if the
 * last has yet to end, and -ETIME if that is because the disk does not answer. */
int cache_find(struct cache *cache, uint64_t name, cache_found found, void *context);
/* `found` will not be called. */
void cache_cancel_find(struct cache *cache);

#define CACHE_TIMEOUT_NS NS_PER_S

/* Mappings */

/* Take over a whole mapping of a memfd, and have it written under a name or CACHE_NAMELESS. */
struct cached *cache_keep(struct cache *cache, uint64_t name, const void *bytes, size_t size);
void cached_free(struct cached *cached);

/* Check this before touching any of the bytes. It has missing pages read in, but waits no more than
 * CACHE_TIMEOUT_NS in all in one iteration of the event loop. The bytes that it allows can be read
 * for the rest of that iteration. */
struct residency cached_residency(struct cached *cached);

/* Whether the children that are forked from now on have the mapping. Takes NULL. */
void cached_set_inherited(const struct cached *cached, bool inherited);
