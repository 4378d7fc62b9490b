/* Keeps the kernel from stopping the timer of an idle CPU.
 *
 * The kernel stops a perf event that fires kernel.perf_event_max_sample_rate / HZ times between two
 * scheduler ticks, and starts it again at the next tick. An idle CPU has no ticks, so it reaches
 * that count after some seconds, and the next work on it would begin unsampled. */
#pragma once

#include "bpf/base/events.h"

/* kernel/events/core.c */
#define MAX_INTERRUPTS (~0ULL)

/* The sample at which the kernel stops the timer still runs the program, which asks the daemon to
 * start it again. On a CPU that has not been idle the limit serves its purpose, and is kept. */
INLINE void timer_report_stop(void *context, bool idle) {
    struct cpu_state *cpu = this_cpu();
    if (!cpu || !(cpu->sampled_idle |= idle))
        return;
    struct bpf_perf_event_data_kern *sample = (void *)address_of(context);
    if (BPF_CORE_READ(sample, event, hw.interrupts) != MAX_INTERRUPTS)
        return;
    cpu->sampled_idle = false;
    struct timer_stopped_event event = {EVENT_TIMER_STOPPED, bpf_get_smp_processor_id()};
    event_send(&event, sizeof(event), true);
}
