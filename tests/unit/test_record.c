/* Labels from cgroup paths, the reading of kernel stacks, the sharing of table space, and the
 * threads and processes that exit. */
#include <string.h>

#include "naming/cgroups.h"
#include "naming/kernel_stack.h"
#include "record/events.h"
#include "unit.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void assert_slice(struct text slice, const char *expected) {
    AUTO_FREE char *text = xasprintf("%.*s", (int)slice.length, slice.at);
    assert_string_equal(text, expected);
}

TEST(test_units_and_containers_are_read_from_cgroup_paths) {
    static const struct {
        const char *path, *unit, *container;
    } cases[] = {
        {"/", "", ""},
        {"/system.slice", "", ""},
        {"/system.slice/nginx.service", "nginx.service", ""},
        {"/system.slice/udev.service/workers", "udev.service", ""},
        {"/system.slice/_cpu.service", "cpu.service", ""},
        {"/user.slice/user@1000.service/app.slice/sync.service", "sync.service", ""},
        {"/docker/" ID, "", ID},
        {"/system.slice/docker-" ID ".scope", "docker-" ID ".scope", ID},
        {"/kubepods/burstable/pod1/" ID, "", ID},
        {"/kubepods.slice/cri-containerd-" ID ".scope", "cri-containerd-" ID ".scope", ID},
        {"/containerd.service/kubepods.slice:cri-containerd:" ID, "containerd.service", ID},
        {"/kubepods.slice/crio-" ID ".scope/container", "crio-" ID ".scope", ID},
        {"/machine.slice/libpod-" ID ".scope/container", "libpod-" ID ".scope", ID},
        {"/machine.slice/libpod-conmon-" ID ".scope", "libpod-conmon-" ID ".scope", ""},
        {"/docker/0" ID, "", ""},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        assert_slice(cgroup_unit(cases[i].path), cases[i].unit);
        assert_slice(cgroup_container(cases[i].path), cases[i].container);
    }
}

/* Frame i is at (i + 1) * 16 + 8. */
static const char *describe(void *names, uint64_t address) {
    return ((const char *const *)names)[address / 16 - 1];
}

/* `names` has the leaf first, and so has `kept`. */
static void assert_read(enum kernel_stack_use use, const char *const *names, const char *kept,
                        enum waker_context context) {
    AUTO_FREE struct raw_stack *raw =
        xcalloc(1, sizeof(*raw) + KERNEL_FRAMES_MAX * sizeof(*raw->frames));
    for (; names[raw->depth]; raw->depth++)
        raw->frames[raw->depth] = (raw->depth + 1) * 16 + 8;
    struct kernel_symbols symbols = {.describe = describe, .context = (void *)names};
    struct kernel_stack stack;
    kernel_stack_read(&symbols, raw, use, &stack);

    char text[1024] = "";
    for (size_t i = stack.leaf, at = 0; i < stack.depth; i++)
        at += snprintf(text + at, sizeof(text) - at, "%s%s", at ? " " : "", stack.frames[i]->name);
    kernel_symbols_clear(&symbols);
    assert_string_equal(text, kept);
    assert_int_equal(stack.context, context);
}

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define WAKING "bpf_prog_0123456789abcdef_lb_waking+0x1/0x9", "bpf_trace_run1", "try_to_wake_up"

TEST(test_the_profilers_frames_are_left_out_and_other_programs_kept) {
    assert_read(KERNEL_STACK_WAIT,
                NAMES("finish_task_switch.isra.0+0x1/0x9", "__schedule", "schedule", "pipe_read"),
                "schedule pipe_read", WAKER_IS_TASK);
    assert_read(KERNEL_STACK_SAMPLE, NAMES("htab_map_lookup_elem", WAKING, "pipe_write"),
                "try_to_wake_up pipe_write", WAKER_IS_TASK);
    assert_read(KERNEL_STACK_SAMPLE, NAMES("bpf_prog_0123456789abcdef_filter", "bpf_trace_run1"),
                "bpf_prog_0123456789abcdef_filter bpf_trace_run1", WAKER_IS_TASK);
}

TEST(test_an_interrupt_wakes_without_the_task_that_it_stopped) {
    assert_read(KERNEL_STACK_WAKER,
                NAMES(WAKING, "hrtimer_wakeup", "asm_sysvec_apic_timer_interrupt", "vfs_read"),
                "try_to_wake_up hrtimer_wakeup asm_sysvec_apic_timer_interrupt", WAKER_IS_TIMER);
    assert_read(KERNEL_STACK_WAKER,
                NAMES(WAKING, "common_interrupt", "asm_common_interrupt", "vfs_read"),
                "try_to_wake_up common_interrupt asm_common_interrupt", WAKER_IS_INTERRUPT);
    assert_read(KERNEL_STACK_WAKER, NAMES(WAKING, "blk_done_softirq", "__do_softirq", "vfs_read"),
                "try_to_wake_up blk_done_softirq __do_softirq", WAKER_IS_INTERRUPT);
}

/* fred_entry_from_user() and, for a device, fred_extint() leave by tail calls. */
TEST(test_so_does_an_interrupt_under_fred) {
    assert_read(KERNEL_STACK_WAKER,
                NAMES(WAKING, "nvme_irq", "common_interrupt", "asm_fred_entrypoint_user"),
                "try_to_wake_up nvme_irq common_interrupt", WAKER_IS_INTERRUPT);
    assert_read(KERNEL_STACK_WAKER,
                NAMES(WAKING, "hrtimer_wakeup", "fred_sysvec_apic_timer_interrupt", "fred_extint",
                      "asm_fred_entrypoint_kernel", "vfs_read"),
                "try_to_wake_up hrtimer_wakeup fred_sysvec_apic_timer_interrupt fred_extint",
                WAKER_IS_TIMER);
    assert_read(KERNEL_STACK_WAKER,
                NAMES(WAKING, "process_backlog", "handle_softirqs", "common_interrupt",
                      "asm_fred_entrypoint_kernel", WAKING, "pipe_write"),
                "try_to_wake_up process_backlog handle_softirqs common_interrupt",
                WAKER_IS_INTERRUPT);
    assert_read(KERNEL_STACK_WAKER,
                NAMES(WAKING, "pipe_write", "do_syscall_64", "asm_fred_entrypoint_user"),
                "try_to_wake_up pipe_write do_syscall_64 asm_fred_entrypoint_user", WAKER_IS_TASK);
}

TEST(test_a_loopback_packet_wakes_for_its_sender) {
    assert_read(KERNEL_STACK_WAKER, NAMES(WAKING, "process_backlog", "__do_softirq", "tcp_sendmsg"),
                "try_to_wake_up process_backlog __do_softirq tcp_sendmsg", WAKER_IS_TASK);
}

TEST(test_a_kernel_thread_that_delivers_a_packet_did_not_send_it) {
    assert_read(KERNEL_STACK_WAKER,
                NAMES(WAKING, "process_backlog", "__do_softirq", "run_ksoftirqd", "kthread"),
                "try_to_wake_up process_backlog __do_softirq run_ksoftirqd", WAKER_IS_INTERRUPT);
    assert_read(KERNEL_STACK_WAKER,
                NAMES(WAKING, "process_backlog", "napi_threaded_poll_loop", "kthread"),
                "try_to_wake_up process_backlog napi_threaded_poll_loop", WAKER_IS_INTERRUPT);
    assert_read(KERNEL_STACK_WAKER, NAMES(WAKING, "virtnet_poll", "napi_threaded_poll", "kthread"),
                "try_to_wake_up virtnet_poll napi_threaded_poll", WAKER_IS_INTERRUPT);
    assert_read(KERNEL_STACK_WAKER,
                NAMES(WAKING, "process_backlog", "handle_softirqs", "irq_forced_thread_fn",
                      "irq_thread", "kthread"),
                "try_to_wake_up process_backlog handle_softirqs irq_forced_thread_fn irq_thread",
                WAKER_IS_INTERRUPT);
}

static uint64_t run_ns_of(struct raw_window *raw, uint64_t thread) {
    return raw_window_counters(raw, thread)->values[THREAD_USER_US];
}

TEST(test_a_thread_that_exits_during_a_sweep_is_counted_once) {
    AUTO(raw_window) *raw = NEW(struct raw_window);
    CLEANUP(threads_clear) struct threads threads = {0};
    threads_end_sweep(&threads, 100);

    struct sweep_row row = {.totals = {.thread = 7, .tid = 70, .started = 150, .run_ns = 30}};
    struct thread_totals last = row.totals;
    last.run_ns = 32;
    threads_begin_sweep(&threads);
    threads_note_exit(&threads, &last, raw);
    threads_note_swept(&threads, &row, raw);
    threads_end_sweep(&threads, 200);
    assert_int_equal(run_ns_of(raw, 7), 32);

    /* The sweep passed over this one, and its exit came after. */
    last = (struct thread_totals){.thread = 8, .tid = 80, .started = 150, .run_ns = 40};
    threads_note_exit(&threads, &last, raw);
    assert_int_equal(run_ns_of(raw, 8), 40);

    /* This one is older than the recording. */
    last = (struct thread_totals){.thread = 9, .tid = 90, .started = 50, .run_ns = 90};
    threads_note_exit(&threads, &last, raw);
    assert_int_equal(run_ns_of(raw, 9), 0);
}

static void end_brief(struct events *events, uint32_t pid, struct raw_window *raw) {
    struct thread_labels labels = {.process = pid, .pid = pid, .tid = pid};
    struct process_origin origin = {.started = 100, .ppid = 7, .elder_pid = 7};
    uint64_t thread = dictionary_add_labels(events->dictionary, &labels, &origin, "/");
    events_note_end(events, &(struct end_event){.thread = thread, .time = 200}, raw);
}

TEST(test_a_process_that_dies_in_the_window_after_its_end_is_brief_there_and_in_one_burst) {
    CLEANUP(dictionary_clear) struct dictionary dictionary = {.clock = &(struct window_clock){0}};
    static const struct threads threads;
    CLEANUP(events_clear) struct events events = {&dictionary, .threads = &threads};
    AUTO(raw_window) *first = NEW(struct raw_window), *second = NEW(struct raw_window);
    end_brief(&events, 10, first);
    events_note_death(&events, 10);
    for (uint32_t pid = 20; pid < 30; pid++)
        end_brief(&events, pid, first);
    events_end_window(&events, first);
    events_begin_window(&events, first, second);
    events_end_window(&events, second);

    assert_int_equal(second->briefs.count, 10);
    assert_null(table_find(&second->brief_numbers, 10));
    size_t number = table_number(&second->brief_numbers, 20);
    assert_int_equal(VECTOR_AT(&second->briefs, number - 1)->ancestor, 7);
    assert_int_equal(first->events.count, 1);
    assert_int_equal(first->events.items->processes, 11);
    assert_int_equal(second->events.count, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_units_and_containers_are_read_from_cgroup_paths),
        cmocka_unit_test(test_the_profilers_frames_are_left_out_and_other_programs_kept),
        cmocka_unit_test(test_an_interrupt_wakes_without_the_task_that_it_stopped),
        cmocka_unit_test(test_so_does_an_interrupt_under_fred),
        cmocka_unit_test(test_a_loopback_packet_wakes_for_its_sender),
        cmocka_unit_test(test_a_kernel_thread_that_delivers_a_packet_did_not_send_it),
        cmocka_unit_test(test_a_thread_that_exits_during_a_sweep_is_counted_once),
        cmocka_unit_test(
            test_a_process_that_dies_in_the_window_after_its_end_is_brief_there_and_in_one_burst),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
