/* What the files of this folder share. */
#pragma once

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>

#include "bpf/abi/requests.h"
#include "capture/capture.h"
#include "capture/scope.h"

/* The generated header uses the types above. */
#include "bpf/lookback.skel.h"

/* The perf events of one CPU. */
struct sampler {
    bool open;
    int clock_fd, faults_fd; /* while it is open; the second may be negative */
    uint64_t enabled_ns;
};

struct mapped {
    void *memory;
    size_t size;
};

struct capture {
    struct programs *programs;
    struct capture_options options;
    const char *resume_hook;
    char *cgroup; /* the option as an absolute path without links */

    unsigned possible_cpus;
    struct sampler *samplers;
    int sampler_error; /* of the last update */
    struct {
        uint32_t value_size, entries; /* of each */
        unsigned count;
    } scratch_blocks;
    struct mapped cpus, seen, time_logs, memory_copy;
    bool has_frame_cache;
    descriptor_list probe_links;

    struct ring_buffer *ring;
    const struct capture_sink *sink; /* while the ring is read */
    int64_t read_budget_bytes;       /* how much more one reading may consume */
    uint64_t lost_drained[COUNT_KINDS];

    int64_t quota_adjusted_ns;
    uint64_t quota_adjusted_waits;
};

/* Map part of an array map; `offset` is a multiple of the page size. */
int mapped_open(int map_fd, size_t offset, size_t size, struct mapped *ret);
void mapped_close(struct mapped *mapped);

/* While a thread reads or writes a map by a system call, the kernel skips the programs of kprobes
 * and perf events on its CPU, also if that thread is preempted. So where calls are counted, this
 * gives the thread a real-time priority until the end of the block. */
#define MAP_ACCESS(capture) \
    CLEANUP(map_access_end) UNUSED bool is_raised = map_access_begin(capture)
bool map_access_begin(const struct capture *capture);
void map_access_end(const bool *is_raised);

/* Take over libbpf's messages, and forget the earlier ones. */
void libbpf_log_begin(void);
/* Why loading has just failed with `error`. The caller frees the sentence. */
char *libbpf_log_explain(int error);

int drain_open(struct capture *capture);

/* The programs' working memory. The first is for before they are loaded. The second keeps it ahead
 * of the CPUs that come online, and logs why it fails. */
void scratch_size_map(struct capture *capture);
int scratch_provide(struct capture *capture);
uint64_t scratch_bytes(const struct capture *capture);

/* All zeroes for one that is not loaded. */
static inline struct bpf_prog_info program_info(const struct bpf_program *program) {
    struct bpf_prog_info info = {0};
    uint32_t size = sizeof(info);
    if (bpf_program__autoload(program))
        bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size);
    return info;
}

static inline unsigned online_cpus(void) {
    return MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
}

/* Open the events of each online CPU that has none that works. */
int samplers_update(struct capture *capture);
void samplers_close(struct capture *capture);

/* Start a timer that the kernel has throttled. */
void sampler_restart(struct capture *capture, unsigned cpu);

/* The steps for the options' probes, if there are any. The first is for before the programs are
 * loaded, and the others log why they fail. */
void probes_prepare(struct capture *capture, const struct btf *kernel);
int probes_set_scope(struct capture *capture);
int probes_attach(struct capture *capture);
/* That they can add on one CPU. */
unsigned probes_records_per_second(const struct capture *capture);

/* True if the programs read this kernel's mappings as the kernel does. */
bool mapping_walk_agrees(struct capture *capture);

static inline struct cpu_state *cpu_state_of(const struct capture *capture, unsigned cpu) {
    return (struct cpu_state *)capture->cpus.memory + cpu;
}

static inline struct controls *controls_of(const struct capture *capture) {
    return &capture->programs->data_controls->controls;
}
