/* Who loses detail, and how much, on simulated time. */
#include "tests/unit/unit.h"

#include <string.h>
#include <xxhash.h>

#include "record/shares.h"
#include "store/store.h"
#include "tests/bench/busy_host.h"
#include "tests/support/random.h"

#define DEPTH 375
#define DRAIN_NS (2 * NS_PER_S)

static const struct thread_labels wanderer = {.process = 100, .pid = 1, .comm = "wanderer"};
static const struct thread_labels neighbour = {.process = 200, .pid = 2, .comm = "neighbour"};

/* The stack is the same for the same seed, and shares only its root with any other. */
static enum shortening charge(struct shares *shares, const struct thread_labels *labels,
                              uint64_t seed, size_t depth, bool for_wait) {
    uint64_t frames[USER_FRAMES_MAX];
    for (size_t i = 0; i < depth; i++)
        frames[i] = i + 1 < depth ? random_next(&seed) >> 60 : 1;
    return shares_charge(shares, &(struct share_request){.labels = labels,
                                                         .thread = labels->process + 1,
                                                         .for_wait = for_wait,
                                                         .user = {frames, depth}});
}

static void wander(struct shares *shares, int64_t since_ns, int64_t until_ns,
                   unsigned counts[KEEP_NONE + 1]) {
    uint64_t random = since_ns;
    for (int64_t now = since_ns; now < until_ns; now += DRAIN_NS) {
        shares_advance(shares, now);
        for (int i = 0; i < 1000; i++)
            counts[charge(shares, &wanderer, random_next(&random), DEPTH, false)]++;
    }
}

TEST(test_a_process_with_ever_new_stacks_keeps_some_of_each_detail) {
    AUTO(shares) *shares = shares_new(GIB, 2);
    unsigned early[KEEP_NONE + 1] = {0}, late[KEEP_NONE + 1] = {0};
    wander(shares, NS_PER_S, NS_PER_MINUTE, early);
    wander(shares, NS_PER_MINUTE, 11 * NS_PER_MINUTE, late);
    assert_true(late[KEEP_WHOLE] > 1000 && late[KEEP_ENDS] > 1000);
    assert_true(late[KEEP_LEAF] > 250000);
    assert_int_equal(early[KEEP_NONE] + late[KEEP_NONE], 0);
    uint64_t frames_a_day = (late[KEEP_WHOLE] * DEPTH + late[KEEP_ENDS] * 16) * 6ULL * 24;
    assert_true(3 * frames_a_day < GIB / 2);
}

TEST(test_only_that_process_loses_detail_and_not_in_its_waits) {
    AUTO(shares) *shares = shares_new(GIB, 2);
    wander(shares, NS_PER_S, NS_PER_MINUTE, (unsigned[KEEP_NONE + 1]){0});
    for (uint64_t seed = 0; seed < 300; seed++) {
        assert_int_equal(charge(shares, &neighbour, seed, DEPTH, false), KEEP_WHOLE);
        assert_int_equal(charge(shares, &wanderer, seed, DEPTH, true), KEEP_WHOLE);
    }
    struct over_shares exceeded = shares_exceeded(shares);
    assert_int_equal(exceeded.count, 1);
    assert_string_equal(exceeded.items[0].comm, "wanderer");
}

/* Such a compiler, on each of the CPUs that the smallest default store is for. */
TEST(test_minutes_of_a_large_cxx_file_lose_nothing_but_hours_do) {
    AUTO(shares) *shares = shares_new(GIB, 16);
    uint64_t random = 1;
    int64_t now = NS_PER_S;
    for (; !shares_exceeded(shares).count && now < NS_PER_HOUR; now += DRAIN_NS) {
        shares_advance(shares, now);
        for (struct thread_labels labels = {0}; labels.process < 32; labels.process += 2)
            for (int i = 0; i < 2 * 99; i++)
                charge(shares, &labels, random_next(&random), 60, false);
    }
    assert_in_range(now, 10 * NS_PER_MINUTE, 30 * NS_PER_MINUTE);
}

TEST(test_a_process_that_calms_down_has_its_detail_again) {
    AUTO(shares) *shares = shares_new(GIB, 2);
    wander(shares, NS_PER_S, NS_PER_MINUTE, (unsigned[KEEP_NONE + 1]){0});
    for (int64_t now = 62 * NS_PER_S; now < 10 * NS_PER_MINUTE; now += DRAIN_NS) {
        shares_advance(shares, now);
        for (uint64_t seed = 0; seed < 50; seed++)
            assert_int_equal(charge(shares, &wanderer, seed, 60, false), KEEP_WHOLE);
    }
}

TEST(test_a_process_with_ever_new_threads_has_them_merged) {
    AUTO(shares) *shares = shares_new(GIB, 2);
    shares_advance(shares, NS_PER_S);
    struct share_request request = {.labels = &wanderer, .user = {(uint64_t[]){2, 1}, 2}};
    unsigned kept = 0;
    for (request.thread = 1; request.thread < 1000000; request.thread++)
        kept += shares_charge(shares, &request) != KEEP_NONE;
    assert_in_range(kept, 10000, 30000);
}

TEST(test_brief_processes_cannot_each_bring_a_full_share) {
    AUTO(shares) *shares = shares_new(GIB, 2);
    shares_advance(shares, NS_PER_S);
    uint64_t random = 1, frames = 0;
    for (struct thread_labels labels = {.process = 1000}; labels.process < 1100;
         labels.process += 2)
        for (int i = 0; i < 1000; i++)
            if (charge(shares, &labels, random_next(&random), DEPTH, false) == KEEP_WHOLE)
                frames += DEPTH;
    assert_true(frames < 2000000);
    assert_int_equal(charge(shares, &neighbour, 1, DEPTH, false), KEEP_WHOLE);
}

TEST(test_a_shortened_stack_keeps_its_ends) {
    uint64_t frames[100], buffer[SHORTENED_FRAMES_MAX];
    for (size_t i = 0; i < LENGTH(frames); i++)
        frames[i] = i;
    struct frame_list ends = frames_shorten((struct frame_list){frames, 100}, KEEP_ENDS, buffer);
    assert_int_equal(ends.depth, 21);
    assert_memory_equal(ends.frames + 14, ((uint64_t[]){14, 15, FRAME_OMITTED, 96, 97, 98, 99}),
                        56);
    struct frame_list leaf = frames_shorten((struct frame_list){frames, 100}, KEEP_LEAF, buffer);
    assert_int_equal(leaf.depth, 2);
    assert_memory_equal(leaf.frames, ((uint64_t[]){0, FRAME_OMITTED}), 16);
    assert_ptr_equal(frames_shorten((struct frame_list){frames, 20}, KEEP_ENDS, buffer).frames,
                     frames);
}

/* All of a service counts as one process here, though the model gives the largest eleven. */
static void charge_service(struct shares *shares, const struct profile *window, uint32_t thread,
                           uint32_t stack, bool for_wait) {
    const struct thread *from = &window->threads.items[thread];
    struct thread_labels labels = {.process = 2 * (uint64_t)from->uid};
    uint64_t frames[USER_FRAMES_MAX];
    size_t depth = 0;
    for (; stack; stack = window->stacks.items[stack].parent) {
        const struct frame *frame = &window->frames.items[window->stacks.items[stack].frame];
        const char *name = profile_string(window, frame->name);
        frames[depth++] = XXH3_64bits_withSeed(name, strlen(name), frame->address);
    }
    if (from->tid)
        shares_charge(
            shares, &(struct share_request){&labels, from->tid, for_wait, .user = {frames, depth}});
}

/* The largest first loses its loan, so that it must live on its income. */
TEST(test_no_service_of_the_busy_host_reaches_its_share) {
    const struct thread_labels largest = {.process = 2000};
    AUTO(host) *host = host_new((struct host_size){200000, 2000, 100});
    AUTO(shares) *shares = shares_new(store_default_options(HOST_CPUS).max_bytes, HOST_CPUS);
    shares_advance(shares, NS_PER_S);
    uint64_t random = 1;
    for (int for_wait = 0; for_wait < 2; for_wait++)
        while (charge(shares, &largest, random_next(&random), DEPTH, for_wait) == KEEP_WHOLE)
            continue;
    uint64_t shortened = shares_exceeded(shares).items[0].stacks_shortened;

    for (uint64_t sequence = 1; sequence <= 18; sequence++) {
        AUTO(profile) *window = host_window(host, sequence, 0);
        shares_advance(shares, (int64_t)(sequence + 1) * HOST_WINDOW_NS);
        VECTOR_FOREACH(sample, &window->samples) {
            charge_service(shares, window, sample->thread, sample->stack,
                           sample->kind == KIND_OFFCPU);
            charge_service(shares, window, sample->waker, sample->waker_stack, true);
        }
    }
    assert_int_equal(shares_exceeded(shares).count, 1);
    assert_int_equal(shares_exceeded(shares).items[0].stacks_shortened, shortened);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_process_with_ever_new_stacks_keeps_some_of_each_detail),
        cmocka_unit_test(test_only_that_process_loses_detail_and_not_in_its_waits),
        cmocka_unit_test(test_minutes_of_a_large_cxx_file_lose_nothing_but_hours_do),
        cmocka_unit_test(test_a_process_that_calms_down_has_its_detail_again),
        cmocka_unit_test(test_a_process_with_ever_new_threads_has_them_merged),
        cmocka_unit_test(test_brief_processes_cannot_each_bring_a_full_share),
        cmocka_unit_test(test_a_shortened_stack_keeps_its_ends),
        cmocka_unit_test(test_no_service_of_the_busy_host_reaches_its_share),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
