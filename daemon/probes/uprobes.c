#include "probes/uprobes.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/event.h"
#include "base/log.h"
#include "base/table.h"
#include "index/paths.h"
#include "probes/allocators.h"
#include "probes/files.h"

/* To close a link is to wait for a grace period, which several threads can do at once. */
#define CLOSERS 8

struct uprobes {
    const struct capture *capture;
    const struct probe_options *options;
    bool of_host;
    struct worker *attacher, *closers[CLOSERS];
    sd_event_source *attached;
    size_t updates, links_closed;
    struct uprobes_status status;
    /* The event loop keeps the links, so that a file system that hangs cannot keep probes on. */
    struct table links;       /* pid → descriptor_list */
    struct table last_update; /* pid → its change, until that is done */
    atomic_bool is_detached;

    /* The attacher's own. */
    struct table sets;       /* pid → a table of the addresses of those that have been attached */
    struct table allocators; /* a hash of a file's identity → its uprobe_set, which may be empty */
};

struct change {
    struct work work;
    struct uprobes *uprobes;
    pid_t pid;
    struct uprobes_status status;
    descriptor_list links;
    atomic_bool has_begun;
};

static pid_t pid_of_links(const struct change *change) {
    return change->uprobes->of_host ? 0 : change->pid;
}

/* On the attacher's thread */

static bool has_seccomp_filter(pid_t pid) {
    AUTO_FREE char *path = xasprintf("/proc/%d/status", pid);
    AUTO_FCLOSE FILE *status = fopen(path, "re");
    AUTO_FREE char *line = NULL;
    for (size_t size = 0; status && getline(&line, &size, status) > 0;)
        if (strcmp(line, "Seccomp:\t2\n") == 0)
            return true;
    return false;
}

static void attach(struct change *change, const struct uprobe_set *set, const char *what) {
    struct uprobes *uprobes = change->uprobes;
    struct table_entry *entry = table_insert(&uprobes->sets, pid_of_links(change));
    entry->pointer = entry->pointer ?: NEW(struct table);
    if (uprobes->is_detached || table_insert(entry->pointer, (uintptr_t)set)->number++)
        return;
    if (set->is_allocator && uprobes->options->returns_are_filtered &&
        has_seccomp_filter(change->pid)) {
        change->status.error = log_refusal(
            -EPERM, "process %d has a seccomp filter, and " RETURNS_ARE_FILTERED, change->pid);
        return;
    }
    int r = capture_attach_uprobes(uprobes->capture, set, pid_of_links(change), &change->links);
    if (r < 0 && r != -ESRCH && !change->status.error)
        change->status.error = log_errno(r, "cannot probe %s in process %d", what, change->pid);
}

static void attach_if_allocator(void *context, const char *path, const char *link) {
    struct change *change = context;
    struct stat file;
    if (stat(link, &file) < 0)
        return;
    uint64_t identity[] = {file.st_dev, file.st_ino, file.st_mtim.tv_sec, file.st_mtim.tv_nsec};
    uint64_t key = XXH3_64bits(identity, sizeof(identity));
    struct uprobe_set *set = table_pointer(&change->uprobes->allocators, key);
    if (!set) {
        int fd = path_open(link);
        if (fd < 0)
            return;
        set = table_insert(&change->uprobes->allocators, key)->pointer = NEW(struct uprobe_set);
        set->fd = fd;
        allocator_find(set, path);
        if (!set->sites.count)
            uprobe_set_clear(set);
    }
    if (set->sites.count)
        attach(change, set, path);
    change->status.found_allocator |= set->sites.count > 0;
}

static void update_run(struct work *work) {
    struct change *change = (struct change *)work;
    const struct probe_options *options = change->uprobes->options;
    change->has_begun = true;
    if (change->uprobes->is_detached)
        return;
    for (const struct probe *probe = options->probes;
         probe < options->probes + options->probe_count; probe++)
        if (probe->type == PROBE_UPROBE)
            attach(change, &probe->uprobes, probe->name);
    if (options->allocations)
        process_visit_files(change->pid, attach_if_allocator, change);
}

static void forget_run(struct work *work) {
    struct change *change = (struct change *)work;
    AUTO_FREE struct table *sets = table_pointer(&change->uprobes->sets, change->pid);
    if (sets)
        table_clear(sets);
    table_remove(&change->uprobes->sets, change->pid);
}

/* On a closer's */

struct closing {
    struct work work;
    int link;
};

static void close_run(struct work *work) {
    close(((struct closing *)work)->link);
    free(work);
}

/* On the event loop's */

static void links_close(struct uprobes *uprobes, descriptor_list *links) {
    while (links->count) {
        struct closing *closing = NEW(struct closing);
        *closing = (struct closing){{.run = close_run}, links->items[--links->count]};
        worker_add(uprobes->closers[uprobes->links_closed++ % CLOSERS], &closing->work);
    }
    VECTOR_FREE(links);
}

static void update_done(struct work *work) {
    AUTO_FREE struct change *change = (struct change *)work;
    struct uprobes *uprobes = change->uprobes;
    uprobes->updates--;
    if (table_pointer(&uprobes->last_update, change->pid) == change)
        table_remove(&uprobes->last_update, change->pid);
    uprobes->status.found_allocator |= change->status.found_allocator;
    uprobes->status.error = uprobes->status.error ?: change->status.error;
    if (uprobes->is_detached) {
        links_close(uprobes, &change->links);
        return;
    }
    struct table_entry *entry = table_insert(&uprobes->links, pid_of_links(change));
    descriptor_list *links = entry->pointer = entry->pointer ?: NEW(descriptor_list);
    VECTOR_FOREACH(link, &change->links)
        VECTOR_PUSH(links, *link);
    VECTOR_FREE(&change->links);
}

static void forget_done(struct work *work) {
    AUTO_FREE struct change *change = (struct change *)work;
    AUTO_FREE descriptor_list *links = table_pointer(&change->uprobes->links, change->pid);
    if (links)
        links_close(change->uprobes, links);
    table_remove(&change->uprobes->links, change->pid);
}

static struct change *change_add(struct uprobes *uprobes, struct work work, pid_t pid) {
    struct change *change = NEW(struct change);
    *change = (struct change){work, uprobes, .pid = pid};
    worker_add(uprobes->attacher, &change->work);
    return change;
}

void uprobes_update(struct uprobes *uprobes, pid_t pid) {
    struct table_entry *last = table_insert(&uprobes->last_update, pid);
    if (last->pointer && !((struct change *)last->pointer)->has_begun)
        return;
    uprobes->updates++;
    last->pointer = change_add(uprobes, (struct work){.run = update_run, .done = update_done}, pid);
}

void uprobes_forget(struct uprobes *uprobes, pid_t pid) {
    table_remove(&uprobes->last_update, pid);
    change_add(uprobes, (struct work){.run = forget_run, .done = forget_done}, pid);
}

void uprobes_detach(struct uprobes *uprobes) {
    uprobes->is_detached = true;
    TABLE_FOREACH(entry, &uprobes->links) {
        links_close(uprobes, entry->pointer);
    }
    table_free_values(&uprobes->links);
}

bool uprobes_busy(const struct uprobes *uprobes) {
    return uprobes->updates;
}

struct uprobes_status uprobes_status(const struct uprobes *uprobes) {
    return uprobes->status;
}

int uprobes_new(sd_event *event, const struct capture *capture, const struct probe_options *options,
                bool of_host, struct uprobes **ret) {
    struct uprobes *uprobes = *ret = NEW(struct uprobes);
    *uprobes = (struct uprobes){capture, options, .of_host = of_host};
    int r = 0;
    for (size_t i = 0; i < CLOSERS && !r; i++)
        r = worker_new("lookback-detach", &uprobes->closers[i]);
    r = r ?: worker_new("lookback-attach", &uprobes->attacher);
    return r ?: worker_attach(uprobes->attacher, event, &uprobes->attached);
}

void uprobes_free(struct uprobes *uprobes) {
    if (!uprobes)
        return;
    sd_event_source_disable_unref(uprobes->attached);
    uprobes_detach(uprobes);
    worker_free(uprobes->attacher);
    for (size_t i = 0; i < CLOSERS; i++)
        worker_free(uprobes->closers[i]);
    TABLE_FOREACH(entry, &uprobes->sets) {
        table_clear(entry->pointer);
    }
    table_free_values(&uprobes->sets);
    table_clear(&uprobes->last_update);
    TABLE_FOREACH(entry, &uprobes->allocators) {
        uprobe_set_clear(entry->pointer);
    }
    table_free_values(&uprobes->allocators);
    free(uprobes);
}
