/* What a capture for `lookback record` has besides the service's: its scope, and its probes. */
#pragma once

#include <sched.h>

#include "base/vector.h"
#include "bpf/abi/probes.h"

struct capture;

enum probe_type {
    PROBE_TRACEPOINT, /* as a raw one */
    PROBE_EVENT,      /* a tracepoint, as a perf event */
    PROBE_SYSCALL,    /* the same for one system call */
    PROBE_KPROBE,
    PROBE_UPROBE,
};

struct uprobe_site {
    uint64_t offset;
    int32_t jump; /* these two are as in a cookie */
    uint16_t number;
};

/* Functions of one file. */
struct uprobe_set {
    int fd;
    bool is_allocator;
    VECTOR(struct uprobe_site) sites;
};

/* An event whose calls are counted. */
struct probe {
    const char *name; /* as it was typed */
    enum probe_type type;
    char *place;               /* the tracepoint without its category, or the kernel's function */
    uint64_t event_id;         /* of a perf event */
    int only_syscall;          /* as in a cookie */
    struct uprobe_set uprobes; /* which capture_attach_uprobes() attaches */
};

struct probe_options {
    const pid_t *pids; /* record these processes, and those that they start */
    size_t pid_count;
    pid_t launcher;        /* or the child of this process, from its exec */
    const cpu_set_t *cpus; /* only on these; NULL for all */
    size_t cpus_size;
    bool samples_cpu, allocations, brk, mmap;
    bool returns_are_filtered;                  /* see kernel_version_filters_returns() */
    bool is_preemptible;                        /* see kernel_version_preempts_tracepoints() */
    uint64_t syscall_enter_id, syscall_exit_id; /* the events of all system calls, for growth */
    struct probe probes[PROBES_MAX];
    size_t probe_count;
};

bool probe_options_have_uprobes(const struct probe_options *options);
/* Whether any is in the kernel. */
bool probe_options_have_events(const struct probe_options *options);
bool probe_options_have_cpu(const struct probe_options *options, unsigned cpu);
/* Whether it is one of `pids`, or there is a command. */
bool probe_options_name_process(const struct probe_options *options, pid_t pid);

/* Probes count nothing until `is_counting` is set. */
struct probe_controls *capture_probe_controls(const struct capture *capture);

/* Calls for which the kernel did not run a probe's program, lest it recurse. Before Linux 6.7 it
 * does not count those of kprobes and of perf events. */
uint64_t capture_missed_calls(const struct capture *capture);

typedef VECTOR(int) descriptor_list;

/* Probe one process, or with pid 0 all, for as long as the descriptors that this adds to `links`
 * are open. Any thread may call it. It reads the file, and so may block; closing them takes tens of
 * milliseconds each. */
int capture_attach_uprobes(const struct capture *capture, const struct uprobe_set *set, pid_t pid,
                           descriptor_list *links);

/* Visit each sampled allocation that has not been freed. Those for which `keep` returns false are
 * forgotten. */
int capture_read_held(struct capture *capture,
                      bool (*keep)(void *context, const struct held_key *key,
                                   const struct held_allocation *allocation),
                      void *context);
