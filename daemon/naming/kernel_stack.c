#include "naming/kernel_stack.h"

#include <string.h>

/* What lies between a hook and the program that it runs. */
static const char *const hook_frames[] = {
    "bpf_trace_run*",
    "__bpf_trace_*",
    "__traceiter_*",
    "__probestub_*",
    "__trace_sched*",
    "trace_sched*",
    "trace_call_bpf",
    "perf_trace_*",
    "do_perf_trace_*",
    "kprobe_*",
    "optimized_callback",
    "opt_pre_handler",
    "aggr_pre_handler",
    "ftrace_*",
    "[unknown]",
    "bpf_overflow_handler",
    "__perf_event_overflow",
    "perf_swevent_*",
    "___perf_sw_event",
    "__perf_sw_event",
    NULL,
};

/* The switch itself, which is the same for every wait but not for every way of seeing one. */
static const char *const switch_frames[] = {"finish_task_switch", "__schedule", "__switch_to*",
                                            NULL};

/* With FRED, system calls and interrupts share their entry point, and the functions between it and
 * a handler leave by tail calls. So the handlers are listed too. */
static const char *const interrupt_entries[] = {
    "asm_sysvec_*",
    "asm_common_interrupt",
    "asm_spurious_interrupt",
    "common_interrupt",
    "spurious_interrupt",
    "fred_sysvec_*",
    "fred_extint",
    "xen_asm_exc_xen_hypervisor_callback",
    NULL,
};

static const char *const softirq_loops[] = {"handle_softirqs", "__do_softirq", NULL};

/* The loops of kernel threads that run for no task: a busy kernel leaves its softirqs to one, and
 * others can be set to handle interrupts and packets. */
static const char *const taskless_loops[] = {"do_idle", "run_ksoftirqd", "irq_thread",
                                             "napi_threaded_poll*", NULL};

static const char *const timer_frames[] = {"hrtimer_wakeup", "__hrtimer_run_queues",
                                           "call_timer_fn", "process_timeout", NULL};

/* Where packets sent over loopback or a veth are received. */
#define LOCAL_DELIVERY "process_backlog"

bool kernel_name_is(const char *name, const char *pattern) {
    for (; *pattern && *pattern != '*'; pattern++, name++)
        if (*name != *pattern)
            return false;
    return *pattern == '*' || *name == '\0' || *name == '.';
}

static bool name_is_any(const char *name, const char *const *patterns) {
    for (; *patterns; patterns++)
        if (kernel_name_is(name, *patterns))
            return true;
    return false;
}

/* A program's symbol is bpf_prog_TAG_NAME, with a tag of 16 digits. */
static bool is_our_program(const char *name) {
    static const char shape[] = "bpf_prog_0123456789abcdef_lb_";
    return kernel_name_is(name, "bpf_prog_*") && strlen(name) >= strlen(shape) &&
           kernel_name_is(name + strlen(shape) - strlen("_lb_"), "_lb_*");
}

static void skip_leaves(struct kernel_stack *stack, const char *const *patterns) {
    while (stack->leaf < stack->depth && name_is_any(stack->frames[stack->leaf]->name, patterns))
        stack->leaf++;
}

/* A softirq works for whoever raised it, not for the task under it. The exception is a local
 * packet, which is delivered as soon as its sender lets softirqs run. */
static void find_waker_context(struct kernel_stack *stack) {
    bool timer = false, local_packet = false, interrupted = false;
    size_t depth = stack->depth;
    for (size_t i = stack->leaf; i < stack->depth; i++) {
        const char *name = stack->frames[i]->name;
        timer = timer || name_is_any(name, timer_frames);
        local_packet = local_packet || kernel_name_is(name, LOCAL_DELIVERY);
        bool entry = name_is_any(name, interrupt_entries);
        bool softirq = !local_packet && name_is_any(name, softirq_loops);
        if (entry || softirq || name_is_any(name, taskless_loops)) {
            depth = interrupted && !entry ? depth : i + 1;
            interrupted = true;
        }
    }
    stack->depth = depth;
    if (timer)
        stack->context = WAKER_IS_TIMER;
    else if (interrupted)
        stack->context = WAKER_IS_INTERRUPT;
}

void kernel_stack_read(struct kernel_symbols *symbols, const struct raw_stack *raw,
                       enum kernel_stack_use use, struct kernel_stack *ret) {
    ret->leaf = 0;
    ret->depth = MIN(raw->depth, KERNEL_FRAMES_MAX);
    ret->context = WAKER_IS_TASK;
    bool entered = false;
    for (size_t i = 0; i < ret->depth; i++) {
        /* A return address can lie past its function. The leaf's address is exact, and so is that
         * of a frame which an interrupt or exception stopped. */
        bool exact = i == 0 || kernel_name_is(ret->frames[i - 1]->name, "asm_*");
        ret->frames[i] = kernel_symbol_at(symbols, raw->frames[i] - !exact);
        /* An interrupt that wakes a thread may itself have stopped one of the programs. */
        bool entry =
            use == KERNEL_STACK_WAKER && name_is_any(ret->frames[i]->name, interrupt_entries);
        if (entered && !entry) {
            ret->depth = i;
            break;
        }
        entered = entry;
        if (is_our_program(ret->frames[i]->name))
            ret->leaf = i + 1;
    }
    if (ret->leaf || use != KERNEL_STACK_SAMPLE)
        skip_leaves(ret, hook_frames);
    if (use == KERNEL_STACK_WAIT)
        skip_leaves(ret, switch_frames);
    if (use == KERNEL_STACK_WAKER)
        find_waker_context(ret);
}
