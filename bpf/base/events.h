/* Sends events to the daemon, and remembers which hashes it has been sent. */
#pragma once

#include "bpf/abi/events.h"
#include "bpf/base/cpus.h"

/* Hashes that the daemon knows, each in the slot that its low bits name. When two share a slot
 * they are sent again, and nothing is lost. */
DEFINE_MAP(seen, BPF_MAP_TYPE_ARRAY, __u32, __u64, 1, BPF_F_MMAPABLE);

/* No program here runs in NMI context: cpu-clock samples come from a timer interrupt. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096);
} events SEC(".maps");

INLINE __u64 *seen_slot(__u64 hash) {
    __u32 slot = hash & settings.seen_mask;
    return bpf_map_lookup_elem(&seen, &slot);
}

/* An event that is not urgent waits for the next drain, unless the ring is filling. */
INLINE __u64 event_wakeup(bool urgent) {
    urgent = urgent || bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) > settings.ring_wake_bytes;
    return urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
}

INLINE bool event_send(void *event, __u64 size, bool urgent) {
    if (!bpf_ringbuf_output(&events, event, size, event_wakeup(urgent)))
        return true;
    count_loss(LOSS_RING_FULL);
    return false;
}

/* Append a component to the path; false when it is full. */
INLINE bool path_append(struct reversed_path *path, const void *name) {
    __u64 size = path->size;
    OPAQUE(size);
    if (size >= PATH_BYTES)
        return false;
    long added = bpf_probe_read_kernel_str(path->components + size, 256, name);
    path->size = size + (added > 0 ? added : 0);
    return added > 0;
}

/* Send an event that ends in `path`, without the path's unused bytes. */
INLINE bool event_send_with_path(void *event, struct reversed_path *path, bool urgent) {
    __u64 size = path->size;
    OPAQUE(size);
    if (size > sizeof(path->components))
        return false;
    return event_send(event, path->components - (char *)event + size, urgent);
}

/* Ask the daemon to look through a task's mappings. */
INLINE void scan_request(struct task_handle task) {
    struct scan_event event;
    __builtin_memset(&event, 0, sizeof(event));
    event.type = EVENT_SCAN;
    event.task = task;
    event_send(&event, sizeof(event), true);
}
