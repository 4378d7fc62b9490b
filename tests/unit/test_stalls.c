/* The daemon's search for stalls, on simulated threads. */
#include "tests/unit/scenes.h"
#include "tests/unit/unit.h"

#define SCENE CLEANUP(scene_clear) struct scene
/* Each end of a run is known to half a sample, and of a stretch of waits to one of them. */
#define ERROR_MS 11

#define WHO(name, id) \
    { .comm = (name), .pid = (id) }
#define APP WHO("app", 10)
#define DB WHO("db", 5000)
#define RUN(length, where) \
    { .ms = (length), .stack = (where) }
#define WAIT(length, why, where, ...) \
    { .ms = (length), .reason = REASON_##why, .stack = (where), __VA_ARGS__ }

#define POLL "main;loop;epoll_wait"
#define LOOP \
    { RUN(0.5, "main;loop;handle"), WAIT(2, POLL, POLL) }
#define SATURATED_LOOP \
    { RUN(0.4, "main;loop;get"), RUN(0.4, "main;loop;reply"), RUN(0.1, POLL ";do_epoll_wait_[k]") }
#define WORKER \
    { RUN(1, "run;job"), WAIT(3, CONDITION, "run;next") }
#define CLIENT \
    { RUN(0.2, "main;ask"), WAIT(0.5, NETWORK, "main;ask;recv") }
#define BATCH \
    { RUN(100, "main;crunch") }

struct fault {
    const char *name;
    struct actor actor;
    enum reason reason;
    int64_t length_ms;
};

static const struct fault faults[] = {
    {"a lock", {APP, WORKER, .once = {WAIT(300, LOCK, "run;job;take")}}, REASON_LOCK, 300},
    {"the shortest", {APP, WORKER, .once = {WAIT(50, LOCK, "run;job;take")}}, REASON_LOCK, 50},
    {"a batch job's disk", {APP, BATCH, .once = {WAIT(300, DISK, "main;save")}}, REASON_DISK, 300},
    {"a stop", {APP, BATCH, .once = {WAIT(300, STOPPED, "main")}}, REASON_STOPPED, 300},
    {"a full pipe",
     {APP, WORKER, .once = {WAIT(300, PIPE, "run;job;log", .syscall = "write")}},
     REASON_PIPE,
     300},
    {"a slow answer",
     {APP, CLIENT, .once = {WAIT(300, NETWORK, "main;ask;recv")}},
     REASON_NETWORK,
     300},
    {"an empty pool",
     {APP, WORKER, .once = {WAIT(300, CONDITION, "run;job;borrow")}},
     REASON_CONDITION,
     300},
    {"a sleeping loop",
     {APP, LOOP, .once = {WAIT(300, SLEEP, "main;loop;nap")}},
     REASON_SLEEP,
     300},
    {"timeouts",
     {APP, WORKER, .times = 6,
      .once = {WAIT(100, LOCK, "run;job;take", .waker.comm = WAKER_TIMER)}},
     REASON_LOCK,
     600},
    {"one wait for a CPU",
     {APP, WORKER, .once = {WAIT(300, RUNQUEUE, "run;job")}},
     REASON_RUNQUEUE,
     300},
    {"many waits for a CPU",
     {APP, WORKER, .times = 20, .once = {WAIT(18, RUNQUEUE, "run;job"), RUN(2, "run;job")}},
     REASON_RUNQUEUE,
     400},
    {"a quota",
     {APP, WORKER, .times = 8, .once = {WAIT(95, THROTTLED, "run;job"), RUN(5, "run;job")}},
     REASON_THROTTLED,
     800},
    {"a blocked loop", {APP, LOOP, .once = {RUN(300, "main;loop;sort")}}, REASON_NONE, 300},
    {"a blocked loop that collects garbage",
     {APP, LOOP, .times = 20,
      .once = {RUN(14, "main;loop;parse"), WAIT(1, CONDITION, "main;loop;parse;collect")}},
     REASON_NONE,
     300},
    {"a blocked saturated loop",
     {APP, SATURATED_LOOP, .once = {RUN(300, "main;loop;keys")}},
     REASON_NONE,
     300},
    {"a lock for a minute",
     {APP, WORKER, .once = {WAIT(60000, LOCK, "run;job;take")}},
     REASON_LOCK,
     60000},
    {"a run for a minute", {APP, LOOP, .once = {RUN(60000, "main;loop;sort")}}, REASON_NONE, 60000},
    {"a quota for a minute",
     {APP, WORKER, .times = 600, .once = {WAIT(95, THROTTLED, "run;job"), RUN(5, "run;job")}},
     REASON_THROTTLED,
     60000},
};

static void check_found(const struct fault *fault, int64_t at_ms, bool with_snapshots) {
    struct actor actor = fault->actor;
    actor.at_ms = at_ms;
    SCENE scene = {&actor, 1, 3 + (int)(fault->length_ms / 10000), .seed = at_ms,
                   .with_snapshots = with_snapshots};
    scene_play(&scene);
    const struct noted *found = scene.stalls.count ? scene.stalls.items : &(struct noted){0};
    if (scene.stalls.count != 1 || found->reason != fault->reason ||
        llabs(found->start_ms - at_ms) > ERROR_MS ||
        llabs(found->length_ms - fault->length_ms) > 2 * (int64_t)ERROR_MS)
        fail_msg("%s at %ld ms: %zu stalls, the first of %ld ms at %ld", fault->name, at_ms,
                 scene.stalls.count, found->length_ms, found->start_ms);
}

TEST(test_each_fault_is_found_once_wherever_it_lies_in_a_window) {
    static const int64_t starts_ms[] = {3000, 14900, 19500, 19690, 19800, 19970, 20000, 20010};
    for (size_t i = 0; i < LENGTH(faults); i++)
        for (size_t start = 0; start < LENGTH(starts_ms); start++)
            check_found(&faults[i], starts_ms[start], false);
}

TEST(test_a_query_during_a_fault_changes_nothing) {
    for (size_t i = 0; i < LENGTH(faults); i++) {
        check_found(&faults[i], 14900, true);
        check_found(&faults[i], 19900, true);
    }
}

TEST(test_a_slow_command_begins_after_the_quick_ones_that_have_its_caller) {
    for (uint64_t seed = 1; seed <= 50; seed++) {
        SCENE scene = {ACTORS({APP,
                               {RUN(0.45, "main;loop;call;get"), RUN(0.45, "main;loop;reply"),
                                RUN(0.1, POLL ";do_epoll_wait_[k]")},
                               15000,
                               .once = {RUN(400, "main;loop;call;keys")}}),
                       .windows = 2, .seed = seed};
        scene_play(&scene);
        assert_int_equal(scene.stalls.count, 1);
        assert_in_range(scene.stalls.items->start_ms, 15000 - ERROR_MS, 15000 + ERROR_MS);
        assert_in_range(scene.stalls.items->length_ms, 400 - 2 * ERROR_MS, 400 + 2 * ERROR_MS);
    }
}

/* Twenty seconds have seven samples in its polls on average, and three or more in 97% of scenes. */
TEST(test_a_saturated_loop_is_known_by_few_samples_in_its_polls) {
    size_t found = 0;
    for (uint64_t seed = 1; seed <= 100; seed++) {
        SCENE scene = {ACTORS({APP,
                               {RUN(0.5, "main;loop;get"), RUN(0.5, "main;loop;reply"),
                                RUN(0.004, POLL ";do_epoll_wait_[k]")},
                               15000,
                               .once = {RUN(400, "main;loop;keys")}}),
                       .windows = 2, .seed = seed};
        scene_play(&scene);
        found += scene.stalls.count;
    }
    assert_in_range(found, 92, 100);
}

TEST(test_steady_threads_and_idle_ones_have_no_stalls) {
    static const struct actor actors[] = {
        {APP, .usual = LOOP},
        {APP, .usual = SATURATED_LOOP},
        {APP, .usual = CLIENT},
        {APP, .usual = BATCH},
        {APP, .usual = {RUN(1, "tick"), WAIT(3000, SLEEP, "tick;nap")}},
        {APP, .usual = {RUN(1, "main;ask"), WAIT(2000, NETWORK, "main;ask;recv")}},
        {APP, .usual = {RUN(5, "main;log"), WAIT(80, DISK, "main;log;fsync")}},
        {APP, .usual = {RUN(5, "run;job"), WAIT(200, LOCK, "run;job;take")}},
        {APP, .usual = {RUN(12, "main;crunch"), WAIT(12, RUNQUEUE, "main;crunch")}},
        {APP, .usual = {RUN(20, "main;crunch"), WAIT(80, THROTTLED, "main;crunch")}},
        {APP, .usual = {RUN(150, "main;loop;render"), WAIT(500, POLL, POLL)}},
        {APP, LOOP, 15000, .once = {WAIT(30000, POLL, POLL)}},
        {APP, LOOP, 15000, .times = 20,
         .once = {RUN(20, "main;loop;render"), WAIT(0.05, POLL, POLL)}},
        {APP, LOOP, 15000, .times = 100,
         .once = {RUN(3, "main;loop;task"), WAIT(2, CONDITION, "main;loop;park")}},
        {APP, LOOP, 15000,
         .once = {WAIT(20, IDLE, "main;next"), RUN(1, "main;job"), WAIT(300, SLEEP, "main;job")}},
        {APP, WORKER, 15000, .once = {WAIT(30000, CONDITION, "run;next")}},
        {APP, SATURATED_LOOP, 15000, .once = {RUN(600, MARKER_TRUNCATED ";get")}},
        {APP, SATURATED_LOOP, 15000,
         .once = {RUN(11, "main;loop;expire"), RUN(600, MARKER_TRUNCATED ";get")}},
        {APP, WORKER, 15000,
         .once = {WAIT(11, RUNQUEUE, "run;job"), WAIT(55, CONDITION, "run;next"),
                  WAIT(1, RUNQUEUE, "run;job", .weight_ms = 160)}},
        {APP, WORKER, 15000, .once = {RUN(3000, "run;job")}},
        {APP, BATCH, 15000,
         .once = {RUN(100, "main;barrier;do_sys_poll_[k]"), RUN(400, "main;merge")}},
        {APP, WORKER, 15000, .once = {WAIT(49, LOCK, "run;job;take")}},
        {WHO("kworker", 9),
         {WAIT(3, IDLE, "kthread_[k]")},
         15000,
         .once = {WAIT(300, DISK, "kthread_[k]")}},
    };
    for (size_t i = 0; i < LENGTH(actors); i++)
        for (uint64_t seed = 1; seed <= 5; seed++) {
            SCENE scene = {&actors[i], 1, 6, .seed = seed};
            scene_play(&scene);
            if (scene.stalls.count)
                fail_msg("actor %zu stalled at %ld ms", i, scene.stalls.items->start_ms);
        }
}

TEST(test_a_wait_that_has_not_ended_is_ongoing) {
    SCENE scene = {ACTORS({APP, WORKER, 15000, .once = {WAIT(1e6, LOCK, "run;job;take")}}),
                   .windows = 6};
    scene_play(&scene);
    assert_int_equal(scene.stalls.count, 1);
    assert_true(scene.stalls.items->ongoing);
    assert_int_equal(scene.stalls.items->length_ms, 45000);
}

static int64_t weight_of(const struct scene *scene, enum stall_role role, uint32_t tid) {
    int64_t weight_ms = 0;
    VECTOR_FOREACH(other, &scene->others)
        weight_ms += other->role == role && other->tid == tid ? other->weight_ms : 0;
    return weight_ms;
}

TEST(test_the_evidence_is_what_the_waker_did_during_the_wait_in_both_windows) {
    SCENE scene = {
        ACTORS({APP, WORKER, 19000, .once = {WAIT(2000, LOCK, "run;job;take", .waker = DB)}},
               {DB, .usual = BATCH}, {WHO("other", 6000), .usual = BATCH}),
        .windows = 3, .with_snapshots = true};
    scene_play(&scene);
    assert_in_range(weight_of(&scene, ROLE_EVIDENCE, 5000), 1950, 2010);
    assert_int_equal(weight_of(&scene, ROLE_EVIDENCE, 6000), 0);
}

TEST(test_a_poll_is_a_stall_if_its_waker_was_stalled) {
    SCENE scene = {ACTORS({APP, LOOP, 15000, .once = {WAIT(400, POLL, POLL, .waker = DB)}},
                          {DB, LOOP, 15000, .once = {RUN(400, "main;loop;keys")}}),
                   .windows = 2};
    scene_play(&scene);
    assert_int_equal(scene.stalls.count, 2);
    VECTOR_FOREACH(stall, &scene.stalls)
        assert_int_equal(stall->role, stall->tid == 10 ? ROLE_HELD_UP : ROLE_STALL);
}

TEST(test_steady_work_on_another_cpu_is_no_rival) {
    SCENE scene = {ACTORS({APP, WORKER, 15000, .once = {WAIT(400, RUNQUEUE, "run;job")}},
                          {DB, {WAIT(9000, SLEEP, "main")}, 15000, .once = {RUN(400, "main;hog")}},
                          {WHO("batch", 6000), BATCH, .cpu = 1}),
                   .windows = 2};
    scene_play(&scene);
    assert_in_range(weight_of(&scene, ROLE_RIVAL, 5000), 400 - ERROR_MS, 400 + ERROR_MS);
    assert_int_equal(weight_of(&scene, ROLE_RIVAL, 6000), 0);
}

TEST(test_a_crowd_is_counted_and_leaves_room_for_another_program) {
    SCENE scene = {ACTORS({APP,
                           {WAIT(500, CONDITION, "run;next")},
                           5000,
                           {WAIT(900, LOCK, "run;job;take")},
                           .copies = 1000},
                          {DB, WORKER, 5000, .once = {WAIT(100, DISK, "run;job;save")}}),
                   .windows = 1};
    scene_play(&scene);
    assert_int_equal(scene.stalls.count, 256 + 4 * PROFILE_CPUS);
    assert_int_equal(scene.stalls.count + scene.dropped, 1001);
    VECTOR_RETAIN(stall, &scene.stalls, stall->tid == 5000);
    assert_int_equal(scene.stalls.count, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_fault_is_found_once_wherever_it_lies_in_a_window),
        cmocka_unit_test(test_a_query_during_a_fault_changes_nothing),
        cmocka_unit_test(test_a_slow_command_begins_after_the_quick_ones_that_have_its_caller),
        cmocka_unit_test(test_a_saturated_loop_is_known_by_few_samples_in_its_polls),
        cmocka_unit_test(test_steady_threads_and_idle_ones_have_no_stalls),
        cmocka_unit_test(test_a_wait_that_has_not_ended_is_ongoing),
        cmocka_unit_test(test_the_evidence_is_what_the_waker_did_during_the_wait_in_both_windows),
        cmocka_unit_test(test_a_poll_is_a_stall_if_its_waker_was_stalled),
        cmocka_unit_test(test_steady_work_on_another_cpu_is_no_rival),
        cmocka_unit_test(test_a_crowd_is_counted_and_leaves_room_for_another_program),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
