#include "probes/uprobes.h"

#include <errno.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/event.h"
#include "base/log.h"
#include "base/table.h"
#include "probes/allocators.h"
#include "probes/files.h"

/* To close a link is to wait for a grace period, which several threads can do at once. */
#define CLOSERS 8

struct probed_process {
    descriptor_list links;
    struct table sets; /* the addresses of those that have been attached */
};

struct uprobes {
    const struct capture *capture;
    const struct probe_options *options;
    bool of_host;
    struct worker *attacher, *closers[CLOSERS];
    sd_event_source *attached;
    size_t updates, links_closed;
    struct uprobes_status status;

    /* The attacher's own. */
    struct table processes;  /* by pid */
    struct table allocators; /* a hash of a file's identity → its uprobe_set, which may be empty */
};

struct change {
    struct work work;
    struct uprobes *uprobes;
    pid_t pid;
    struct uprobes_status status;
    descriptor_list closed; /* the links to close */
};

/* On the attacher's thread */

static void attach(struct change *change, const struct uprobe_set *set, const char *what) {
    struct uprobes *uprobes = change->uprobes;
    pid_t pid = uprobes->of_host ? 0 : change->pid;
    struct table_entry *entry = table_insert(&uprobes->processes, pid);
    struct probed_process *process = entry->pointer = entry->pointer ?: NEW(struct probed_process);
    if (table_insert(&process->sets, (uintptr_t)set)->number++)
        return;
    int r = capture_attach_uprobes(uprobes->capture, set, pid, &process->links);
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
        int fd = file_open_regular(link);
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
    for (const struct probe *probe = options->probes;
         probe < options->probes + options->probe_count; probe++)
        if (probe->type == PROBE_UPROBE)
            attach(change, &probe->uprobes, probe->name);
    if (options->allocations)
        process_visit_files(change->pid, attach_if_allocator, change);
}

static void process_forget(struct probed_process *process, descriptor_list *closed) {
    while (process->links.count)
        VECTOR_PUSH(closed, process->links.items[--process->links.count]);
    VECTOR_FREE(&process->links);
    table_clear(&process->sets);
}

static void forget_run(struct work *work) {
    struct change *change = (struct change *)work;
    AUTO_FREE struct probed_process *process =
        table_pointer(&change->uprobes->processes, change->pid);
    if (process)
        process_forget(process, &change->closed);
    table_remove(&change->uprobes->processes, change->pid);
}

static void detach_run(struct work *work) {
    struct change *change = (struct change *)work;
    TABLE_FOREACH(entry, &change->uprobes->processes) {
        process_forget(entry->pointer, &change->closed);
    }
    table_free_values(&change->uprobes->processes);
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

static void change_done(struct work *work) {
    AUTO_FREE struct change *change = (struct change *)work;
    struct uprobes *uprobes = change->uprobes;
    uprobes->updates -= work->run == update_run;
    uprobes->status.found_allocator |= change->status.found_allocator;
    uprobes->status.error = uprobes->status.error ?: change->status.error;
    VECTOR_FOREACH(link, &change->closed) {
        struct closing *closing = NEW(struct closing);
        *closing = (struct closing){{.run = close_run}, *link};
        worker_add(uprobes->closers[uprobes->links_closed++ % CLOSERS], &closing->work);
    }
    VECTOR_FREE(&change->closed);
}

static void change_add(struct uprobes *uprobes, void (*run)(struct work *work), pid_t pid) {
    struct change *change = NEW(struct change);
    *change = (struct change){{.run = run, .done = change_done}, uprobes, .pid = pid};
    worker_add(uprobes->attacher, &change->work);
}

void uprobes_update(struct uprobes *uprobes, pid_t pid) {
    uprobes->updates++;
    change_add(uprobes, update_run, pid);
}

void uprobes_forget(struct uprobes *uprobes, pid_t pid) {
    change_add(uprobes, forget_run, pid);
}

void uprobes_detach(struct uprobes *uprobes) {
    change_add(uprobes, detach_run, 0);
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
    if (uprobes->attacher)
        uprobes_detach(uprobes);
    worker_free(uprobes->attacher);
    for (size_t i = 0; i < CLOSERS; i++)
        worker_free(uprobes->closers[i]);
    TABLE_FOREACH(entry, &uprobes->allocators) {
        uprobe_set_clear(entry->pointer);
    }
    table_free_values(&uprobes->allocators);
    free(uprobes);
}
