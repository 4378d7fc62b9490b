/* Counts where every thread spends its time, running or waiting.
 *
 * A timer samples running threads; the scheduler's tracepoints sample waits by their length
 * (sched/waits.h). Either way the stack is unwound here (unwind/walk.h), from tables that the
 * daemon loads for each file, and only a count is left for the daemon to drain. Programs are named
 * lb_*, by which the daemon knows its own frames. */
#include "bpf/probes.h"
#include "bpf/sample/timer.h"
#include "bpf/sched/lifetime.h"
#include "bpf/sched/sweep.h"
#include "bpf/unwind/prefetch.h"

/* Last, since it turns off the warning of unused parameters for BPF_PROG(). */
#include "bpf/requests.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* The start of struct bpf_perf_event_data. */
struct perf_context {
    volatile struct saved_registers interrupted; /* to be read as whole words */
};

INLINE void sample_record(struct perf_context *context, struct scratch *scratch,
                          struct task_struct *task, enum count_kind kind, __u64 weight, __u16 run) {
    scratch->time = (struct count_time){
        .start = bpf_ktime_get_ns(), .weight = weight, .cpu = task->thread_info.cpu, .run = run};
    stacks_take(scratch, task, context, !registers_are_of_user_mode(&context->interrupted));
    scratch->key.kind = kind;
    scratch->value.total = weight;
    scratch->value.events = EVENT_UNIT;
    count_add(scratch);
}

/* Interrupts and softirqs run on a stack of their own, so an idle task that is on its own stack is
 * in the idle loop. */
INLINE bool sampled_idle_loop(const struct perf_context *context, struct task_struct *task) {
    __u64 bottom = (__u64)BPF_CORE_READ(task, stack),
          top = address_of((void *)bpf_task_pt_regs(task));
    return context->interrupted.sp - bottom <= top - bottom;
}

SEC("perf_event")
int lb_sample(struct perf_context *context) {
    struct task_struct *task = bpf_get_current_task_btf();
    timer_report_stop(context, !task->pid);
    if (task->pid ? !task_in_scope(task) : !scope_is_host() || sampled_idle_loop(context, task))
        return 0;
    if (settings.probes.has_uprobes)
        overhead_note_sample();
    struct scratch *scratch = scratch_get(SCRATCH_SAMPLE);
    if (!scratch)
        return 0;
    struct thread_state *state = thread_of(task).state;
    __u64 period_ns = settings.sample_period_ns;
    __u16 run =
        state ? run_note_sample(&state->run, period_ns, bpf_get_prandom_u32()) : task->nvcsw;
    sample_record(context, scratch, task, COUNT_CPU, period_ns, run);
    if (!state)
        return 0;
    /* A quota that is set later is found at the first wait that it causes. */
    if (state->sampled.thread != scratch->key.stacks.thread)
        thread_find_quota(state, task);
    state->sampled = scratch->key.stacks;
    stolen_add_back(task, &state->timeline);
    return 0;
}

/* The faster a CPU faults, the more faults each of its samples stands for. */
SEC("perf_event")
int lb_fault(struct perf_context *context) {
    struct task_struct *task = bpf_get_current_task_btf();
    struct cpu_state *cpu = cpu_of_current(task);
    if (!cpu || !task_in_scope(task))
        return 0;
    if (!cpu->faults.until_stratum_end)
        estimator_begin(&cpu->faults, FAULT_THRESHOLDS);
    __u64 now = ticks_ns();
    estimator_review(&cpu->faults, now, FAULT_QUOTA);
    __u64 weight = estimator_weigh(&cpu->faults, FAULT_THRESHOLDS, FAULT_PERIOD, now, FAULT_QUOTA);
    struct scratch *scratch = weight ? scratch_get(SCRATCH_FAULT) : NULL;
    if (scratch)
        sample_record(context, scratch, task, COUNT_FAULTS, weight, 0);
    return 0;
}

SEC("tp_btf/sched_waking")
int BPF_PROG(lb_waking, struct task_struct *task) {
    struct thread thread = thread_of(task);
    if (thread.state)
        waking(ctx, task, thread);
    return 0;
}

SEC("tp_btf/sched_exit_tp")
int BPF_PROG(lb_resume) {
    resume(ctx);
    return 0;
}

/* On finish_task_switch(), for kernels without that tracepoint. */
SEC("kprobe")
int lb_resume_probe(void *registers) {
    resume(registers);
    return 0;
}

/* Also for a task out of scope, since it can be moved into the cgroup at any time. */
SEC("tp_btf/task_newtask")
int BPF_PROG(lb_fork, struct task_struct *task, __u64 clone_flags) {
    new_code_note_fork(task, clone_flags);
    struct thread_state *state = thread_state_create(task);
    if (!state)
        return 0;
    thread_find_quota(state, task);
    /* As if it had just been preempted. */
    struct moment now = scheduler_now();
    struct scheduled counts = task_scheduled(task, now.time);
    counts.switches--;
    timeline_begin(&state->timeline, now, &counts);
    state->timeline.stamp = STAMP(now.time, STAMP_KNOWN);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(lb_exit, struct task_struct *task) {
    struct cpu_state *cpu = this_cpu();
    struct thread_state *state = thread_of(task).state;
    if (!cpu || !state)
        return 0;
    exit_prepare(cpu, task, state);
    if (!task->signal->live.counter)
        end_send(task);
    return 0;
}

SEC("tp_btf/signal_generate")
int BPF_PROG(lb_signal, int number, struct kernel_siginfo *info, struct task_struct *task,
             int is_for_group, int result) {
    if (result == SIGNAL_DELIVERED && signal_may_end(task, number) && task_in_scope(task))
        signal_note(task, number, info);
    return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(lb_exec, struct task_struct *task, int old_pid, struct linux_binprm *program) {
    command_note_exec(task);
    if (!task_in_scope(task))
        return 0;
    new_code_send(task, old_pid);
    prefetch_program(task);
    exec_send(task, program);
    return 0;
}

SEC("iter/task")
int lb_sweep(struct bpf_iter__task *context) {
    struct task_struct *task = context->task;
    struct scratch *scratch = scratch_get(SCRATCH_SWEEP);
    if (task && scratch && sweep_thread(scratch, task))
        bpf_seq_write(context->meta->seq, &scratch->row, sizeof(scratch->row));
    return 0;
}
