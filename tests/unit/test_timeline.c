/* The kernel's reckoning of waits, on a simulated scheduler that knows the truth. */
#include "tests/unit/unit.h"

#include "base/units.h"
#include "bpf/sched/timeline.h"
#include "tests/support/random.h"

#define WAITS 200000
#define OFFSET (7 * NS_PER_S)
#define STEP_NS 16ULL /* a stamp has no finer time */

struct host {
    uint64_t stolen_max_ns; /* of each run */
    uint64_t skew_ns;       /* by which every other CPU's clock is ahead */
    bool sweeps, miscounts;
};

struct sums {
    uint64_t blocked, runnable;
};

struct simulation {
    struct host host;
    uint64_t random, now;
    struct scheduled counts;
    struct timeline timeline;
    struct sums truth, credited;
};

static uint64_t up_to(struct simulation *simulation, uint64_t most_ns) {
    return random_below(&simulation->random, most_ns / STEP_NS + 1) * STEP_NS;
}

static bool by_chance(struct simulation *simulation) {
    return random_below(&simulation->random, 2);
}

/* Let time pass in a wait, during which a sweep may come by, and again. */
static void wait_for(struct simulation *simulation, uint64_t length, uint64_t left, bool runnable) {
    struct timeline *timeline = &simulation->timeline;
    *(runnable ? &simulation->truth.runnable : &simulation->truth.blocked) += length;
    for (bool last = false; !last;) {
        last = !simulation->host.sweeps || by_chance(simulation);
        uint64_t step = last ? length : up_to(simulation, length);
        simulation->now += step;
        simulation->counts.queued_ns += runnable ? step : 0;
        length -= step;
        if (last)
            break;
        struct moment now = {simulation->now, OFFSET};
        uint64_t began = timeline_began(timeline, left, now, &simulation->counts, runnable);
        uint64_t since = timeline_uncredited_since(timeline, timeline->stamp, began, now);
        *(runnable ? &simulation->credited.runnable : &simulation->credited.blocked) +=
            now.time - since;
        timeline->stamp = timeline_credit(timeline, timeline->stamp, left, since, now, runnable);
    }
}

static void arrive(struct simulation *simulation, struct moment now) {
    timeline_begin(&simulation->timeline, now, &simulation->counts);
    simulation->timeline.stamp = STAMP_TIME(now.time) | STAMP_KNOWN;
}

static void run_and_wait(struct simulation *simulation) {
    const struct host *host = &simulation->host;
    struct timeline *timeline = &simulation->timeline;
    struct scheduled *counts = &simulation->counts;
    uint64_t run = up_to(simulation, NS_PER_MS), stolen = up_to(simulation, host->stolen_max_ns);
    simulation->now += run + stolen;
    counts->run_ns += run;
    counts->switches++;
    uint64_t truly_left = simulation->now, left = timeline_left(timeline, counts->run_ns, stolen);

    uint64_t asleep = 0, queued = up_to(simulation, NS_PER_MS);
    if (by_chance(simulation)) {
        counts->sleeps++;
        asleep = up_to(simulation, NS_PER_MS);
        wait_for(simulation, asleep, left, false);
        bool miscounted = host->miscounts && by_chance(simulation);
        counts->queued_ns += miscounted ? up_to(simulation, asleep) : 0;
        if (miscounted || by_chance(simulation))
            timeline->woken = simulation->now + OFFSET;
    }
    wait_for(simulation, queued, left, true);

    uint64_t skew = by_chance(simulation) ? host->skew_ns : 0;
    struct moment now = {simulation->now + skew, OFFSET - skew};
    struct wait_part blocked, runnable;
    now.time = timeline_divide(timeline, timeline->stamp, left, now, counts, &blocked, &runnable);
    if (!host->skew_ns) {
        assert_int_equal(blocked.length, asleep);
        assert_int_equal(blocked.began, truly_left + OFFSET);
        assert_int_equal(runnable.length, queued);
        assert_int_equal(runnable.began, truly_left + asleep + OFFSET);
    }
    arrive(simulation, now);
}

static struct simulation simulate(struct host host) {
    struct simulation simulation = {.host = host, .random = 1, .now = NS_PER_S};
    arrive(&simulation, (struct moment){simulation.now, OFFSET});
    for (int i = 0; i < WAITS; i++)
        run_and_wait(&simulation);
    return simulation;
}

static void assert_exact(struct host host) {
    struct simulation result = simulate(host);
    assert_int_equal(result.timeline.blocked_ns + result.credited.blocked, result.truth.blocked);
    assert_int_equal(result.timeline.runnable_ns + result.credited.runnable, result.truth.runnable);
    assert_int_equal(result.credited.blocked && result.credited.runnable, host.sweeps);
}

TEST(test_stolen_time_is_no_wait) {
    assert_exact((struct host){.stolen_max_ns = 5 * NS_PER_MS});
}

TEST(test_sweeps_and_the_hook_count_each_nanosecond_once) {
    assert_exact((struct host){.sweeps = true, .stolen_max_ns = NS_PER_MS});
}

TEST(test_a_sleep_that_the_kernel_counts_as_queued_stays_blocked) {
    assert_exact((struct host){.sweeps = true, .miscounts = true});
}

TEST(test_clocks_that_differ_do_not_add_up_to_waits) {
    struct simulation result = simulate((struct host){.skew_ns = NS_PER_MS / 2});
    uint64_t truth = result.truth.blocked + result.truth.runnable;
    assert_in_range(result.timeline.blocked_ns + result.timeline.runnable_ns, truth,
                    truth + NS_PER_MS / 2);
}

TEST(test_a_new_thread_waits_from_when_it_was_queued) {
    struct timeline timeline = {0};
    timeline_begin(&timeline, (struct moment){NS_PER_S, OFFSET},
                   &(struct scheduled){.switches = -1});
    struct wait_part blocked, runnable;
    timeline_divide(&timeline, NS_PER_S | STAMP_KNOWN, NS_PER_S,
                    (struct moment){NS_PER_S + 4 * NS_PER_MS, OFFSET},
                    &(struct scheduled){.queued_ns = NS_PER_MS}, &blocked, &runnable);
    assert_int_equal(blocked.length, 0);
    assert_int_equal(runnable.length, NS_PER_MS);
}

TEST(test_a_suspension_is_credited_to_no_wait) {
    struct timeline timeline = {.arrived = {NS_PER_S, OFFSET}};
    struct moment now = {3 * NS_PER_S + NS_PER_MINUTE, OFFSET - NS_PER_MINUTE};
    struct wait_part blocked, runnable;
    timeline_divide(&timeline, NS_PER_S | STAMP_KNOWN, NS_PER_S, now,
                    &(struct scheduled){.switches = 1, .sleeps = 1}, &blocked, &runnable);
    assert_int_equal(blocked.uncredited_ns, 2 * NS_PER_S);
    assert_int_equal(runnable.uncredited_ns, 0);
}

TEST(test_missed_arrivals_lose_only_what_was_neither_run_nor_credited) {
    struct timeline timeline = {.arrived.time = 1600};
    uint64_t left = timeline_left(&timeline, 320, 0);
    assert_int_equal(timeline_lost_ns(&timeline, 1600 | STAMP_KNOWN, left, 8000), 6400 - 320);
    /* It ran for 160 before the sleep that was credited up to 4800, and for 160 after it. */
    uint64_t stamp =
        timeline_credit(&timeline, 1600 | STAMP_KNOWN, 1760, 1760, (struct moment){4800, 0}, false);
    assert_in_range(timeline_lost_ns(&timeline, stamp, left, 8000), 3200 - 320, 3200 - 160);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_stolen_time_is_no_wait),
        cmocka_unit_test(test_sweeps_and_the_hook_count_each_nanosecond_once),
        cmocka_unit_test(test_a_sleep_that_the_kernel_counts_as_queued_stays_blocked),
        cmocka_unit_test(test_clocks_that_differ_do_not_add_up_to_waits),
        cmocka_unit_test(test_a_new_thread_waits_from_when_it_was_queued),
        cmocka_unit_test(test_a_suspension_is_credited_to_no_wait),
        cmocka_unit_test(test_missed_arrivals_lose_only_what_was_neither_run_nor_credited),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
