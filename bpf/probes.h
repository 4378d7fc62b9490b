/* The programs that only `lookback record` loads. */
#pragma once

#include "bpf/probes/allocations.h"
#include "bpf/probes/calls.h"
#include "bpf/probes/growth.h"
#include "bpf/probes/new_code.h"
#include "bpf/probes/overhead.h"

/* What the program of a uprobe session returns. */
#define SESSION_WANTS_RETURN 0
#define SESSION_SKIPS_RETURN 1
/* What that of a perf event returns, so that others who trace the same event still get it. */
#define EVENT_PASSES 1

/* Before Linux 6.10 a raw tracepoint has no cookie, so each probe has a program. */
#define TRACEPOINT_PROGRAM(number)                \
    SEC("raw_tp")                                 \
    int lb_tracepoint_##number(void *arguments) { \
        call_count(arguments, number);            \
        return 0;                                 \
    }

TRACEPOINT_PROGRAM(0)
TRACEPOINT_PROGRAM(1)
TRACEPOINT_PROGRAM(2)
TRACEPOINT_PROGRAM(3)
TRACEPOINT_PROGRAM(4)
TRACEPOINT_PROGRAM(5)
TRACEPOINT_PROGRAM(6)
TRACEPOINT_PROGRAM(7)

/* In place of those, on a kernel that would preempt them. */
SEC("tracepoint")
int lb_event(void *event) {
    union event_cookie cookie = {bpf_get_attach_cookie(event)};
    call_count(event, cookie.number % PROBES_MAX);
    return EVENT_PASSES;
}

/* At the event of one system call, or at that of all. Their kernel stacks say nothing. */
SEC("tracepoint")
int lb_syscall(void *event) {
    union event_cookie cookie = {bpf_get_attach_cookie(event)};
    const struct saved_registers *saved = registers_of_current();
    if (cookie.only_syscall < 0 ||
        (saved->syscall == (__u32)cookie.only_syscall && !registers_are_32_bit(saved)))
        call_count(NULL, cookie.number % PROBES_MAX);
    return EVENT_PASSES;
}

SEC("kprobe")
int lb_kprobe(void *registers) {
    call_count(registers, bpf_get_attach_cookie(registers) % PROBES_MAX);
    return 0;
}

/* The kernel also runs a process's uprobes for one that shares its memory, and some kernels run
 * its probes on returns for any process. */
INLINE bool uprobe_is_for_current(union uprobe_cookie cookie) {
    return !cookie.pid || cookie.pid == bpf_get_current_pid_tgid() >> 32;
}

/* From Linux 6.13 a program has one stack for each CPU, unless it has a tail call. That of a uprobe
 * can be preempted by itself, and needs the thread's. These maps are empty, and each serves the
 * programs of one attach type. */
DEFINE_MAP(no_entry_calls, BPF_MAP_TYPE_PROG_ARRAY, __u32, __u32, 1, 0);
DEFINE_MAP(no_return_calls, BPF_MAP_TYPE_PROG_ARRAY, __u32, __u32, 1, 0);

INLINE union uprobe_cookie uprobe_begin(volatile struct saved_registers *registers,
                                        void *no_calls) {
    bpf_tail_call((void *)registers, no_calls, 0);
    return (union uprobe_cookie){bpf_get_attach_cookie((void *)registers)};
}

/* These two are never sessions: one of those probes the return in every process but its own, and no
 * exception or goroutine could pass that. */
SEC("uprobe")
int lb_uprobe(volatile struct saved_registers *registers) {
    union uprobe_cookie cookie = uprobe_begin(registers, &no_entry_calls);
    if (uprobe_is_for_current(cookie)) {
        overhead_note_probe(registers->ip, false, cookie.jump);
        call_count(NULL, cookie.number % PROBES_MAX);
    }
    return 0;
}

SEC("uprobe")
int lb_free(volatile struct saved_registers *registers) {
    union uprobe_cookie cookie = uprobe_begin(registers, &no_entry_calls);
    if (uprobe_is_for_current(cookie) && probe_controls.is_counting) {
        overhead_note_probe(registers->ip, false, cookie.jump);
        held_remove(function_argument(registers, 0), NULL);
    }
    return 0;
}

SEC("uprobe")
int lb_allocator(volatile struct saved_registers *registers) {
    union uprobe_cookie cookie = uprobe_begin(registers, &no_return_calls);
    bool wants_return = false;
    if (uprobe_is_for_current(cookie) && probe_controls.is_counting) {
        bool is_return = settings.probes.has_sessions
                             ? registers->ip != bpf_get_func_ip((void *)registers)
                             : cookie.is_return;
        overhead_note_probe(registers->ip, is_return, cookie.jump);
        if (is_return)
            allocation_end(registers->sp, function_result(registers));
        else
            wants_return = allocation_begin(registers, cookie.number);
    }
    if (settings.probes.has_sessions && !wants_return)
        return SESSION_SKIPS_RETURN;
    return SESSION_WANTS_RETURN;
}

/* These two run for each system call of the host, and for most only compare its number. */
SEC("tracepoint")
int lb_call_enter(__attribute__((unused)) void *event) {
    const struct saved_registers *saved = registers_of_current();
    if (growth_is_watched(saved->syscall))
        growth_begin(bpf_get_current_task_btf(), saved);
    return EVENT_PASSES;
}

SEC("tracepoint")
int lb_call_exit(__attribute__((unused)) void *event) {
    const struct saved_registers *saved = registers_of_current();
    if (growth_is_watched(saved->syscall))
        growth_end(bpf_get_current_task_btf(), saved);
    return EVENT_PASSES;
}

/* A hook on system calls would slow them all. This one is in the tree of a process's mappings. */
SEC("raw_tp/ma_write")
int lb_mapping(__attribute__((unused)) void *arguments) {
    new_code_note_mapping(bpf_get_current_task_btf());
    return 0;
}

SEC("tp_btf/cgroup_attach_task")
int lb_moved(const __u64 *arguments) {
    struct task_struct *task = (struct task_struct *)arguments[2];
    if (task_in_scope(task))
        new_code_send(task, 0);
    return 0;
}
