/* The analysis of `why` and `stacks`, on profiles made in memory. */
#include "client/analysis/waits/thread_dump.h"
#include "client/analysis/waits/why.h"
#include "profiles.h"
#include "unit.h"

#define LOCK "pthread_mutex_lock;futex_wait_[k];schedule_[k]"
#define UNLOCK "pthread_mutex_unlock;futex_wake_[k]"

#define WEB \
    { "web", 10, 0 }
#define DB \
    { "db", 20, 0 }
#define LOGGER \
    { "logger", 30, 0 }
#define SHOP(tid) \
    { "shop", 40, tid }

struct asked {
    struct query query;
    struct answer *answer, *before;
    struct why *why;
};

static void asked_clear(struct asked *asked) {
    why_free(asked->why);
    answer_free(asked->answer);
    answer_free(asked->before);
    selection_clear(&asked->query.filters);
}
#define AUTO_ASKED CLEANUP(asked_clear) struct asked

/* About the last window, against the one before if there is one. `label` has `pattern`, unless that
 * is NULL. */
static struct asked ask(const struct profile *profile, enum label label, const char *pattern,
                        uint64_t limit) {
    struct asked asked = {.query.parts = PARTS_WALL};
    if (pattern)
        assert_null(selection_add(&asked.query.filters, label, pattern));
    int last = (int)profile->windows.count - 1;
    asked.answer = answer_of(profile, &asked.query, WHY_DETAIL, last, last);
    if (last)
        asked.before = answer_of(profile, &asked.query, DETAIL_STACKS, last - 1, last - 1);
    asked.why = why_new(asked.answer, asked.before, limit);
    return asked;
}

static void assert_frames(const frame_list *frames, const char *expected) {
    char text[256] = "", *end = text;
    VECTOR_FOREACH(frame, frames)
        end = stpcpy(stpcpy(end, end > text ? " " : ""), frame->text);
    assert_string_equal(text, expected);
}

static void assert_only_thread(const thread_list *threads, uint32_t tid) {
    assert_int_equal(threads->count, 1);
    assert_int_equal(threads->items[0].tid, tid);
}

TEST(test_waits_rank_by_time_with_the_small_and_the_idle_summed) {
    AUTO(profile) *profile = profile_new();
    ADD_WINDOW(profile, {SHOP(41), "main;save;fsync", 3000, .reason = REASON_DISK},
               {SHOP(41), "main;get;" LOCK, 4000, .reason = REASON_LOCK},
               {SHOP(41), "main;load;read", 50, .reason = REASON_DISK},
               {SHOP(41), "main;get", 950, .reason = REASON_NONE},
               {SHOP(41), "main;get", 2000, .reason = REASON_RUNQUEUE},
               {SHOP(42), "main;loop;epoll_wait", 10000, .reason = REASON_POLL});
    AUTO_ASKED asked = ask(profile, 0, NULL, WHY_LIMIT_AUTOMATIC);
    const struct why *why = asked.why;
    assert_int_equal(why->all.running, 950000);
    assert_int_equal(why->all.runnable, 2000000);
    assert_int_equal(why->all.blocked, 17050000);
    assert_int_equal(why->all.reasons.items[0].reason, REASON_POLL);
    assert_false(why->compared);

    assert_int_equal(why->explained, 3);
    assert_int_equal(why->waits.items[0].reason, REASON_LOCK);
    assert_frames(&why->waits.items[0].stack.excerpt, "pthread_mutex_lock get main");
    assert_int_equal(why->waits.items[1].reason, REASON_DISK);
    assert_int_equal(why->waits.items[2].reason, REASON_RUNQUEUE);
    assert_int_equal(why->smaller.count, 1);
    assert_int_equal(why->smaller.total, 50000);
    assert_int_equal(why->idle.total, 10000000);
    assert_only_thread(&why->idle.threads, 42);

    AUTO_ASKED first = ask(profile, 0, NULL, 1);
    assert_int_equal(first.why->explained, 1);
    assert_int_equal(first.why->smaller.total, 5050000);

    /* A filter on reasons shows an idle wait, and leaves the division of time whole. */
    AUTO_ASKED polls = ask(profile, LABEL_REASON, "poll", WHY_LIMIT_AUTOMATIC);
    assert_int_equal(polls.why->explained, 1);
    assert_int_equal(polls.why->waits.items[0].reason, REASON_POLL);
    assert_int_equal(polls.why->all.running, 950000);
}

TEST(test_an_idle_wait_that_grew_comes_before_a_larger_steady_read) {
    AUTO(profile) *profile = profile_new();
    for (uint64_t ms = 1000; ms <= 5000; ms += 4000)
        ADD_WINDOW(profile, {SHOP(41), "main;pool_take;cond_wait", ms, .reason = REASON_CONDITION},
                   {SHOP(41), "main;work", 10000 - ms, .reason = REASON_NONE},
                   {SHOP(42), "main;listen;recv", 10000, .reason = REASON_NETWORK});
    AUTO_ASKED asked = ask(profile, 0, NULL, 0);
    assert_true(asked.why->compared);
    assert_int_equal(asked.why->explained, 2);
    const struct wait *waits = asked.why->waits.items;
    assert_int_equal(waits[0].reason, REASON_CONDITION);
    assert_true(waits[0].grown);
    assert_int_equal(wait_before_us(&waits[0]), 1000000);
    assert_int_equal(waits[1].reason, REASON_NETWORK);
    assert_false(waits[1].grown);
}

TEST(test_a_chain_follows_wakers_that_are_not_selected) {
    AUTO(profile) *profile = profile_new();
    ADD_WINDOW(profile,
               {WEB, "main;query;recv", 8000, .reason = REASON_NETWORK, .waker = DB,
                .waker_stack = "main;serve;send", AT_MS(0)},
               {DB, "main;serve;log;write", 7000, .reason = REASON_PIPE, .waker = LOGGER,
                .waker_stack = "main;drain;read", AT_MS(1000)},
               {DB, "main;serve;parse", 1000, .reason = REASON_NONE, AT_MS(0)},
               {LOGGER, "main;drain;compress", 7000, .reason = REASON_NONE, AT_MS(1000)});
    AUTO_ASKED asked = ask(profile, LABEL_COMM, "web", 0);
    assert_only_thread(&asked.why->all.threads, 10);
    assert_int_equal(asked.why->explained, 1);
    const struct chain *chain = asked.why->waits.items[0].chain;
    assert_int_equal(chain->step_count, 2);

    const struct chain_step *db = &chain->steps[0], *logger = &chain->steps[1];
    assert_int_equal(db->link, LINK_WAKER);
    assert_only_thread(&db->threads, 20);
    assert_frames(&db->stack.whole, "send serve main");
    assert_int_equal(db->activity->reason, REASON_PIPE);
    assert_float_equal(db->activity->share.fraction, 7.0 / 8, 1e-6);
    assert_only_thread(&logger->threads, 30);
    assert_int_equal(logger->activity->reason, REASON_NONE);
    assert_frames(&logger->activity->stack.whole, "compress drain main");

    /* Asked about all, the database's wait refers to the wait that it holds up. */
    AUTO_ASKED all = ask(profile, 0, NULL, 0);
    assert_int_equal(all.why->waits.items[0].chain->cause_of, 0);
    assert_int_equal(all.why->waits.items[1].chain->cause_of, 1);
}

TEST(test_a_convoy_names_its_holder_and_not_the_waiters_that_wake_each_other) {
    AUTO(profile) *profile = profile_new();
    ADD_WINDOW(profile,
               {SHOP(41), "worker;get;" LOCK, 8000, .reason = REASON_LOCK, .waker = SHOP(49),
                .waker_stack = "refresher;rebuild;" UNLOCK, AT_MS(0)},
               {SHOP(42), "worker;get;" LOCK, 8000, .reason = REASON_LOCK, .waker = SHOP(41),
                .waker_stack = "worker;get;" UNLOCK, AT_MS(0)},
               {SHOP(43), "worker;get;" LOCK, 8000, .reason = REASON_LOCK, .waker = SHOP(42),
                .waker_stack = "worker;get;" UNLOCK, AT_MS(0)},
               {SHOP(44), "worker;get;" LOCK, 8000, .reason = REASON_LOCK, .waker = SHOP(43),
                .waker_stack = "worker;get;" UNLOCK, AT_MS(0)},
               {SHOP(49), "refresher;rebuild;sort", 8000, .reason = REASON_NONE, AT_MS(0)},
               {SHOP(49), "refresher;nanosleep", 2000, .reason = REASON_SLEEP, AT_MS(8000)});
    AUTO_ASKED asked = ask(profile, 0, NULL, 0);
    assert_int_equal(asked.why->explained, 1);
    const struct wait *convoy = &asked.why->waits.items[0];
    assert_int_equal(convoy->threads.count, 4);
    assert_int_equal(convoy->chain->step_count, 1);
    const struct chain_step *holder = &convoy->chain->steps[0];
    assert_only_thread(&holder->threads, 49);
    assert_float_equal(holder->share.fraction, 1, 1e-6);
    assert_true(holder->handed_on);
    assert_false(holder->peers);
    assert_frames(&holder->activity->stack.whole, "sort rebuild refresher");
    assert_float_equal(holder->activity->share.fraction, 1, 1e-6);
}

TEST(test_a_queue_whose_first_waker_was_missed_names_no_holder) {
    AUTO(profile) *profile = profile_new();
    ADD_WINDOW(profile,
               {SHOP(41), "main;pay;pthread_mutex_lock", 1002, .reason = REASON_LOCK,
                .waker = SHOP(42), .waker_stack = "main;pay;pthread_mutex_unlock", AT_MS(0)},
               {SHOP(42), "main;pay;pthread_mutex_lock", 1000, .reason = REASON_LOCK, AT_MS(0)});
    AUTO_ASKED asked = ask(profile, LABEL_TID, "41", 0);
    const struct chain *chain = asked.why->waits.items->chain;
    assert_int_equal(chain->step_count, 0);
    assert_int_equal(chain->doubt, DOUBT_NO_WAKER);
}

TEST(test_waits_on_conditions_in_one_function_are_no_queue) {
    AUTO(profile) *profile = profile_new();
    ADD_WINDOW(profile,
               {SHOP(41), "main;await;pthread_cond_wait", 1000, .reason = REASON_CONDITION,
                .waker = SHOP(42), .waker_stack = "main;finish", AT_MS(0)},
               {SHOP(42), "main;compute", 900, .reason = REASON_NONE, AT_MS(0)},
               {SHOP(42), "main;await;pthread_cond_wait", 90, .reason = REASON_CONDITION,
                .waker = SHOP(43), .waker_stack = "main;finish", AT_MS(900)});
    AUTO_ASKED asked = ask(profile, LABEL_TID, "41", 0);
    const struct chain_step *step = asked.why->waits.items->chain->steps;
    assert_only_thread(&step->threads, 42);
    assert_frames(&step->activity->stack.whole, "compute main");
}

#define TAKE "java.util.concurrent.ArrayBlockingQueue.take_[j];Unsafe_Park"

TEST(test_threads_that_wake_each_other_wait_for_a_pool_only_in_a_queue_of_their_programs) {
    static const struct {
        const char *stack;
        bool is_pool;
    } cases[] = {
        {"shop.Orders.list_[j];" TAKE, true},
        {"shop.Orders.list_[j];org.apache.http.Pool.lease_[j];" TAKE, true},
        {"java.lang.Thread.run_[j];org.apache.server.Worker.run_[j];" TAKE, false},
        {"java.util.concurrent.FutureTask.run_[j];shop.Orders.list_[j];java.lang.Object.wait_[j]",
         false},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO(profile) *profile = profile_new();
        for (int window = 0; window < 2; window++)
            ADD_WINDOW(profile,
                       {SHOP(41), cases[i].stack, 5000, .reason = REASON_CONDITION,
                        .waker = SHOP(42), .waker_stack = "shop.Orders.close_[j]"},
                       {SHOP(42), cases[i].stack, 5000, .reason = REASON_CONDITION,
                        .waker = SHOP(41), .waker_stack = "shop.Orders.close_[j]"});
        AUTO_ASKED asked = ask(profile, 0, NULL, 0);
        assert_int_equal(asked.why->explained, cases[i].is_pool);
    }
}

TEST(test_a_wait_for_a_cpu_names_who_had_the_cpus) {
    AUTO(profile) *profile = profile_new();
    ADD_WINDOW(profile, {WEB, "main;serve", 6000, .reason = REASON_RUNQUEUE},
               {WEB, "main;serve", 4000, .reason = REASON_NONE},
               {{"cc1", 50, 0}, "main;compile", 7000, .reason = REASON_NONE},
               {{"cc1", 51, 0}, "main;compile", 8000, .reason = REASON_NONE});
    AUTO_ASKED asked = ask(profile, LABEL_COMM, "web", 0);
    const struct chain *chain = asked.why->waits.items[0].chain;
    assert_int_equal(chain->step_count, 0);
    const struct cpu_use *use = chain->cpus;
    assert_null(use->cgroup);
    assert_int_equal(use->count, PROFILE_CPUS);
    assert_float_equal(use->idle, 0.1, 1e-4);
    assert_float_equal(use->outside, 0, 1e-4);
    assert_int_equal(use->user_count, 2);
    assert_float_equal(use->users[0].cpus, 1.5, 1e-4);
    assert_int_equal(use->users[0].threads.count, 2);
    assert_int_equal(use->users[0].threads.items[0].pid, 51);
    assert_float_equal(use->users[1].cpus, 0.4, 1e-4);
}

/* 41 and 42 wait for each other, and 43 waits behind them. */
static struct profile *deadlock_profile(void) {
    struct profile *profile = profile_new();
    ADD_WINDOW(profile,
               {SHOP(41), "main;credit;" LOCK, 9000, .reason = REASON_LOCK, .owner_tid = 42,
                .unfinished = true},
               {SHOP(42), "main;debit;" LOCK, 7000, .reason = REASON_LOCK, .owner_tid = 41,
                .unfinished = true},
               {SHOP(43), "main;audit;" LOCK, 5000, .reason = REASON_LOCK, .owner_tid = 41,
                .unfinished = true},
               {SHOP(44), "main;loop;epoll_wait", 1000, .reason = REASON_POLL, .unfinished = true},
               {SHOP(45), "main;loop;epoll_wait", 10000, .reason = REASON_POLL, .unfinished = true},
               {SHOP(46), "main;loop;epoll_wait", 3000, .reason = REASON_POLL, .unfinished = true},
               {SHOP(47), "main;save;fsync", 2000, .reason = REASON_DISK, .waits = 1});
    return profile;
}

TEST(test_a_deadlock_is_found_from_a_thread_that_waits_behind_it) {
    AUTO(profile) *profile = deadlock_profile();
    AUTO_ASKED asked = ask(profile, LABEL_TID, "43", 0);
    assert_int_equal(asked.why->deadlocks.count, 1);
    const struct deadlock *deadlock = asked.why->deadlocks.items;
    assert_true(deadlock->ongoing);
    assert_int_equal(deadlock->span.end_ns - deadlock->span.start_ns, 7 * NS_PER_S);
    assert_int_equal(deadlock->threads.count, 2);
    assert_int_equal(deadlock->threads.items[0].tid, 41);
    assert_frames(&deadlock->stacks.items[1].excerpt, "pthread_mutex_lock debit main");

    const struct wait *behind = asked.why->waits.items;
    assert_true(behind->ongoing);
    assert_int_equal(behind->chain->steps[0].link, LINK_OWNER);
    assert_true(behind->chain->steps[0].deadlocked);

    AUTO_ASKED other = ask(profile, LABEL_TID, "47", 0);
    assert_int_equal(other.why->deadlocks.count, 0);
}

TEST(test_a_deadlock_has_its_threads_waits_for_locks_meanwhile_and_no_earlier_ones) {
    AUTO(profile) *profile = profile_new();
    ADD_WINDOW(profile, {SHOP(41), "main;audit;" LOCK, 1000, .reason = REASON_LOCK, AT_MS(500)},
               {SHOP(41), "main;credit;" LOCK, 2000, .reason = REASON_LOCK, AT_MS(4000)},
               {SHOP(41), "main;credit;" LOCK, 7000, .reason = REASON_LOCK, .owner_tid = 42,
                .unfinished = true},
               {SHOP(42), "main;debit;" LOCK, 7000, .reason = REASON_LOCK, .owner_tid = 41,
                .unfinished = true});
    AUTO_ASKED asked = ask(profile, LABEL_TID, "41", 0);
    assert_int_equal(asked.why->deadlocks.count, 1);
    assert_int_equal(asked.why->waits.count, 1);
    assert_int_equal(asked.why->waits.items->breakdown.total, 1000000);
}

TEST(test_stacks_groups_equal_threads_with_the_deadlocked_first_and_the_idle_last) {
    AUTO(profile) *profile = deadlock_profile();
    int64_t end_ns = PROFILE_START_NS + PROFILE_WINDOW_NS;
    profile_keep_waits_at(profile, end_ns);
    AUTO(thread_dump) *dump = thread_dump_new(profile, profile, end_ns, PROFILE_START_NS);
    assert_int_equal(dump->thread_count, 6);
    assert_int_equal(dump->deadlocks.count, 1);
    assert_int_equal(dump->groups.count, 4);

    const struct thread_group *groups = dump->groups.items;
    for (uint32_t i = 0; i < 3; i++) {
        assert_only_thread(&groups[i].threads, 41 + i);
        assert_int_equal(groups[i].deadlocked, i < 2);
    }
    assert_int_equal(groups[2].owner.tid, 41);
    assert_int_equal(groups[2].stack.items[0].kind, FRAME_KERNEL);

    const struct thread_group *idle = &groups[3];
    assert_frames(&idle->stack, "epoll_wait loop main");
    assert_int_equal(idle->threads.count, 3);
    assert_int_equal(idle->threads.items[0].tid, 45);
    assert_true(idle->waits.items[0].at_least);
    assert_int_equal(idle->waits.items[1].duration_us, 3000000);
    assert_false(idle->waits.items[1].at_least);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_waits_rank_by_time_with_the_small_and_the_idle_summed),
        cmocka_unit_test(test_an_idle_wait_that_grew_comes_before_a_larger_steady_read),
        cmocka_unit_test(test_a_chain_follows_wakers_that_are_not_selected),
        cmocka_unit_test(test_a_convoy_names_its_holder_and_not_the_waiters_that_wake_each_other),
        cmocka_unit_test(test_a_queue_whose_first_waker_was_missed_names_no_holder),
        cmocka_unit_test(test_waits_on_conditions_in_one_function_are_no_queue),
        cmocka_unit_test(
            test_threads_that_wake_each_other_wait_for_a_pool_only_in_a_queue_of_their_programs),
        cmocka_unit_test(test_a_wait_for_a_cpu_names_who_had_the_cpus),
        cmocka_unit_test(test_a_deadlock_is_found_from_a_thread_that_waits_behind_it),
        cmocka_unit_test(
            test_a_deadlock_has_its_threads_waits_for_locks_meanwhile_and_no_earlier_ones),
        cmocka_unit_test(
            test_stacks_groups_equal_threads_with_the_deadlocked_first_and_the_idle_last),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
