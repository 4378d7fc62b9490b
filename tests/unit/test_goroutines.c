/* Choosing goroutines, reading them from memory that lies, and judging their stacks. */
#include <math.h>
#include <string.h>

#include "base/units.h"
#include "processes/goroutine_slots.h"
#include "runtimes/golang.h"
#include "tests/unit/profiles.h"
#include "tests/unit/unit.h"

/* Choosing */

static struct goroutine_reading reading;
static struct goroutine_estimate estimates[GOROUTINES_READ_MAX];

#define PLACES 4

/* One reading of a process in which `place_of` tells where each goroutine is. Adds up the estimates
 * by place. */
static void read_once(struct goroutine_slots *slots, uint32_t length, int second,
                      uint32_t (*place_of)(uint32_t slot, int second), double sums[PLACES]) {
    goroutine_slots_choose(slots, &reading);
    uint32_t fresh = length - reading.known_slots;
    uint32_t taken = MIN(fresh, GOROUTINES_READ_MAX - reading.chosen);
    reading.slots = length;
    reading.count = reading.chosen + taken;
    for (uint32_t i = 0; i < reading.count; i++) {
        struct goroutine *goroutine = &reading.goroutines[i];
        if (i >= reading.chosen)
            goroutine->slot =
                reading.known_slots + goroutine_sample_rank(i - reading.chosen, taken, fresh);
        assert_in_range(goroutine->slot, 0, length - 1);
        goroutine->state = GOROUTINE_PARKED;
        goroutine->depth = 1;
        goroutine->frames[0] = place_of(goroutine->slot, second);
        goroutine->fingerprint = 1 + goroutine->frames[0];
    }
    goroutine_slots_update(slots, &reading, (1000 + second) * NS_PER_S, length, estimates);
    double all = 0;
    for (uint32_t i = 0; i < reading.count; i++) {
        sums[reading.goroutines[i].frames[0]] += estimates[i].goroutines;
        all += estimates[i].goroutines;
    }
    assert_true(all == length);
}

/* Sixteen at the end of the list take turns at a mutex. */
static uint32_t few_after_a_crowd(uint32_t slot, int second) {
    return slot < 100000 ? 0 : slot % 16 == (uint32_t)second % 16 ? 1 : 2;
}

TEST(test_a_few_busy_goroutines_are_read_every_time_beside_a_crowd) {
    CLEANUP(goroutine_slots_clear) struct goroutine_slots slots = {0};
    for (int second = 0; second < 200; second++) {
        double sums[PLACES] = {0};
        read_once(&slots, 100016, second, few_after_a_crowd, sums);
        assert_true(second < 3 || (sums[1] == 1 && sums[2] == 15));
    }
}

/* From the tenth second, one in a hundred of the crowd is stuck. */
static uint32_t some_of_a_crowd(uint32_t slot, int second) {
    return second >= 10 && slot % 100 == 37;
}

TEST(test_goroutines_that_get_stuck_in_a_crowd_are_counted_without_bias) {
    enum {
        RUNS = 300,
        SECONDS = 30
    };
    double sum = 0, squares = 0;
    for (int run = 0; run < RUNS; run++) {
        CLEANUP(goroutine_slots_clear) struct goroutine_slots slots = {0};
        double sums[PLACES] = {0};
        for (int second = 0; second < SECONDS; second++)
            read_once(&slots, 5000, second, some_of_a_crowd, sums);
        double mean = sums[1] / (SECONDS - 10);
        sum += mean;
        squares += mean * mean;
    }
    double mean = sum / RUNS, error = sqrt((squares / RUNS - mean * mean) / RUNS);
    assert_true(error < 1 && fabs(mean - 50) < 4 * error);
}

TEST(test_a_goroutine_is_parked_since_the_first_reading_that_found_it_there) {
    CLEANUP(goroutine_slots_clear) struct goroutine_slots slots = {0};
    for (int second = 0; second < 15; second++)
        read_once(&slots, 100, second, some_of_a_crowd, (double[PLACES]){0});
    for (uint32_t i = 0; i < reading.count; i++)
        assert_int_equal(estimates[i].since_ns / NS_PER_S,
                         reading.goroutines[i].slot == 37 ? 1010 : 1000);
}

/* For how many seconds the only goroutine is known to have been parked. */
static int64_t parked_s_at(struct goroutine_slots *slots, int64_t second, uint32_t fingerprint,
                           uint8_t switches) {
    goroutine_slots_choose(slots, &reading);
    reading.slots = reading.count = 1;
    reading.goroutines[0] =
        (struct goroutine){0, GOROUTINE_PARKED, fingerprint, .switches = switches};
    goroutine_slots_update(slots, &reading, second * NS_PER_S, 1, estimates);
    return second - estimates[0].since_ns / NS_PER_S;
}

TEST(test_a_loop_whose_count_comes_round_is_not_taken_to_be_stuck) {
    CLEANUP(goroutine_slots_clear) struct goroutine_slots slots = {0};
    const uint8_t switches[] = {1, 90, 90, 7, 7, 7, 7, 7};
    const int64_t parked_s[] = {0, 0, 0, 0, 0, 0, 3, 4};
    for (size_t i = 0; i < LENGTH(switches); i++)
        assert_int_equal(parked_s_at(&slots, 100 + (int64_t)i, 5, switches[i]), parked_s[i]);
    assert_int_equal(parked_s_at(&slots, 200, 6, 8), 0);
    assert_int_equal(parked_s_at(&slots, 201, 6, 8), 1);
}

TEST(test_lengths_are_right_after_any_uptime) {
    CLEANUP(goroutine_slots_clear) struct goroutine_slots slots = {0};
    int64_t wraps_s = (1LL << 32) / 100;
    assert_int_equal(parked_s_at(&slots, wraps_s - 2, 5, 0), 0);
    assert_int_equal(parked_s_at(&slots, wraps_s + 3, 5, 0), 5);
    assert_int_equal(parked_s_at(&slots, wraps_s + 4, 6, 0), 0);
}

/* Reading */

struct fake_g {
    uint64_t low, high, sp, pc, bp, status, goid, switches;
    uint8_t rest[GOLANG_G_BYTES_MAX];
};

#define PARK 0x1000
#define WAITING 4

static struct {
    uint64_t length;
    const void *list;
} runtime;

/* Of this very process. */
static void read_fakes(const void *const *list, uint64_t length) {
    runtime = (typeof(runtime)){length, list};
    reading = (struct goroutine_reading){.process.task.tid = getpid()};
    reading.process.layout = (struct golang_layout){
        (uintptr_t)&runtime.length, (uintptr_t)&runtime.list, .text = {PARK, PARK},
        .park = {PARK, 16}, .g = {0, 8, 16, 24, 32, 40, 48, 56}};
    goroutines_read(NULL, &reading);
}

static struct fake_g parked_on(const uint64_t *stack, size_t words) {
    uint64_t low = (uintptr_t)stack;
    return (struct fake_g){low, low + 8 * words, low, PARK + 1, low, .status = WAITING};
}

TEST(test_stacks_that_loop_or_lead_nowhere_are_cut) {
    uint64_t whole[] = {(uintptr_t)&whole[2], PARK + 0x21, 0, 7};
    uint64_t loop[] = {(uintptr_t)loop, PARK + 0x21}, away[] = {8, PARK + 0x21};
    struct fake_g gs[] = {parked_on(whole, 4), parked_on(loop, 2), parked_on(away, 2),
                          parked_on(whole, 4), parked_on(whole, 4)};
    gs[3].sp = gs[3].low - 4096;
    gs[4].pc = PARK + 0x21;
    read_fakes((const void *[]){gs, gs + 1, gs + 2, NULL, gs + 3, gs + 4}, 6);

    const struct goroutine *read = reading.goroutines;
    assert_int_equal(reading.count, 6);
    assert_int_equal(read[0].end, WALK_WHOLE);
    assert_int_equal(read[0].depth, 3);
    assert_memory_equal(read[0].frames, ((uint32_t[]){PARK, PARK + 0x20, 0}), 12);
    assert_int_equal(read[1].end, WALK_TOO_DEEP);
    assert_int_equal(read[2].end, WALK_UNREADABLE);
    for (size_t i = 0; i < reading.count; i++)
        assert_int_equal(read[i].state, i < 3 ? GOROUTINE_PARKED : GOROUTINE_ACTIVE);
}

TEST(test_a_list_that_is_absurd_or_unreadable_gives_no_goroutines) {
    read_fakes(NULL, UINT64_MAX);
    assert_true(reading.error < 0);
    read_fakes(NULL, GOROUTINE_SLOTS_MAX);
    assert_int_equal(reading.count, GOROUTINES_READ_MAX);
    for (size_t i = 0; i < reading.count; i++)
        assert_int_equal(reading.goroutines[i].state, GOROUTINE_ACTIVE);
}

/* Judging */

#define HANDLER "runtime.goexit;net/http.serverHandler.ServeHTTP;main.handle;"
#define WORKER "runtime.goexit;main.work;"
#define POLL ";internal/poll.(*pollDesc).wait;internal/poll.runtime_pollWait;runtime.netpollblock"
#define READ "net.(*conn).Read;internal/poll.(*FD).Read" POLL
#define FD_MUTEX \
    ";internal/poll.(*fdMutex).rwlock;internal/poll.runtime_Semacquire;runtime.semacquire1"

TEST(test_a_stack_and_its_socket_tell_the_reason_and_the_work) {
    static const struct {
        const char *stack;
        enum reason reason;
        enum goroutine_work work;
        enum target_kind target;
        uint64_t flags;
    } cases[] = {
        {WORKER "runtime.selectgo", REASON_CONDITION, .work = WORK_NONE},
        {HANDLER "runtime.selectgo", REASON_CONDITION, .work = WORK_REQUEST},
        {HANDLER "database/sql.(*DB).conn;runtime.selectgo", REASON_LOCK, .work = WORK_REQUEST},
        {"runtime.goexit;database/sql.(*DB).connectionCleaner;runtime.selectgo", REASON_CONDITION,
         .work = WORK_NONE},
        {WORKER "sync.(*WaitGroup).Wait;sync.runtime_Semacquire;runtime.semacquire1",
         REASON_CONDITION, .work = WORK_NONE},
        {WORKER "sync.runtime_SemacquireRWMutexR;runtime.semacquire1", REASON_LOCK,
         .work = WORK_UNKNOWN},
        {WORKER "internal/poll.(*FD).Write" FD_MUTEX, REASON_LOCK, .work = WORK_UNKNOWN},
        {WORKER "internal/poll.(*FD).Accept" FD_MUTEX, REASON_POLL, .work = WORK_NONE},
        {WORKER "internal/poll.(*FD).Write" POLL, REASON_PIPE, WORK_UNKNOWN, .target = TARGET_PIPE},
        {HANDLER READ, REASON_POLL, WORK_NONE, .target = TARGET_TCP_IN}, /* a WebSocket */
        {HANDLER "net/http.(*body).Read;" READ, REASON_NETWORK, WORK_REQUEST,
         .target = TARGET_TCP_IN},
        {WORKER READ, REASON_POLL, WORK_NONE, TARGET_TCP, TARGET_UNANSWERED},
        {HANDLER READ, REASON_NETWORK, WORK_REQUEST, TARGET_TCP, TARGET_UNANSWERED},
        {HANDLER "io.copyBuffer;" READ, REASON_NETWORK, WORK_UNKNOWN, TARGET_TCP, TARGET_AWAITED},
        {WORKER READ, REASON_NETWORK, WORK_UNKNOWN, TARGET_TCP, TARGET_AWAITED},
        {"runtime.goexit;net/http.(*http2ClientConn).readLoop;" READ, REASON_IDLE, WORK_NONE,
         TARGET_TCP, TARGET_AWAITED},
        {WORKER "google.golang.org/grpc.invoke;grpc.wait;runtime.selectgo", REASON_NETWORK,
         .work = WORK_UNKNOWN},
        {"runtime.goexit;runtime.gcBgMarkWorker", REASON_IDLE, .work = WORK_NONE},
    };
    AUTO(profile) *profile = profile_new();
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct goroutine_verdict verdict =
            goroutine_judge(profile, add_stack(profile, cases[i].stack),
                            (struct goroutine_socket){cases[i].target, cases[i].flags});
        if (verdict.reason != cases[i].reason || verdict.work != cases[i].work)
            fail_msg("%s: %s, %d", cases[i].stack, reason_names[verdict.reason], verdict.work);
    }
}

TEST(test_only_locks_and_the_calls_of_handlers_never_become_idle) {
    const struct goroutine_verdict call = {REASON_NETWORK, WORK_UNKNOWN};
    assert_int_equal(goroutine_age(call, 96).reason, REASON_NETWORK);
    assert_int_equal(goroutine_age(call, 128).reason, REASON_POLL);
    const struct goroutine_verdict stream = {REASON_CONDITION, WORK_REQUEST};
    assert_int_equal(goroutine_age(stream, 48).work, WORK_REQUEST);
    assert_int_equal(goroutine_age(stream, 64).work, WORK_NONE);
    const struct goroutine_verdict stuck[] = {{REASON_NETWORK, WORK_REQUEST},
                                              {REASON_LOCK, WORK_UNKNOWN}};
    for (size_t i = 0; i < LENGTH(stuck); i++)
        assert_int_equal(goroutine_age(stuck[i], 86400).work, stuck[i].work);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_few_busy_goroutines_are_read_every_time_beside_a_crowd),
        cmocka_unit_test(test_goroutines_that_get_stuck_in_a_crowd_are_counted_without_bias),
        cmocka_unit_test(test_a_goroutine_is_parked_since_the_first_reading_that_found_it_there),
        cmocka_unit_test(test_a_loop_whose_count_comes_round_is_not_taken_to_be_stuck),
        cmocka_unit_test(test_lengths_are_right_after_any_uptime),
        cmocka_unit_test(test_stacks_that_loop_or_lead_nowhere_are_cut),
        cmocka_unit_test(test_a_list_that_is_absurd_or_unreadable_gives_no_goroutines),
        cmocka_unit_test(test_a_stack_and_its_socket_tell_the_reason_and_the_work),
        cmocka_unit_test(test_only_locks_and_the_calls_of_handlers_never_become_idle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
