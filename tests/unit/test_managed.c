/* Java's and Node's parts that need no process: descriptions, reasons, tries, pauses, and the code
 * that HotSpot generates. */
#include <string.h>

#include "base/buffer.h"
#include "bpf/arch/arch.h"
#include "naming/pauses.h"
#include "naming/tries.h"
#include "profile/track.h"
#include "profiles.h"
#include "runtimes/runtime.h"
#include "unit.h"

/* Descriptions */

/* An empty text is a word that is 0. */
static struct source_function describe(const struct runtime *runtime, uint64_t line,
                                       const char *const *texts) {
    AUTO_BUFFER words = {0};
    buffer_uint(&words, line, 8);
    for (; *texts; texts++) {
        buffer_uint(&words, **texts ? strlen(*texts) | 1ULL << 32 : 0, 8);
        buffer_append(&words, *texts, strlen(*texts));
        buffer_uint(&words, 0, -words.size % 8);
    }
    struct source_function function;
    runtime->describe_code((const __u64 *)words.bytes, words.size / 8, &function);
    return function;
}

TEST(test_generated_classes_have_the_same_name_in_every_run) {
    static const char *const cases[][2] = {
        {"com/example/Cart", "com.example.Cart.run"},
        {"Cart$2", "Cart$2.run"},
        {"a/Cart$$Lambda$14", "a.Cart$$Lambda.run"},
        {"a/Cart$$Lambda$14+0x0000000800c03000", "a.Cart$$Lambda.run"},
        {"a/Cart$$Lambda+0x00007f3a40003000", "a.Cart$$Lambda.run"},
        {"java/lang/invoke/LambdaForm$MH+0x000000080109c400", "java.lang.invoke.LambdaForm$MH.run"},
        {"com/sun/proxy/$Proxy12", "com.sun.proxy.$Proxy.run"},
        {"jdk/proxy2/$Proxy12", "jdk.proxy.$Proxy.run"},
        {"sun/reflect/GeneratedMethodAccessor7", "sun.reflect.GeneratedMethodAccessor.run"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        CLEANUP(source_function_clear)
        struct source_function code = describe(&java_runtime, 0, LIST(cases[i][0], "run"));
        assert_string_equal(code.name, cases[i][1]);
    }
}

TEST(test_a_method_has_its_file_and_lines_of_any_number) {
    CLEANUP(source_function_clear)
    struct source_function code =
        describe(&java_runtime, 16383, LIST("com/example/Cart$Item", "total", "Cart.java"));
    assert_string_equal(code.file, "com/example/Cart.java");
    assert_int_equal(source_function_line(&code, 17), 16400);
    assert_int_equal(source_function_line(&code, CODE_POSITION_UNKNOWN), 0);
}

TEST(test_a_functions_strings_are_joined_from_their_ends) {
    CLEANUP(source_function_clear)
    struct source_function code =
        describe(&node_runtime, 12, LIST(".total", "cart", "", "cart.js", "file:///srv/"));
    assert_string_equal(code.name, "cart.total (cart.js)");
    assert_string_equal(code.file, "/srv/cart.js");
    CLEANUP(source_function_clear)
    struct source_function nameless = describe(&node_runtime, 12, LIST("", "/srv/cart.js"));
    assert_string_equal(nameless.name, "<anonymous> (cart.js:12)");
}

/* Reasons */

#define JUC "java.util.concurrent."
#define PARKED JUC "locks.LockSupport.park_[j];jdk.internal.misc.Unsafe.park_[j];Unsafe_Park"
#define TOMCAT "org.apache.tomcat.util.threads."
#define WORKER JUC "ThreadPoolExecutor.runWorker_[j];"

TEST(test_a_java_wait_is_known_by_what_led_to_it) {
    static const char *const cases[][2] = {
        {"A.f_[j];" JUC "locks.ReentrantLock.lockInterruptibly_[j];" PARKED, "lock"},
        {"A.f_[j];" JUC "locks.ReentrantReadWriteLock$ReadLock.tryLock_[j];" PARKED, "lock"},
        {"A.f_[j];" JUC "locks.StampedLock.writeLock_[j];" JUC
         "locks.StampedLock.acquireWrite_[j];" PARKED,
         "lock"},
        {WORKER JUC "ThreadPoolExecutor.getTask_[j];" JUC "locks.ReentrantLock.lock_[j];" PARKED,
         "idle"},
        {WORKER "A.f_[j];" JUC "FutureTask.get_[j];" PARKED, "condition"},
        {TOMCAT "ThreadPoolExecutor.getTask_[j];" TOMCAT "TaskQueue.take_[j];" JUC
                "LinkedBlockingQueue.take_[j];" PARKED,
         "idle"},
        {TOMCAT "TaskQueue.offer_[j];" JUC "locks.ReentrantLock.lock_[j];" PARKED, "lock"},
        {JUC "ThreadPoolExecutor.getTask_[j];a.OwnQueue.take_[j];" JUC
             "LinkedTransferQueue.take_[j];" PARKED,
         "idle"},
        {JUC "ForkJoinPool.runWorker_[j];" PARKED, "idle"},
        {JUC "ForkJoinPool.runWorker_[j];A.f_[j];" PARKED, "condition"},
        {"com.zaxxer.hikari.util.ConcurrentBag.borrow_[j];" JUC "SynchronousQueue.poll_[j];" PARKED,
         "lock"},
        {"A.f_[j];InterpreterRuntime::monitorenter;ObjectMonitor::enter;SafepointSynchronize::"
         "block",
         "safepoint"},
        {"A.f_[j];java.lang.Thread.sleep_[j];JVM_Sleep;SafepointMechanism::process", "safepoint"},
        {"A.f_[j];G1CollectedHeap::attempt_allocation_slow;VMThread::execute", "gc"},
        {"A.f_[j];G1CollectedHeap::attempt_allocation_slow;Mutex::lock", "lock"},
        {"A.f_[j];G1CollectedHeap::attempt_allocation_slow;SafepointMechanism::process",
         "safepoint"},
        {"A.f_[j];MemAllocator::allocate;ZPageAllocator::alloc_page_stall", "gc"},
        {"thread_native_entry;WorkerThread::run;PosixSemaphore::wait", "idle"},
        {"thread_native_entry;VM_G1CollectFull::doit;PosixSemaphore::wait", "condition"},
        {"a_native_librarys_thread;pthread_cond_wait", "condition"},
    };
    AUTO(profile) *profile = profile_new();
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_string_equal(reason_names[java_runtime.explain_wait(
                                profile, add_stack(profile, cases[i][0]), REASON_CONDITION)],
                            cases[i][1]);
}

/* Tries and pauses */

static struct profile *window_at(int64_t start_ms) {
    struct profile *profile = profile_new();
    profile_add_span(
        profile, &(struct span){start_ms * NS_PER_MS, start_ms * NS_PER_MS + PROFILE_WINDOW_NS});
    return profile;
}

/* Without a waker it has not ended. */
static struct sample wait_of(struct profile *profile, const char *stack, int64_t start_ms,
                             uint64_t ms, const char *waker) {
    return (struct sample){
        .thread = add_thread(profile, (struct who){"java", 10, 11}),
        .stack = add_stack(profile, stack),
        .waker = waker ? add_thread(profile, (struct who){waker, *waker == '[' ? 0 : 12, 0}) : 0,
        .reason = REASON_LOCK,
        .timed = true,
        .unfinished = !waker,
        .total = ms * 1000,
        .count = waker != NULL,
        .longest_start_ns = start_ms * NS_PER_MS,
        .longest_us = ms * 1000};
}

TEST(test_tries_are_one_wait_also_across_windows) {
    CLEANUP(tries_clear) struct tries tries = {0};
    AUTO(profile) *first = window_at(0);
    AUTO_VECTOR sample_vector records = {0};
    VECTOR_PUSH(&records, wait_of(first, "A.f", 9500, 500, NULL));
    VECTOR_PUSH(&records, wait_of(first, "A.f", 7500, 1000, WAKER_TIMER));
    VECTOR_PUSH(&records, wait_of(first, "A.f", 8500, 1000, WAKER_TIMER));
    tries_join(&tries, first, &records, &tries);
    assert_int_equal(records.count, 1);
    assert_true(records.items->unfinished);
    assert_int_equal(records.items->total, 2500000);

    AUTO(profile) *second = window_at(10000);
    records.items[0] = wait_of(second, "A.f", 9500, 1000, WAKER_TIMER);
    records.items[0].total = 500000;
    VECTOR_PUSH(&records, wait_of(second, "A.f", 10500, 300, "holder"));
    tries_join(&tries, second, &records, &tries);
    assert_int_equal(records.count, 1);
    assert_int_equal(records.items->longest_start_ns, 7500 * NS_PER_MS);
    assert_int_equal(records.items->longest_us, 3300000);
    assert_int_equal(records.items->total, 800000);
    assert_int_equal(records.items->count, 1);
    assert_int_equal(tries.waits.count, 0);
}

TEST(test_a_wait_that_was_woken_or_is_later_or_elsewhere_is_another) {
    CLEANUP(tries_clear) struct tries tries = {0};
    AUTO(profile) *profile = window_at(0);
    AUTO_VECTOR sample_vector records = {0};
    VECTOR_PUSH(&records, wait_of(profile, "A.f", 0, 100, "holder"));
    VECTOR_PUSH(&records, wait_of(profile, "A.f", 100, 100, WAKER_TIMER));
    VECTOR_PUSH(&records, wait_of(profile, "A.f", 300, 100, WAKER_TIMER));
    VECTOR_PUSH(&records, wait_of(profile, "A.g", 400, 100, WAKER_TIMER));
    tries_join(&tries, profile, &records, &tries);
    assert_int_equal(records.count, 4);
}

/* It has not ended. */
static struct sample wait_for(struct profile *profile, uint32_t tid, uint32_t owner_tid,
                              int64_t start_ms) {
    int64_t end_ms = profile->spans.items->end_ns / NS_PER_MS;
    struct sample wait = wait_of(profile, "A.f", start_ms, end_ms - start_ms, NULL);
    wait.thread = add_thread(profile, (struct who){"java", 10, tid});
    wait.labels = profile_add_labels(profile, &(struct label_set){.owner_tid = owner_tid});
    return wait;
}

TEST(test_an_owner_that_was_not_read_again_holds_only_if_it_has_waited_ever_since) {
    for (int64_t since_ms = 9000; since_ms <= 15000; since_ms += 6000) {
        CLEANUP(tries_clear) struct tries tries = {0};
        AUTO(profile) *first = window_at(0);
        AUTO_VECTOR sample_vector records = {0};
        VECTOR_PUSH(&records, wait_for(first, 11, 12, 8000));
        tries_join(&tries, first, &records, &tries);

        AUTO(profile) *second = window_at(10000);
        records.items[0] = wait_for(second, 11, 0, 8000);
        VECTOR_PUSH(&records, wait_for(second, 12, 11, since_ms));
        tries_join(&tries, second, &records, &tries);
        assert_int_equal(sample_labels(second, records.items)->owner_tid,
                         since_ms < 10000 ? 12 : 0);
    }
}

TEST(test_a_joined_wait_is_found_behind_the_waits_for_a_cpu_between_its_tries) {
    AUTO(profile) *profile = window_at(0);
    struct sample samples[9] = {wait_of(profile, "A.f", 0, 9000, "holder")};
    AUTO_VECTOR episode_list track = {0};
    for (size_t i = 0; i < LENGTH(samples); i++) {
        if (i) {
            samples[i] = wait_of(profile, "A.f", 1000 * (int64_t)i, 5, "holder");
            samples[i].reason = REASON_RUNQUEUE;
        }
        track_add(&track, profile, &samples[i]);
    }
    track_finish(&track);
    episode_list during = track_during(&track, (struct span){8500 * NS_PER_MS, 8600 * NS_PER_MS});
    assert_ptr_equal(during.items->sample, samples);
}

TEST(test_a_safepoint_is_a_collection_only_while_its_own_process_collects) {
    AUTO(profile) *profile = window_at(0);
    AUTO_VECTOR sample_vector records = {0};
    for (int64_t start_ms = 100; start_ms <= 500; start_ms += 200) {
        VECTOR_PUSH(&records, wait_of(profile, "A.f", start_ms, 100, "VM Thread"));
        records.items[records.count - 1].reason = REASON_SAFEPOINT;
    }
    AUTO_VECTOR collection_list collections = {0};
    VECTOR_PUSH(&collections, (struct collection){20, {100 * NS_PER_MS, 600 * NS_PER_MS}});
    VECTOR_PUSH(&collections, (struct collection){10, {350 * NS_PER_MS, 350 * NS_PER_MS}});
    VECTOR_PUSH(&collections, (struct collection){10, {0, 90 * NS_PER_MS}});
    pauses_explain(&collections, profile, &records);
    assert_int_equal(records.items[0].reason, REASON_SAFEPOINT);
    assert_int_equal(records.items[1].reason, REASON_GC);
    assert_int_equal(records.items[2].reason, REASON_SAFEPOINT);
    pauses_keep_latest(&collections, 0);
    assert_int_equal(collections.count, 2);
    assert_int_equal(collections.items->span.end_ns, 350 * NS_PER_MS);
}

/* Code */

struct window_of_code {
    __u8 bytes[CODE_WINDOW_BYTES];
};

/* In hexadecimal, with a bar before the next instruction. */
static struct window_of_code code_of(const char *text) {
    struct window_of_code code = {0};
    __u8 *at = code.bytes + CODE_WINDOW_BEFORE - strcspn(text, "|") / 2;
    for (; *text; text += *text == '|' ? 1 : 2)
        if (*text != '|')
            *at++ = strtoul((char[]){text[0], text[1], 0}, NULL, 16);
    return code;
}

TEST(test_an_epilogue_is_known_by_its_poll_in_each_version) {
    static const struct {
        const char *code;
        unsigned depth;
    } cases[] = {
        {"|4883c4305dc3", 0},
        {"4883c430|5d850500000000c3", 16},
        {"5d|850500000000c3", 8},               /* JDK 8 */
        {"5d|4d8b9708010000418502c3", 8},       /* 11 */
        {"5d|493ba7400300000f8701000000c3", 8}, /* 17 */
        {"493b6728|0f8701000000c3", 8},
        {"|4d8b970801000041850290", 0}, /* the poll of a loop */
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        const struct window_of_code code = code_of(cases[i].code);
        assert_int_equal(hotspot_depth_in_epilogue(code.bytes), cases[i].depth);
    }
}

TEST(test_what_a_barrier_has_reserved_counts_until_it_is_given_back) {
    static const struct {
        const char *code;
        unsigned bytes;
    } cases[] = {{"4883ec504889442408|e8", 0x50},
                 {"4881ec100100004889442408|e8", 0x110},
                 {"4883ec504883c450|e9", 0},
                 {"90909090|90", 0}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        const struct window_of_code code = code_of(cases[i].code);
        assert_int_equal(
            hotspot_bytes_reserved(code.bytes, hotspot_last_adjustment(code.bytes, 100)),
            cases[i].bytes);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_generated_classes_have_the_same_name_in_every_run),
        cmocka_unit_test(test_a_method_has_its_file_and_lines_of_any_number),
        cmocka_unit_test(test_a_functions_strings_are_joined_from_their_ends),
        cmocka_unit_test(test_a_java_wait_is_known_by_what_led_to_it),
        cmocka_unit_test(test_tries_are_one_wait_also_across_windows),
        cmocka_unit_test(test_a_wait_that_was_woken_or_is_later_or_elsewhere_is_another),
        cmocka_unit_test(
            test_an_owner_that_was_not_read_again_holds_only_if_it_has_waited_ever_since),
        cmocka_unit_test(test_a_joined_wait_is_found_behind_the_waits_for_a_cpu_between_its_tries),
        cmocka_unit_test(test_a_safepoint_is_a_collection_only_while_its_own_process_collects),
        cmocka_unit_test(test_an_epilogue_is_known_by_its_poll_in_each_version),
        cmocka_unit_test(test_what_a_barrier_has_reserved_counts_until_it_is_given_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
