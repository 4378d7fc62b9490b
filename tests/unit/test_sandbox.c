#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/memory.h"
#include "base/units.h"
#include "indexer/sandbox.h"
#include "unit.h"

/* The wait status of a child that exits with whether `holds` does, inside the sandbox. */
static int run_inside(bool (*holds)(void)) {
    pid_t pid = fork();
    if (pid == 0) {
        int error = sandbox_enter(&(struct sandbox_limits){64 * MIB, .cpu_seconds = 1});
        syscall(SYS_exit_group, error || !holds());
    }
    int status;
    assert_int_equal(waitpid(pid, &status, 0), pid);
    return status;
}

static bool is_refused(long result) {
    return result < 0 && errno == EPERM;
}

static bool reaches_nothing(void) {
    return is_refused(open("/dev/null", O_RDONLY)) && is_refused(socket(AF_UNIX, SOCK_STREAM, 0)) &&
           is_refused(kill(0, 0)) && is_refused(syscall(SYS_fork)) &&
           is_refused(syscall(SYS_execve, "/bin/false", NULL, NULL));
}

TEST(test_no_file_socket_or_process_can_be_reached) {
    assert_int_equal(run_inside(reaches_nothing), 0);
}

static bool can_map(size_t size, int sharing) {
    return mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

static bool has_little_memory(void) {
#ifndef __SANITIZE_ADDRESS__ /* whose shadow memory is over any limit */
    if (can_map(128 * MIB, MAP_PRIVATE))
        return false;
#endif
    return can_map(MIB, MAP_PRIVATE) && !can_map(MIB, MAP_SHARED);
}

TEST(test_memory_is_capped) {
    assert_int_equal(run_inside(has_little_memory), 0);
}

static void do_nothing(void) {
}

static bool can_lock(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    uint32_t word = 0;
    return !pthread_once(&once, do_nothing) && !pthread_mutex_lock(&mutex) &&
           pthread_mutex_timedlock(&mutex, &(struct timespec){.tv_sec = 1}) == ETIMEDOUT &&
           !pthread_mutex_unlock(&mutex) && is_refused(syscall(SYS_futex, &word, FUTEX_WAKE, 1));
}

TEST(test_locks_work_and_wake_no_other_process) {
    assert_int_equal(run_inside(can_lock), 0);
}

static bool spins(void) {
    for (volatile bool forever = true; forever;)
        continue;
    return true;
}

TEST(test_endless_loop_is_ended) {
    int status = run_inside(spins);
    assert_true(WIFSIGNALED(status));
    assert_int_equal(WTERMSIG(status), SIGKILL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_no_file_socket_or_process_can_be_reached),
        cmocka_unit_test(test_memory_is_capped),
        cmocka_unit_test(test_locks_work_and_wake_no_other_process),
        cmocka_unit_test(test_endless_loop_is_ended),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
