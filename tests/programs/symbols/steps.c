/* steps STEP...: a process whose code changes under the profiler. Build it with -DWORK=NAME, as a
 * program or as a library. Whenever NAME runs, that is also the thread's name, so a sample can be
 * held against the truth. */
#include <dlfcn.h>
#include <err.h>
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../workload.h"

#ifndef WORK
#define WORK working
#endif
#define TEXT_OF(name) #name
#define TEXT(name) TEXT_OF(name)

static pthread_t main_thread;

FRAME void WORK(void) {
    burn_ns(100 * NS_PER_MS);
}

/* Prints the name, the pid and the address. */
__attribute__((noinline)) void work(void) {
    prctl(PR_SET_NAME, TEXT(WORK));
    WORK();
    prctl(PR_SET_NAME, "steps");
    dprintf(STDOUT_FILENO, "%s %d %p\n", TEXT(WORK), getpid(), (void *)WORK);
}

FRAME void descend(long depth) { // NOLINT(misc-no-recursion)
    if (depth > 1)
        descend(depth - 1);
    else
        work();
    __asm__ volatile("");
}

static void work_in_library(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    if (!library)
        errx(1, "%s", dlerror());
    ((void (*)(void))dlsym(library, "work"))();
    dlclose(library);
}

/* Returns in the child. The parent stays until its input ends. */
static void become_child(pid_t pid) {
    struct clone_args arguments = {.exit_signal = SIGCHLD};
    if (pid) {
        arguments.set_tid = (uintptr_t)&pid;
        arguments.set_tid_size = 1;
    }
    long child = syscall(SYS_clone3, &arguments, sizeof(arguments));
    if (child < 0)
        err(1, "clone3");
    if (child == 0)
        return;
    int status = 0;
    wait(&status);
    dprintf(STDOUT_FILENO, "reaped\n");
    getchar();
    exit(status != 0);
}

static void *take_steps(void *words) {
    if (!pthread_equal(pthread_self(), main_thread))
        pthread_join(main_thread, NULL);
    for (char **step = words; *step; step++) {
        pthread_t thread;
        if (strcmp(*step, "work") == 0)
            work();
        else if (strcmp(*step, "descend") == 0)
            descend(strtol(*++step, NULL, 10));
        else if (strcmp(*step, "pause") == 0)
            getchar();
        else if (strcmp(*step, "library") == 0)
            work_in_library(*++step);
        else if (strcmp(*step, "child") == 0)
            become_child((pid_t)strtol(*++step, NULL, 10));
        else if (strcmp(*step, "exec") == 0)
            execv(step[1], step + 1), err(1, "%s", step[1]);
        else if (strcmp(*step, "end-main") == 0 &&
                 !pthread_create(&thread, NULL, take_steps, step + 1))
            pthread_exit(NULL);
        else
            errx(2, "cannot take the step %s", *step);
    }
    exit(0);
}

int main(int argc, char **argv) {
    main_thread = pthread_self();
    take_steps(argv + (argc > 0));
}
