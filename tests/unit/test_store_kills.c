/* One directory is recorded into by 200 processes in turn. Each is killed at a chosen call on the
 * disk, while it and this process keep reading the store. The linker sends those calls here. */
#include "format/format.h"
#include "tests/unit/unit.h"
#include "tests/unit/windows.h"

#include <glob.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define ROUNDS 200
#define RETAINED 30
#define WINDOWS_A_ROUND_MAX 200

enum call {
    CALL_WRITE, /* after half of the bytes */
    CALL_SYNC_FILE,
    CALL_RENAME,
    CALL_SYNC_FOLDER,
    CALL_UNLINK, /* of a file that was replaced or, at the last step, has expired */
    CALL_COUNT,
};

/* The process dies at the `left`th such call on a file of this step of compaction. */
static struct {
    enum call call;
    unsigned step, left;
} doom;

/* In memory that the processes share. */
static struct progress {
    atomic_uint begun; /* windows handed to a store */
    atomic_bool finished[ROUNDS * WINDOWS_A_ROUND_MAX];
} * progress;

/* What a power cut would need: a file is synced before it is named, and its name before any other
 * file goes. */
static bool file_unsynced, name_unsynced;
static unsigned named_step;

static bool is_doomed(enum call call, unsigned step) {
    return doom.left && call == doom.call && step == doom.step && !--doom.left;
}

static void arrive(enum call call, unsigned step, bool in_order) {
    if (doom.left && !in_order)
        abort();
    if (is_doomed(call, step))
        raise(SIGKILL);
}

static unsigned step_of_path(const char *path) {
    return strstr(path, ".zst") ? (unsigned)(strrchr(path, '-')[1] - '0') : UINT_MAX;
}

static unsigned step_of_fd(int fd) {
    AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", fd);
    AUTO_FREE char *path = realpath(link, NULL);
    return path ? step_of_path(path) : UINT_MAX;
}

// NOLINTBEGIN(bugprone-reserved-identifier)
typeof(write) __real_write, __wrap_write;
typeof(fsync) __real_fsync, __wrap_fsync;
typeof(renameat) __real_renameat, __wrap_renameat;
typeof(unlinkat) __real_unlinkat, __wrap_unlinkat;

ssize_t __wrap_write(int fd, const void *bytes, size_t size) {
    unsigned step = step_of_fd(fd);
    if (step == UINT_MAX)
        return __real_write(fd, bytes, size);
    file_unsynced = true;
    ssize_t written = __real_write(fd, bytes, size - size / 2);
    arrive(CALL_WRITE, step, true);
    return written + __real_write(fd, (const char *)bytes + written, size - written);
}

int __wrap_fsync(int fd) {
    unsigned step = step_of_fd(fd);
    if (step != UINT_MAX) {
        arrive(CALL_SYNC_FILE, step, true);
        file_unsynced = false;
    } else if (name_unsynced) {
        arrive(CALL_SYNC_FOLDER, named_step, true);
        name_unsynced = false;
    }
    return __real_fsync(fd);
}

int __wrap_renameat(int from_fd, const char *from, int to_fd, const char *to) {
    arrive(CALL_RENAME, named_step = step_of_path(to), !file_unsynced);
    name_unsynced = true;
    return __real_renameat(from_fd, from, to_fd, to);
}

int __wrap_unlinkat(int directory_fd, const char *path, int flags) {
    arrive(CALL_UNLINK, step_of_path(path), !name_unsynced);
    return __real_unlinkat(directory_fd, path, flags);
}
// NOLINTEND(bugprone-reserved-identifier)

/* Whether a reader, begun when so many windows were, has all the finished ones that it must. */
static bool reads_right(struct reader *taken, unsigned begun_before) {
    AUTO(reader) *reader = taken;
    unsigned begun = progress->begun;
    struct question question = {.selection = SELECTION_ALL};
    question.selection.detail = DETAIL_STACKS;
    AUTO_COVERAGE coverage = {0};
    AUTO(profile) *answer = reader_read(reader, &question.selection, &coverage);
    for (unsigned sequence = begun - MIN(begun, RETAINED); sequence + 1 < begun_before; sequence++)
        if (progress->finished[sequence] &&
            answer_parts(answer, sequence) != timed_window_parts(sequence))
            return false;
    return !coverage.skipped.count && answer_is_exact(answer, &question);
}

static struct store *open_store(const char *directory) {
    struct store_options options = quick_options();
    options.retain_ns = RETAINED * NS_PER_S;
    /* So that a file takes every step before it expires. */
    options.steps[1].after_ns = (RETAINED - 5) * NS_PER_S;
    struct store *store = NULL;
    store_open(directory, &options, &store);
    return store;
}

static _Noreturn void record_until_killed(const char *directory, uint64_t run_id) {
    signal(SIGSEGV, SIG_DFL);
    struct store *store = open_store(directory);
    for (unsigned i = 0; store && i < WINDOWS_A_ROUND_MAX; i++) {
        unsigned sequence = progress->begun++;
        store_add_window(store, timed_window(run_id, sequence));
        if (sequence % 5 == 0 && !reads_right(reader_of_store(store, &SELECTION_ALL), sequence + 1))
            _exit(1);
        progress->finished[sequence] = store_flush(store) == 0;
    }
    _exit(2);
}

TEST(test_no_kill_loses_or_doubles_a_window_even_for_a_query_meanwhile) {
    progress =
        mmap(NULL, sizeof(*progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (uint64_t round = 0, random = 0; round < ROUNDS; round++) {
        unsigned calls = 1 + random_below(&random, 2 * PART_COUNT);
        pid_t child = fork();
        if (child == 0) {
            doom =
                (typeof(doom)){round % CALL_COUNT, round / CALL_COUNT % (STEP_COARSE + 1), calls};
            record_until_killed(*state, round + 1);
        }
        int status;
        bool right = true;
        while (waitpid(child, &status, WNOHANG) == 0) {
            unsigned begun = progress->begun;
            right &= reads_right(reader_of_directory(*state), begun);
        }
        assert_int_equal(status, SIGKILL);
        assert_true(right && reads_right(reader_of_directory(*state), progress->begun + 1));
    }

    /* Nothing that the kills left behind outstays the windows that it was made from. */
    AUTO(store) *store = open_store(*state);
    for (unsigned i = 0; i <= 3 * RETAINED; i++) {
        store_add_window(store, timed_window(ROUNDS + 1, progress->begun++));
        assert_int_equal(store_flush(store), 0);
    }
    AUTO_FREE char *pattern =
        xasprintf("%s/{counters,events,stalls,profiles/*[a-z]}/*.*[a-z]", (char *)*state);
    CLEANUP(globfree) glob_t found = {0};
    assert_int_equal(glob(pattern, GLOB_BRACE | GLOB_PERIOD, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, store_status(store).files);
    assert_in_range(store_status(store).end_ns - store_status(store).start_ns, RETAINED * NS_PER_S,
                    2 * NS_PER_S * RETAINED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_FOLDER(test_no_kill_loses_or_doubles_a_window_even_for_a_query_meanwhile),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
