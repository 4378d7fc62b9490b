/* Loads and attaches the programs of bpf/probes.h. */
#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/log.h"
#include "capture/internal.h"

#define HELD_BATCH 1024
#define PERF_PROBE_IS_RETURN 1 /* in `config` */

static bool has_growth(const struct probe_options *options) {
    return options->brk || options->mmap;
}

bool probe_options_have_uprobes(const struct probe_options *options) {
    bool found = options->allocations;
    for (size_t i = 0; i < options->probe_count; i++)
        found |= options->probes[i].type == PROBE_UPROBE;
    return found;
}

bool probe_options_have_events(const struct probe_options *options) {
    bool found = has_growth(options);
    for (size_t i = 0; i < options->probe_count; i++)
        found |= options->probes[i].type != PROBE_UPROBE;
    return found;
}

bool probe_options_have_cpu(const struct probe_options *options, unsigned cpu) {
    return !options->cpus || CPU_ISSET_S(cpu, options->cpus_size, options->cpus);
}

bool probe_options_name_process(const struct probe_options *options, pid_t pid) {
    bool found = options->launcher;
    for (size_t i = 0; i < options->pid_count; i++)
        found |= options->pids[i] == pid;
    return found;
}

static struct bpf_program *program_of_probe(const struct capture *capture, enum probe_type type,
                                            size_t number) {
    const struct programs *programs = capture->programs;
    if (type != PROBE_TRACEPOINT)
        return type == PROBE_EVENT     ? programs->progs.lb_event
               : type == PROBE_SYSCALL ? programs->progs.lb_syscall
               : type == PROBE_KPROBE  ? programs->progs.lb_kprobe
                                       : programs->progs.lb_uprobe;
    AUTO_FREE char *name = xasprintf("lb_tracepoint_%zu", number);
    return bpf_object__find_program_by_name(programs->obj, name);
}

/* 0 if the kernel lacks it. */
static uint32_t attach_type_named(const struct btf *kernel, const char *name) {
    int id = kernel ? btf__find_by_name_kind(kernel, "bpf_attach_type", BTF_KIND_ENUM) : -ENOENT;
    const struct btf_type *type = id > 0 ? btf__type_by_id(kernel, id) : NULL;
    for (int i = 0; type && i < btf_vlen(type); i++)
        if (!strcmp(btf__name_by_offset(kernel, btf_enum(type)[i].name_off), name))
            return btf_enum(type)[i].val;
    return 0;
}

static bool samples_bytes(const struct probe_options *options) {
    return options->allocations || has_growth(options);
}

static void size_probe_maps(struct capture *capture, const struct probe_options *options) {
    struct programs *programs = capture->programs;
    bpf_map__set_max_entries(programs->maps.probe_cpus, capture->possible_cpus);
    if (programs->rodata->settings.probes.follows_pids)
        bpf_map__set_max_entries(programs->maps.followed, FOLLOWED_WORDS);
    bpf_map__set_max_entries(programs->maps.python_threads, PYTHON_THREADS);
    if (options->probe_count)
        bpf_map__set_max_entries(programs->maps.last_calls, LAST_CALLS);
    if (samples_bytes(options))
        bpf_map__set_max_entries(programs->maps.byte_samplers,
                                 capture->possible_cpus * BYTE_SAMPLERS);
    if (options->allocations)
        bpf_map__set_max_entries(programs->maps.held_blocks, HELD_MAX);
}

void probes_prepare(struct capture *capture, const struct btf *kernel) {
    static const struct probe_options none;
    const struct probe_options *options = capture->options.probes ?: &none;
    struct programs *programs = capture->programs;
    for (enum probe_type type = 0; type <= PROBE_UPROBE; type++)
        for (size_t i = 0; i < PROBES_MAX; i++)
            bpf_program__set_autoload(program_of_probe(capture, type, i), false);
    for (size_t i = 0; i < options->probe_count; i++)
        bpf_program__set_autoload(program_of_probe(capture, options->probes[i].type, i), true);
    bpf_program__set_autoload(programs->progs.lb_allocator, options->allocations);
    bpf_program__set_autoload(programs->progs.lb_free, options->allocations);
    bpf_program__set_autoload(programs->progs.lb_call_enter, has_growth(options));
    bpf_program__set_autoload(programs->progs.lb_call_exit, has_growth(options));
    bpf_program__set_autoload(programs->progs.lb_mapping,
                              options->allocations || options->launcher);
    bpf_program__set_autoload(programs->progs.lb_moved,
                              capture->options.cgroup && probe_options_have_uprobes(options));
    if (options == &none)
        return;

    /* A kernel with sessions, from Linux 6.13, attaches all probes of a file at once, and can spare
     * a call of malloc() the probe on its return. */
    uint32_t session = attach_type_named(kernel, "BPF_TRACE_UPROBE_SESSION");
    uint32_t many = session ? attach_type_named(kernel, "BPF_TRACE_UPROBE_MULTI") : 0;
    bpf_program__set_expected_attach_type(programs->progs.lb_uprobe, many);
    bpf_program__set_expected_attach_type(programs->progs.lb_free, many);
    bpf_program__set_expected_attach_type(programs->progs.lb_allocator, session);
    programs->rodata->settings.probes = (struct probe_settings){
        .follows_pids = options->launcher || options->pid_count,
        .launcher_pid = options->launcher,
        .has_uprobes = probe_options_have_uprobes(options),
        .has_allocators = options->allocations,
        .has_brk = options->brk,
        .has_mmap = options->mmap,
        .has_sessions = session != 0,
    };
    size_probe_maps(capture, options);
}

unsigned probes_records_per_second(const struct capture *capture) {
    const struct probe_options *options = capture->options.probes;
    if (!options)
        return 0;
    return (samples_bytes(options) ? BYTES_BUDGET : 0) +
           (options->probe_count ? options->probe_count * CALLS_BUDGET + NEW_PLACES_BUDGET : 0);
}

int probes_set_scope(struct capture *capture) {
    const struct probe_options *options = capture->options.probes;
    for (unsigned cpu = 0; options && cpu < capture->possible_cpus; cpu++)
        cpu_state_of(capture, cpu)->is_left_out = !probe_options_have_cpu(options, cpu);
    int map = bpf_map__fd(capture->programs->maps.followed);
    for (size_t i = 0; options && i < options->pid_count; i++) {
        uint32_t index = options->pids[i] / 64;
        uint64_t word;
        int r = bpf_map_lookup_elem(map, &index, &word);
        word |= UINT64_C(1) << options->pids[i] % 64;
        if (r < 0 || (r = bpf_map_update_elem(map, &index, &word, BPF_ANY)) < 0)
            return log_errno(r, "cannot follow process %d", options->pids[i]);
    }
    return 0;
}

/* Attaching */

/* The type of the kernel's perf events for "kprobe" or "uprobe"; -EOPNOTSUPP if it has none. */
static int perf_probe_type(const char *name) {
    AUTO_FREE char *path = xasprintf("/sys/bus/event_source/devices/%s/type", name);
    return (int)io_read_number(path, -EOPNOTSUPP);
}

/* Returns the link, which holds the event. A probe that is made this way has no name in tracefs,
 * and so nothing of it can outlast us. Its program runs on every CPU, whichever the event is on. */
static int perf_attach(struct perf_event_attr attributes, pid_t pid,
                       const struct bpf_program *program, uint64_t cookie) {
    if ((int)attributes.type < 0)
        return (int)attributes.type;
    attributes.size = sizeof(attributes);
    AUTO_CLOSE int event = (int)syscall(SYS_perf_event_open, &attributes, pid ?: -1,
                                        pid ? -1 : sched_getcpu(), -1, PERF_FLAG_FD_CLOEXEC);
    if (event < 0)
        return -errno;
    LIBBPF_OPTS(bpf_link_create_opts, link, .perf_event.bpf_cookie = cookie);
    return bpf_link_create(bpf_program__fd(program), event, BPF_PERF_EVENT, &link);
}

/* The event stays disabled, which spares perf its counting and does not stop the program. */
static int event_attach(uint64_t id, const struct bpf_program *program, uint64_t cookie) {
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_TRACEPOINT, .config = id, .disabled = true};
    return perf_attach(attributes, 0, program, cookie);
}

static int probe_attach(const struct capture *capture, const struct probe *probe, size_t number) {
    const struct bpf_program *program = program_of_probe(capture, probe->type, number);
    if (probe->type == PROBE_TRACEPOINT)
        return bpf_raw_tracepoint_open(probe->place, bpf_program__fd(program));
    if (probe->type != PROBE_KPROBE) {
        union event_cookie cookie = {.number = number, .only_syscall = probe->only_syscall};
        return event_attach(probe->event_id, program, cookie.word);
    }
    struct perf_event_attr of_kprobe = {.type = perf_probe_type("kprobe"),
                                        .kprobe_func = (uintptr_t)probe->place};
    return perf_attach(of_kprobe, 0, program, number);
}

static int refuse_probe(const struct probe *probe, int error) {
    if (probe->type == PROBE_KPROBE && error == -EOPNOTSUPP)
        return log_refusal(error, "%s: this kernel has no kprobes (CONFIG_KPROBE_EVENTS)",
                           probe->name);
    if (probe->type == PROBE_KPROBE && (error == -EINVAL || error == -ENOENT))
        return log_refusal(error,
                           "%s: the kernel refuses to probe it, since it could recurse there or "
                           "the code is gone",
                           probe->name);
    if ((probe->type == PROBE_TRACEPOINT && error == -ENOENT) ||
        (probe->type == PROBE_EVENT && error == -EINVAL))
        return log_refusal(
            error, "%s is a dynamic event: name its function with kprobe: or uprobe:", probe->name);
    return log_errno(error, "cannot attach to %s", probe->name);
}

static int links_add(descriptor_list *links, int link) {
    if (link >= 0)
        VECTOR_PUSH(links, link);
    return MIN(link, 0);
}

static int growth_attach(struct capture *capture, const struct probe_options *options) {
    const struct programs *programs = capture->programs;
    descriptor_list *links = &capture->probe_links;
    int r =
        links_add(links, event_attach(options->syscall_exit_id, programs->progs.lb_call_exit, 0))
            ?: links_add(links,
                         event_attach(options->syscall_enter_id, programs->progs.lb_call_enter, 0));
    return r < 0 ? log_errno(r, "cannot attach to system calls") : 0;
}

int probes_attach(struct capture *capture) {
    const struct probe_options *options = capture->options.probes;
    for (size_t i = 0; options && i < options->probe_count; i++) {
        if (options->probes[i].type == PROBE_UPROBE)
            continue;
        int link = probe_attach(capture, &options->probes[i], i);
        if (link < 0)
            return refuse_probe(&options->probes[i], link);
        VECTOR_PUSH(&capture->probe_links, link);
    }
    return options && has_growth(options) ? growth_attach(capture, options) : 0;
}

static uint64_t cookie_of(const struct uprobe_site *site, pid_t pid, bool is_return) {
    union uprobe_cookie cookie = {
        .pid = pid, .number = site->number, .is_return = is_return, .jump = site->jump};
    return cookie.word;
}

/* The start of `union bpf_attr`, for a link of many uprobes. The headers of Linux 6.1 lack it. */
struct many_attributes {
    uint32_t program_fd, target_fd, attach_type, link_flags;
    uint64_t path, offsets, counter_offsets, cookies;
    uint32_t count, flags, pid, unused;
};

/* Sites of one file that have the same program. */
struct site_group {
    const struct bpf_program *program;
    bool has_returns;
    const char *path;
    VECTOR(struct uprobe_site) sites;
};

static int attach_at_once(const struct site_group *group, pid_t pid) {
    AUTO_FREE uint64_t *offsets = xcalloc(group->sites.count, sizeof(*offsets));
    AUTO_FREE uint64_t *cookies = xcalloc(group->sites.count, sizeof(*cookies));
    for (size_t i = 0; i < group->sites.count; i++) {
        offsets[i] = group->sites.items[i].offset;
        cookies[i] = cookie_of(&group->sites.items[i], pid, false);
    }
    struct many_attributes attributes = {
        .program_fd = bpf_program__fd(group->program),
        .attach_type = bpf_program__expected_attach_type(group->program),
        .path = (uintptr_t)group->path,
        .offsets = (uintptr_t)offsets,
        .cookies = (uintptr_t)cookies,
        .count = group->sites.count,
        .pid = pid,
    };
    int link = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof(attributes));
    return link < 0 ? -errno : link;
}

static int attach_group(const struct site_group *group, pid_t pid, descriptor_list *links) {
    if (group->sites.count && bpf_program__expected_attach_type(group->program))
        return links_add(links, attach_at_once(group, pid));

    struct perf_event_attr attributes = {.type = perf_probe_type("uprobe"),
                                         .uprobe_path = (uintptr_t)group->path};
    int r = 0;
    VECTOR_FOREACH(site, &group->sites) {
        /* The return first, so that no call is seen without it. */
        for (int is_return = group->has_returns; !r && is_return >= 0; is_return--) {
            attributes.config = is_return ? PERF_PROBE_IS_RETURN : 0;
            attributes.probe_offset = site->offset;
            r = links_add(links, perf_attach(attributes, pid, group->program,
                                             cookie_of(site, pid, is_return)));
        }
    }
    return r;
}

int capture_attach_uprobes(const struct capture *capture, const struct uprobe_set *set, pid_t pid,
                           descriptor_list *links) {
    const struct programs *programs = capture->programs;
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", set->fd);
    struct site_group entries = {
        set->is_allocator ? programs->progs.lb_free : programs->progs.lb_uprobe, .path = path};
    struct site_group calls = {programs->progs.lb_allocator, .has_returns = true, .path = path};
    VECTOR_FOREACH(site, &set->sites) {
        struct site_group *group =
            set->is_allocator && site->number != CALL_FREE ? &calls : &entries;
        VECTOR_PUSH(&group->sites, *site);
    }
    /* No block must be seen before its free can be. */
    int r = attach_group(&entries, pid, links) ?: attach_group(&calls, pid, links);
    VECTOR_FREE(&entries.sites);
    VECTOR_FREE(&calls.sites);
    return r;
}

/* Results */

struct probe_controls *capture_probe_controls(const struct capture *capture) {
    return &capture->programs->data_probes->probe_controls;
}

uint64_t capture_missed_calls(const struct capture *capture) {
    const struct probe_options *options = capture->options.probes;
    uint64_t missed = 0;
    unsigned types_seen = 0;
    for (size_t i = 0; i < options->probe_count; i++) {
        enum probe_type type = options->probes[i].type;
        if (type == PROBE_TRACEPOINT || !(types_seen & 1U << type))
            missed += program_info(program_of_probe(capture, type, i)).recursion_misses;
        types_seen |= 1U << type;
    }
    if (has_growth(options))
        missed += program_info(capture->programs->progs.lb_call_exit).recursion_misses;
    return missed;
}

static int held_read(const struct capture *capture, int map, uint32_t *bucket,
                     struct held_key *keys, struct held_allocation *values, uint32_t *count) {
    MAP_ACCESS(capture);
    return bpf_map_lookup_batch(map, bucket, bucket, keys, values, count, NULL);
}

static void held_forget(struct capture *capture, int map, const struct held_key *keys,
                        uint32_t count) {
    MAP_ACCESS(capture);
    for (uint32_t i = 0; i < count; i++)
        if (bpf_map_delete_elem(map, &keys[i]) == 0)
            __atomic_fetch_sub(&capture_probe_controls(capture)->held, 1, __ATOMIC_RELAXED);
}

int capture_read_held(struct capture *capture,
                      bool (*keep)(void *context, const struct held_key *key,
                                   const struct held_allocation *allocation),
                      void *context) {
    int map = bpf_map__fd(capture->programs->maps.held_blocks);
    AUTO_FREE struct held_key *keys = xcalloc(HELD_BATCH, sizeof(*keys));
    AUTO_FREE struct held_allocation *values = xcalloc(HELD_BATCH, sizeof(*values));
    for (uint32_t bucket = 0;;) {
        uint32_t count = HELD_BATCH;
        int r = held_read(capture, map, &bucket, keys, values, &count);
        if (r < 0 && r != -ENOENT)
            return log_errno(r, "cannot read the allocations that are held");
        uint32_t unwanted = 0;
        for (uint32_t i = 0; i < count; i++)
            if (!keep(context, &keys[i], &values[i]))
                keys[unwanted++] = keys[i];
        held_forget(capture, map, keys, unwanted);
        if (r == -ENOENT)
            return 0;
    }
}
