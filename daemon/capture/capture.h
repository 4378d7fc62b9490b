/* The kernel's side of a recording: loads and attaches the BPF programs, and hands over what they
 * count, raw. Nothing here blocks. For one thread, except where a function takes a descriptor. */
#pragma once

#include "base/memory.h"
#include "bpf/abi/events.h"
#include "bpf/abi/files.h"
#include "bpf/abi/lifetime.h"
#include "bpf/abi/runtimes.h"
#include "bpf/abi/siphash.h"
#include "bpf/abi/state.h"
#include "bpf/abi/targets.h"
#include "capture/probes.h"

struct capture_options {
    const char *cgroup; /* a cgroup v2 directory, or NULL for the whole host */
    unsigned frequency_hz;
    unsigned kernel_frames; /* the most that the kernel unwinds of its own stack */
    bool faults;
    unsigned wait_budget;   /* waits to record in a second on each CPU */
    unsigned count_entries; /* 0: from the number of CPUs */
    uint64_t table_bytes;   /* the most for unwind tables; 0: from the host's memory */
    struct siphash_key file_key_secret;
    const struct probe_options *probes; /* NULL in the service; outlives the capture */
};

/* Whatever a callback is given is borrowed for the call. */
struct capture_sink {
    void *context;
    void (*stack)(void *context, const struct stack_event *event);
    void (*thread)(void *context, const struct thread_event *event, const char *cgroup);
    void (*file)(void *context, const struct file_event *event, const char *path);
    void (*scan)(void *context, const struct scan_event *event);
    void (*sleeper)(void *context, const struct sleeper_event *event);
    void (*exit)(void *context, const struct exit_event *event);
    /* The value's last_time leads into `log`. */
    void (*count)(void *context, const struct count_key *key, const struct count_value *value,
                  const struct count_time *log);
    /* Weight that found no room in the count maps. */
    void (*lost)(void *context, enum count_kind kind, uint64_t weight);
    void (*swept)(void *context, const struct sweep_row *row);
    void (*code)(void *context, const struct code_event *event);
    void (*process)(void *context, const struct process_event *event);
    void (*target)(void *context, const struct target_event *event, const char *path);
    void (*exec)(void *context, const struct exec_event *event);
    void (*end)(void *context, const struct end_event *event);
    void (*new_code)(void *context, const struct new_code_event *event);
};

struct capture;

#define CAPTURE_LOAD_REMEDY "run with LOOKBACK_DEBUG=1 for the whole log, and report it"

/* Load the programs and unload them, recording nothing. Returns NULL if the kernel accepts them, or
 * else one line with the cause, which the caller frees. */
char *capture_check(const struct capture_options *options);

/* Counting has begun when this returns. Logs why it fails. */
int capture_start(const struct capture_options *options, struct capture **ret);
void capture_free(struct capture *capture);
DEFINE_AUTO(capture)

/* Readable when events should not wait for the next drain. */
int capture_event_fd(const struct capture *capture);
void capture_read_events(struct capture *capture, const struct capture_sink *sink);

/* Hand over every count since the last drain, once, after the events that explain it. */
int capture_drain(struct capture *capture, const struct capture_sink *sink);

/* Whether the count map or its log is half full. The event descriptor turns readable at that point.
 */
bool capture_needs_drain(const struct capture *capture);

/* Hand over a row for each thread. */
int capture_sweep(struct capture *capture, const struct capture_sink *sink, enum sweep_mode mode);

/* Call every second or two: holds waits to their budget, and samples CPUs that have come online. */
void capture_maintain(struct capture *capture);

/* Have a stack, thread or target sent again at its next use. */
void capture_forget_hash(struct capture *capture, uint64_t hash);

struct capture_status {
    unsigned cpus; /* being sampled */
    const char *resume_hook;
    bool cgroup_missing; /* it is recorded again as soon as it is made */
    bool mappings_trusted;
    uint64_t losses[LOSS_COUNT];
    uint64_t recursion_misses;
    uint64_t run_ns; /* of the programs, while the kernel's statistics were on */
    uint64_t map_bytes;
};

struct capture_status capture_status(const struct capture *capture);
unsigned capture_cpus(const struct capture *capture);

/* Files */

int capture_set_file(struct capture *capture, uint64_t key, const struct file_entry *entry);
void capture_remove_file(struct capture *capture, uint64_t key);
/* `key` is a build's number or a process's hash. */
int capture_set_runtime(struct capture *capture, uint64_t key, const struct runtime_entry *entry);
void capture_remove_runtime(struct capture *capture, uint64_t key);

/* Requests */

/* Announce the files that a task has mapped, if it still exists. */
void capture_scan_files(struct capture *capture, const struct task_handle *task);

/* "function+0x1a/0x80", with " [module]" where it is in one; "0x…" if it has no name. Valid until
 * the next call. */
const char *capture_name_address(struct capture *capture, uint64_t address);

/* Whether a main thread is still that of the process with this hash, and is in scope. */
bool capture_process_is_recorded(struct capture *capture, const struct task_handle *task,
                                 uint64_t process);

/* The descriptors that a child needs for the three functions below. */
struct capture_fds {
    int file_key, descriptor, walk_sleeper, memory_copy;
};

struct capture_fds capture_fds(const struct capture *capture);

/* The key of the file that the caller has mapped at an address, or 0. */
uint64_t capture_file_key(int file_key_fd, const void *address);

/* For one caller at a time. */
struct descriptor_target capture_describe_descriptor(struct capture *capture,
                                                     const struct task_handle *task, uint32_t fd);

struct sleeper {
    struct task_handle task;
    uint64_t registers;
    uint64_t switches;
};

/* Have a sleeper_event sent for each of these threads that still sleeps. This one reads their
 * memory and can block for ever, so it is for a child. */
int capture_read_sleepers(const struct capture_fds *fds, const struct sleeper *sleepers,
                          size_t count);

/* How many sleepers the last such child has finished. Resets the count. */
size_t capture_take_sleepers_done(struct capture *capture);
