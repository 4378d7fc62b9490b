/* Sizes, loads and attaches the programs. */
#include <errno.h>
#include <malloc.h>
#include <string.h>

#include "base/io.h"
#include "base/log.h"
#include "base/units.h"
#include "capture/internal.h"
#include "capture/period.h"

#define RESUME_TRACEPOINT "sched_exit_tp"
#define RESUME_FUNCTION "finish_task_switch"

/* The stacks that a CPU may walk for waits in one second, as a multiple of the wait budget. A wait
 * takes two walks: the thread's and its waker's. */
#define BURST_BUDGETS 40
/* Long waits that are spared from sampling may take one of so many parts of the budget. */
#define LONG_WAIT_BUDGET_PARTS 2

static uint32_t power_of_two_from(uint64_t least) {
    uint32_t power = 1;
    while (power < least)
        power *= 2;
    return power;
}

/* By the CPUs that are online: a virtual machine with two can have hundreds that are possible. With
 * more CPUs later, the count maps are drained sooner, and the caches hit less often. */
static void size_maps(struct capture *capture) {
    struct programs *programs = capture->programs;
    const struct capture_options *options = &capture->options;
    uint64_t cpus = online_cpus();

    /* Room for what a few seconds can bring if no two records are alike. */
    uint64_t records = cpus * (options->frequency_hz + 4ULL * options->wait_budget + 100);
    records += cpus * probes_records_per_second(capture) / 3; /* which drain it sooner */
    uint32_t room = MAX(3 * records, 8192), entries = options->count_entries ?: room;
    bpf_map__set_max_entries(programs->maps.counts_even, entries);
    bpf_map__set_max_entries(programs->maps.counts_odd, entries);
    programs->rodata->settings.log_entries = room;
    bpf_map__set_max_entries(programs->maps.time_logs, 2 * room);
    bpf_map__set_max_entries(programs->maps.cpus, capture->possible_cpus);
    scratch_size_map(capture);

    bpf_map__set_max_entries(programs->maps.rule_caches, cpus * RULE_CACHE_SLOTS);
    programs->rodata->settings.rule_caches = cpus;

    uint32_t seen_slots = power_of_two_from(MAX(cpus * 8192, 65536));
    bpf_map__set_max_entries(programs->maps.seen, seen_slots);
    programs->rodata->settings.seen_mask = seen_slots - 1;

    uint32_t thread_slots = power_of_two_from(MAX(cpus * 256, 4096));
    bpf_map__set_max_entries(programs->maps.thread_slots, thread_slots);
    programs->rodata->settings.thread_slot_shift = 64 - __builtin_ctz(thread_slots);

    uint32_t ring_bytes = power_of_two_from(MAX(cpus * 128 * KIB, 2 * MIB));
    bpf_map__set_max_entries(programs->maps.events, ring_bytes);
    programs->rodata->settings.ring_wake_bytes = ring_bytes / 8;
}

static void choose_programs(struct capture *capture) {
    struct programs *programs = capture->programs;
    struct btf *kernel = btf__load_vmlinux_btf();
    bool by_tracepoint = kernel && btf__find_by_name_kind(kernel, "btf_trace_" RESUME_TRACEPOINT,
                                                          BTF_KIND_TYPEDEF) > 0;
    capture->resume_hook = by_tracepoint ? "tracepoint" : "kprobe";
    bpf_program__set_autoload(programs->progs.lb_resume, by_tracepoint);
    bpf_program__set_autoload(programs->progs.lb_resume_probe, !by_tracepoint);
    bpf_program__set_autoload(programs->progs.lb_fault, capture->options.faults);
    probes_prepare(capture, kernel);
    btf__free(kernel);
}

/* libbpf_log_explain() says why it fails. */
static int load(struct capture *capture) {
    const struct capture_options *options = &capture->options;
    libbpf_log_begin();
    struct programs *programs = capture->programs = programs__open();
    if (!programs)
        return -errno;

    if (options->cgroup) {
        capture->cgroup = realpath(options->cgroup, NULL);
        int r = capture->cgroup
                    ? scope_path_make(capture->cgroup, &programs->rodata->settings.scope)
                    : -errno;
        if (r < 0)
            return r;
    }
    programs->rodata->settings.sample_period_ns = sample_period_ns(options->frequency_hz);
    struct timespec tick;
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    programs->rodata->settings.tick_ns = tick.tv_nsec;
    programs->rodata->settings.kernel_stack_bytes = sizeof(uint64_t) * options->kernel_frames;
    programs->rodata->settings.burst_walks = (uint64_t)BURST_BUDGETS * options->wait_budget;
    programs->rodata->settings.long_wait_price_ns =
        LONG_WAIT_BUDGET_PARTS * NS_PER_S / options->wait_budget;
    programs->rodata->file_key_secret = options->file_key_secret;
    if (getentropy(programs->rodata->settings.code_secret,
                   sizeof(programs->rodata->settings.code_secret)) < 0)
        return -errno;
    size_maps(capture);
    choose_programs(capture);
    return programs__load(programs);
}

static int map_arrays(struct capture *capture) {
    const struct programs *programs = capture->programs;
    int r = mapped_open(bpf_map__fd(programs->maps.cpus), 0,
                        capture->possible_cpus * sizeof(struct cpu_state), &capture->cpus);
    if (r >= 0)
        r = mapped_open(bpf_map__fd(programs->maps.seen), 0,
                        bpf_map__max_entries(programs->maps.seen) * sizeof(uint64_t),
                        &capture->seen);
    if (r >= 0)
        r = mapped_open(bpf_map__fd(programs->maps.time_logs), 0,
                        bpf_map__max_entries(programs->maps.time_logs) * sizeof(struct count_time),
                        &capture->time_logs);
    if (r >= 0)
        r = mapped_open(bpf_map__fd(programs->maps.memory_copies), 0,
                        offsetof(struct memory_copy, slots), &capture->memory_copy);
    return r < 0 ? log_errno(r, "cannot map the BPF arrays") : 0;
}

/* The compiler may have renamed the function, as finish_task_switch.isra.0 for one. */
static struct bpf_link *attach_resume_probe(struct bpf_program *program) {
    AUTO_FCLOSE FILE *symbols = fopen("/proc/kallsyms", "re");
    char name[128];
    while (symbols && fscanf(symbols, "%*s %*s %127s%*[^\n]", name) == 1) {
        size_t length = strcspn(name, ".");
        if (length == strlen(RESUME_FUNCTION) && !strncmp(name, RESUME_FUNCTION, length) &&
            !strstr(name, ".cold"))
            return bpf_program__attach_kprobe(program, false, name);
    }
    if (symbols)
        errno = ENOENT;
    return NULL;
}

static int attach(struct capture *capture) {
    struct programs *programs = capture->programs;
    /* Those that create a thread's state come after those that keep it. */
    const struct {
        struct bpf_program *program;
        struct bpf_link **link;
    } hooks[] = {
        {programs->progs.lb_resume, &programs->links.lb_resume},
        {programs->progs.lb_resume_probe, &programs->links.lb_resume_probe},
        {programs->progs.lb_waking, &programs->links.lb_waking},
        {programs->progs.lb_signal, &programs->links.lb_signal},
        {programs->progs.lb_exit, &programs->links.lb_exit},
        {programs->progs.lb_fork, &programs->links.lb_fork},
        {programs->progs.lb_exec, &programs->links.lb_exec},
        {programs->progs.lb_mapping, &programs->links.lb_mapping},
        {programs->progs.lb_moved, &programs->links.lb_moved},
        {programs->progs.lb_sweep, &programs->links.lb_sweep},
    };
    for (size_t i = 0; i < LENGTH(hooks); i++) {
        struct bpf_program *program = hooks[i].program;
        if (!bpf_program__autoload(program))
            continue;
        bool probe = program == programs->progs.lb_resume_probe;
        *hooks[i].link = probe ? attach_resume_probe(program) : bpf_program__attach(program);
        if (!*hooks[i].link)
            return log_errno(-errno, "cannot attach to %s",
                             probe ? RESUME_FUNCTION " with a kprobe"
                                   : bpf_program__section_name(program));
    }
    return probes_attach(capture) ?: samplers_update(capture);
}

static int capture_new(const struct capture_options *options, struct capture **ret) {
    descriptor_limit_raise(); /* each CPU takes two */
    int cpus = libbpf_num_possible_cpus();
    if (cpus < 0)
        return cpus;
    struct capture *capture = *ret = NEW(struct capture);
    capture->options = *options;
    capture->possible_cpus = cpus;
    capture->samplers = xcalloc(cpus, sizeof(struct sampler));
    return 0;
}

char *capture_check(const struct capture_options *options) {
    AUTO(capture) *capture = NULL;
    int r = capture_new(options, &capture);
    if (r < 0)
        return xasprintf("cannot count the CPUs: %s", strerror(-r));
    if ((r = load(capture)) < 0)
        return libbpf_log_explain(r);

    /* This is the only hook that a kernel may lack, so it is the only one that is tried. */
    struct programs *programs = capture->programs;
    struct bpf_program *probe = programs->progs.lb_resume_probe;
    if (bpf_program__autoload(probe) &&
        !(programs->links.lb_resume_probe = attach_resume_probe(probe)))
        return xasprintf("cannot attach to " RESUME_FUNCTION " with a kprobe: %s", strerror(errno));
    return NULL;
}

int capture_start(const struct capture_options *options, struct capture **ret) {
    AUTO(capture) *capture = NULL;
    int r = capture_new(options, &capture);
    if (r < 0)
        return log_errno(r, "cannot count the CPUs");
    if ((r = load(capture)) < 0) {
        AUTO_FREE char *cause = libbpf_log_explain(r);
        return log_refusal(r, "%s (" CAPTURE_LOAD_REMEDY ")", cause);
    }
    if ((r = map_arrays(capture)) < 0 || (r = scratch_provide(capture)) < 0 ||
        (r = drain_open(capture)) < 0 || (r = probes_set_scope(capture)) < 0)
        return r;

    if (getenv("LOOKBACK_DISTRUST_MAPPINGS") || !mapping_walk_agrees(capture)) {
        log_warning("this kernel keeps its mappings in a way that this version cannot read; "
                    "user stacks will end in their first file");
        controls_of(capture)->distrust_maple_walk = true;
    }
    if ((r = attach(capture)) < 0)
        return r;
    /* libbpf has freed some 10 MiB, such as the kernel's types, from the middle of the heap. */
    malloc_trim(0);
    *ret = MOVE(capture);
    return 0;
}

void capture_free(struct capture *capture) {
    if (!capture)
        return;
    samplers_close(capture);
    VECTOR_FOREACH(link, &capture->probe_links)
        close(*link);
    VECTOR_FREE(&capture->probe_links);
    ring_buffer__free(capture->ring);
    mapped_close(&capture->cpus);
    mapped_close(&capture->seen);
    mapped_close(&capture->time_logs);
    mapped_close(&capture->memory_copy);
    programs__destroy(capture->programs);
    free(capture->cgroup);
    free(capture);
}

/* The kernel's own figure; before 6.4 an estimate from the map's sizes. */
static uint64_t map_bytes(const struct bpf_map *map) {
    AUTO_FREE char *path = xasprintf("/proc/self/fdinfo/%d", bpf_map__fd(map));
    AUTO_FCLOSE FILE *info = fopen(path, "re");
    char line[128];
    while (info && fgets(line, sizeof(line), info))
        if (!strncmp(line, "memlock:", strlen("memlock:")))
            return strtoull(line + strlen("memlock:"), NULL, 10);
    return 0;
}

struct capture_status capture_status(const struct capture *capture) {
    struct capture_status status = {
        .cpus = capture_cpus(capture),
        .resume_hook = capture->resume_hook,
        .cgroup_missing = capture->cgroup && access(capture->cgroup, F_OK) < 0 && errno == ENOENT,
        .mappings_trusted = !controls_of(capture)->distrust_maple_walk,
    };
    for (unsigned cpu = 0; cpu < capture->possible_cpus; cpu++)
        for (int loss = 0; loss < LOSS_COUNT; loss++)
            status.losses[loss] += cpu_state_of(capture, cpu)->losses[loss];

    struct bpf_program *program;
    bpf_object__for_each_program(program, capture->programs->obj) {
        struct bpf_prog_info info = program_info(program);
        status.recursion_misses += info.recursion_misses;
        status.run_ns += info.run_time_ns;
    }
    struct bpf_map *map;
    bpf_object__for_each_map(map, capture->programs->obj) {
        status.map_bytes += map_bytes(map);
    }
    status.map_bytes += scratch_bytes(capture);
    if (capture->has_frame_cache)
        status.map_bytes += FRAME_CACHE_SLOTS * sizeof(struct cached_frames);
    return status;
}
