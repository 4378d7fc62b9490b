/* Reasons for waits that no test can stage here, from the frames and futex arguments that their
 * sources give. */
#include <string.h>
#include <sys/syscall.h>

#include "bpf/targets/futex.h"
#include "naming/reasons.h"
#include "unit.h"

/* Frames are root first, as NAME@FILE. Without a file they are the kernel's, and "?" is nameless.
 */
#define IN_FUTEX ";do_syscall_64;do_futex;futex_wait;schedule"
#define LIBC "@/usr/lib/libc.so.6"
#define APP "@/usr/bin/app"
#define SYSCALL ";syscall" LIBC

#define THREAD_POINTER 0x7f00001ff6c0
#define EXIT_WORD (THREAD_POINTER + 0x428)
#define OTHER_EXIT_WORD (EXIT_WORD + 0x801000)
#define HEAP_WORD 0x55000000a010

#define PLAIN (FUTEX_WAIT | FUTEX_PRIVATE)
#define BITSET (FUTEX_WAIT_BITSET | FUTEX_PRIVATE)
#define GLIBC_SHARED (FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME)

static const char *reason(const char *frames, struct wait_detail wait, bool kernel_thread) {
    AUTO(profile) *profile = profile_new();
    AUTO_FREE char *text = xstrdup(frames);
    uint32_t stack = 0;
    for (char *rest = text, *file; (file = strsep(&rest, ";"));) {
        const char *name = strsep(&file, "@");
        struct module module = {.path = profile_add_string(profile, file ?: "[kernel]")};
        struct frame frame = {.name = profile_add_string(profile, name),
                              .module = profile_add_module(profile, &module),
                              .kind = file ? FRAME_NATIVE : FRAME_KERNEL,
                              .nameless = *name == '?'};
        stack = profile_add_stack(profile, stack, profile_add_frame(profile, &frame));
    }
    AUTO_TABLE cache = {0};
    return reason_names[wait_verdict(&cache, profile, stack, &wait, kernel_thread).reason];
}

static const char *futex_reason(const char *user, uint64_t word, int operation, uint32_t value) {
    struct saved_registers saved = {.syscall = SYS_futex, .di = word, .si = operation, .dx = value};
    AUTO_FREE char *frames = xasprintf("%s" IN_FUTEX, user);
    uint8_t flags = futex_flags_in_thread(&saved, THREAD_POINTER, EXIT_WORD);
    return reason(frames, (struct wait_detail){SYS_futex, 'S', flags}, false);
}

TEST(test_a_join_is_known_by_its_word) {
    const char *frames = "main" APP ";?" LIBC ";?" LIBC;
    assert_string_equal(futex_reason(frames, OTHER_EXIT_WORD, GLIBC_SHARED, 31337), "child");
    /* From glibc 2.43 the word is a state, and THREAD_STATE_JOINABLE is 2. */
    assert_string_equal(futex_reason(frames, OTHER_EXIT_WORD, GLIBC_SHARED, 2), "child");
    /* A semaphore, a timed mutex and a condition that processes share. */
    assert_string_equal(futex_reason(frames, OTHER_EXIT_WORD, GLIBC_SHARED, 0), "condition");
    assert_string_equal(futex_reason(frames, HEAP_WORD, GLIBC_SHARED, 2), "lock");
    assert_string_equal(futex_reason("main" APP ";pthread_cond_wait" LIBC ";?" LIBC,
                                     OTHER_EXIT_WORD, GLIBC_SHARED, 2),
                        "condition");
}

TEST(test_a_condition_that_takes_its_mutex_again_waits_for_a_lock) {
    const char *frames = "main" APP ";pthread_cond_wait" LIBC ";?" LIBC;
    assert_string_equal(futex_reason(frames, HEAP_WORD, PLAIN, 2), "lock");
    assert_string_equal(futex_reason(frames, HEAP_WORD, GLIBC_SHARED | FUTEX_PRIVATE, 2),
                        "condition");
}

TEST(test_javas_locks_are_known_by_name_in_a_vm_that_is_not_walked) {
    const char *frames = "java.util.concurrent.locks.ReentrantLock.lock@[jit];?@/lib/libj9thr.so"
                         ";pthread_cond_wait" LIBC;
    assert_string_equal(futex_reason(frames, HEAP_WORD, BITSET, 0), "lock");
}

TEST(test_a_mutexs_arguments_from_other_code_are_no_evidence) {
    static const char *const callers[] = {
        "?@/usr/lib/libtbb.so.12" SYSCALL,
        "?@/usr/lib/libgomp.so.1",
        "?" APP SYSCALL,
        "std::latch::wait" APP SYSCALL,
        "block_until_ready" APP SYSCALL,
        "await_clock_tick" APP ";futex_wait" APP SYSCALL,
        "g_cond_wait@/usr/lib/libglib-2.0.so.0;?@/usr/lib/libglib-2.0.so.0" SYSCALL,
    };
    for (size_t i = 0; i < LENGTH(callers); i++)
        assert_string_equal(futex_reason(callers[i], HEAP_WORD, PLAIN, 2), "condition");
    assert_string_equal(
        futex_reason("Table::Lock" APP ";futex_wait" APP SYSCALL, HEAP_WORD, PLAIN, 2), "lock");
}

TEST(test_a_counter_that_has_grown_large_is_no_lock) {
    for (uint64_t count = 3; count <= UINT32_MAX; count += 0x0fedcba9) {
        assert_string_equal(futex_reason("?" APP SYSCALL, HEAP_WORD, BITSET, count), "condition");
        assert_string_equal(futex_reason("?" APP, HEAP_WORD, PLAIN, count), "condition");
    }
}

TEST(test_rusts_locks_are_known_in_both_manglings) {
    static const char *const locks[] = {
        "parking_lot::raw_mutex::RawMutex::lock_slow" APP SYSCALL,
        "<parking_lot::raw_mutex::RawMutex>::lock_slow" APP SYSCALL,
        "<parking_lot::raw_rwlock::RawRwLock>::lock_exclusive_slow" APP SYSCALL,
        "<parking_lot::raw_rwlock::RawRwLock>::wait_for_readers" APP SYSCALL,
    };
    for (size_t i = 0; i < LENGTH(locks); i++)
        assert_string_equal(futex_reason(locks[i], HEAP_WORD, PLAIN, 1), "lock");
    assert_string_equal(
        futex_reason("<parking_lot::condvar::Condvar>::wait_until_internal" APP SYSCALL, HEAP_WORD,
                     PLAIN, 1),
        "condition");
}

TEST(test_a_drivers_thread_on_a_semaphore_is_idle) {
    const char *frames = "down_interruptible;__down_interruptible;__down_common;schedule_timeout";
    assert_string_equal(reason(frames, (struct wait_detail){SYSCALL_NONE, 'S', 0}, true), "idle");
    assert_string_equal(reason(frames, (struct wait_detail){SYS_read, 'S', 0}, false), "condition");
    assert_string_equal(reason("xfs_buf_lock;down;__down;__down_common;schedule_timeout",
                               (struct wait_detail){SYSCALL_NONE, 'D', 0}, true),
                        "lock");
    assert_string_equal(
        reason("__do_semtimedop;schedule", (struct wait_detail){SYS_semtimedop, 'S', 0}, false),
        "condition");
}

TEST(test_iowait_is_the_disks_only_if_it_is_uninterruptible) {
    struct wait_detail wait = {SYS_io_uring_enter, 'S', WAIT_IO};
    assert_string_equal(reason("io_cqring_wait;schedule", wait, false), "poll");
    wait.state = 'D';
    assert_string_equal(reason("io_submit_sqes;blk_mq_get_tag;io_schedule", wait, false), "disk");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_join_is_known_by_its_word),
        cmocka_unit_test(test_a_condition_that_takes_its_mutex_again_waits_for_a_lock),
        cmocka_unit_test(test_javas_locks_are_known_by_name_in_a_vm_that_is_not_walked),
        cmocka_unit_test(test_a_mutexs_arguments_from_other_code_are_no_evidence),
        cmocka_unit_test(test_a_counter_that_has_grown_large_is_no_lock),
        cmocka_unit_test(test_rusts_locks_are_known_in_both_manglings),
        cmocka_unit_test(test_a_drivers_thread_on_a_semaphore_is_idle),
        cmocka_unit_test(test_iowait_is_the_disks_only_if_it_is_uninterruptible),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
