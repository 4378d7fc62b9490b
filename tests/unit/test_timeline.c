/* The kernel's reckoning of waits, on a simulated scheduler that knows the truth. */
#include "tests/unit/unit.h"

#include "base/units.h"
#include "bpf/sched/timeline.h"
#include "tests/support/random.h"

#define WAITS 200000
#define OFFSET (7 * NS_PER_S)

struct host {
    uint64_t stolen_max_ns; /* of each run */
    uint64_t skew_ns;       /* by which every other CPU's clock is ahead */
    uint64_t late_max_ns;   /* of run time that an interrupt charges before the hook runs */
    uint64_t move_max_ns;   /* for which a runnable thread is between two run queues */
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
    return random_below(&simulation->random, most_ns + 1);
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
        struct wait_parts parts;
        timeline_divide(timeline, timeline->stamp, left, now, &simulation->counts, !runnable,
                        &parts);
        simulation->credited.blocked += runnable ? 0 : parts.blocked.uncredited_ns;
        simulation->credited.runnable += runnable ? parts.runnable.uncredited_ns : 0;
        timeline->stamp = timeline_credit(timeline, &parts, !runnable);
    }
}

static void arrive(struct simulation *simulation, struct moment now) {
    timeline_begin(&simulation->timeline, now, &simulation->counts);
    simulation->timeline.stamp = STAMP(now.time, STAMP_KNOWN);
}

static struct sums counted(const struct simulation *simulation) {
    return (struct sums){simulation->timeline.blocked_ns + simulation->credited.blocked,
                         simulation->timeline.runnable_ns + simulation->credited.runnable};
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
    struct sums before = counted(simulation);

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

    uint64_t late = up_to(simulation, host->late_max_ns);
    simulation->now += up_to(simulation, host->move_max_ns) + late;
    counts->run_ns += late;
    left = timeline_left(timeline, counts->run_ns, stolen);

    uint64_t skew = by_chance(simulation) ? host->skew_ns : 0;
    struct moment now = {simulation->now + skew, OFFSET - skew};
    struct wait_parts parts;
    now.time = timeline_end_wait(timeline, timeline->stamp, left, now, counts, &parts);
    assert_int_equal(counted(simulation).blocked - before.blocked, parts.blocked.length);
    assert_int_equal(counted(simulation).runnable - before.runnable, parts.runnable.length);
    if (!host->skew_ns && !host->move_max_ns) {
        assert_int_equal(parts.blocked.length, asleep);
        assert_int_equal(parts.blocked.began, truly_left + late + OFFSET);
        assert_int_equal(parts.runnable.length, queued);
        assert_int_equal(parts.runnable.began, truly_left + late + asleep + OFFSET);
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
    assert_int_equal(counted(&result).blocked, result.truth.blocked);
    assert_int_equal(counted(&result).runnable, result.truth.runnable);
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

TEST(test_run_time_that_is_charged_before_the_hook_is_no_wait) {
    assert_exact((struct host){.sweeps = true, .late_max_ns = NS_PER_MS});
}

TEST(test_each_part_adds_up_to_its_length_wherever_the_hook_divides_them) {
    struct simulation result = simulate((struct host){
        .sweeps = true, .miscounts = true, .move_max_ns = NS_PER_MS, .skew_ns = NS_PER_MS / 2});
    assert_true(result.credited.blocked && result.credited.runnable);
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
    struct wait_parts parts;
    timeline_end_wait(&timeline, STAMP(NS_PER_S, STAMP_KNOWN), NS_PER_S,
                      (struct moment){NS_PER_S + 4 * NS_PER_MS, OFFSET},
                      &(struct scheduled){.queued_ns = NS_PER_MS}, &parts);
    assert_int_equal(parts.blocked.length, 0);
    assert_int_equal(parts.runnable.length, NS_PER_MS);
}

TEST(test_a_suspension_is_credited_to_no_wait) {
    struct timeline timeline = {.arrived = {NS_PER_S, OFFSET}};
    struct moment now = {3 * NS_PER_S + NS_PER_MINUTE, OFFSET - NS_PER_MINUTE};
    struct wait_parts parts;
    timeline_end_wait(&timeline, STAMP(NS_PER_S, STAMP_KNOWN), NS_PER_S, now,
                      &(struct scheduled){.switches = 1, .sleeps = 1}, &parts);
    assert_int_equal(parts.blocked.uncredited_ns, 2 * NS_PER_S);
    assert_int_equal(parts.runnable.uncredited_ns, 0);
}

TEST(test_missed_arrivals_lose_only_what_was_neither_run_nor_credited) {
    struct timeline timeline = {.arrived.time = 1600};
    uint64_t left = timeline_left(&timeline, 320, 0);
    assert_int_equal(timeline_lost_ns(&timeline, STAMP(1600, STAMP_KNOWN), left, 8000), 6400 - 320);
    struct wait_parts parts = {.blocked = {.length = 3000, .uncredited_ns = 3000}};
    uint64_t stamp = timeline_credit(&timeline, &parts, true);
    assert_int_equal(timeline_lost_ns(&timeline, stamp, left, 8000), 6400 - 320 - 3000);
    parts = (struct wait_parts){{.length = 3500, .uncredited_ns = 500}, {.length = 1000}};
    stamp = timeline_credit(&timeline, &parts, false);
    assert_int_equal(timeline_lost_ns(&timeline, stamp, left, 8000), 6400 - 320 - 3000 - 1000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_stolen_time_is_no_wait),
        cmocka_unit_test(test_sweeps_and_the_hook_count_each_nanosecond_once),
        cmocka_unit_test(test_a_sleep_that_the_kernel_counts_as_queued_stays_blocked),
        cmocka_unit_test(test_run_time_that_is_charged_before_the_hook_is_no_wait),
        cmocka_unit_test(test_each_part_adds_up_to_its_length_wherever_the_hook_divides_them),
        cmocka_unit_test(test_clocks_that_differ_do_not_add_up_to_waits),
        cmocka_unit_test(test_a_new_thread_waits_from_when_it_was_queued),
        cmocka_unit_test(test_a_suspension_is_credited_to_no_wait),
        cmocka_unit_test(test_missed_arrivals_lose_only_what_was_neither_run_nor_credited),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
