#include "naming/containers.h"

#include <sys/utsname.h>
#include <xxhash.h>

#include "base/units.h"
#include "naming/cgroups.h"

#define CONTAINERS_MAX 8192
#define DEADLINE_NS (5 * NS_PER_S)
#define IDLE_WINDOWS 2
/* A runtime may write its file after the container has started, or be rewriting it. */
#define LOOKUPS_MAX 3

struct lookup {
    char id[CONTAINER_ID_DIGITS + 1];
    uid_t owner;
    struct container_names names;
};

struct container {
    struct expiry expiry;
    struct lookup lookup;
    char hostname[HOSTNAME_BYTES + 1];
    unsigned lookups;
    bool is_queued;
};

static uint64_t id_key(struct text id) {
    return XXH3_64bits(id.at, id.length);
}

static void look_up(void *job) {
    struct lookup *lookup = job;
    lookup->names = container_files_read(lookup->id, lookup->owner);
}

static void on_answered(void *context, const void *job) {
    const struct lookup *lookup = job;
    struct container *container =
        table_pointer(&((struct containers *)context)->by_id, id_key(text_of(lookup->id)));
    container->lookup = *lookup;
    container->is_queued = false;
}

void containers_start(struct containers *containers, sd_event *event,
                      const struct window_clock *clock, void (*settled)(void *context),
                      void *context) {
    struct errands_options options = {
        sizeof(struct lookup), DEADLINE_NS, look_up, on_answered, containers, settled, context};
    *containers = (struct containers){clock, .errands = errands_new(event, &options)};
}

void containers_clear(struct containers *containers) {
    errands_free(containers->errands);
    table_free_values(&containers->by_id);
}

static void container_queue(struct containers *containers, struct container *container) {
    if (container->is_queued || *container->lookup.names.name || container->lookups == LOOKUPS_MAX)
        return;
    container->is_queued = true;
    container->lookups++;
    errands_add(containers->errands, &container->lookup);
}

/* NULL outside a container. */
static struct container *container_of(struct containers *containers, const char *cgroup) {
    struct text id = cgroup_container(cgroup);
    struct container *container = id.length ? table_pointer(&containers->by_id, id_key(id)) : NULL;
    if (!container && id.length && containers->by_id.count < CONTAINERS_MAX) {
        container = table_insert(&containers->by_id, id_key(id))->pointer = NEW(struct container);
        memcpy(container->lookup.id, id.at, id.length);
        container->lookup.owner = cgroup_owner(cgroup);
        container_queue(containers, container);
    }
    if (container)
        expiry_touch(&container->expiry, containers->clock);
    return container;
}

/* A hostname says nothing if it is the host's, or the start of the id, as it is by default. */
void containers_note(struct containers *containers, const char *cgroup, const char *hostname) {
    struct container *container = container_of(containers, cgroup);
    struct utsname host;
    if (container && !*container->hostname && uname(&host) == 0 &&
        strncmp(hostname, host.nodename, HOSTNAME_BYTES) != 0 &&
        strncmp(hostname, container->lookup.id, strnlen(hostname, HOSTNAME_BYTES)) != 0)
        memcpy(container->hostname, hostname, HOSTNAME_BYTES);
}

struct container_labels containers_find(struct containers *containers, const char *cgroup) {
    const struct container *container = container_of(containers, cgroup);
    if (!container)
        return (struct container_labels){"", ""};
    const struct container_names *names = &container->lookup.names;
    return (struct container_labels){*names->name ? names->name : container->hostname, names->pod};
}

static bool keep_container(struct table_entry *entry, void *context) {
    struct containers *containers = context;
    struct container *container = entry->pointer;
    if (expiry_advance(&container->expiry, containers->clock, IDLE_WINDOWS) == EXPIRY_FREE)
        return container->is_queued;
    container_queue(containers, container);
    return true;
}

void containers_expire(struct containers *containers) {
    table_retain(&containers->by_id, keep_container, containers, free);
}
