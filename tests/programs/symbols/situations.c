/* Code that is awkward to unwind, each kind under a function and a thread name of its own.
 *
 *   situations run MS    is in each in turn for so much CPU time
 *   situations wait      has a thread asleep in each that can sleep, and prints a line */
#define _GNU_SOURCE
#include "../workload.h"

#include <alloca.h>
#include <dlfcn.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAGE_BYTES 4096
#define SIGNAL_STACK_BYTES 65536
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

static int64_t wanted_ns;
static pthread_barrier_t all_started;

#define REPEAT(times)                                                      \
    for (int64_t end = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) + wanted_ns; \
         clock_read_ns(CLOCK_THREAD_CPUTIME_ID) < end;)                    \
        for (int turn = 0; turn < (times); turn++)

FRAME void leaf(void) {
    if (wanted_ns) {
        burn_ns(wanted_ns);
        return;
    }
    pthread_barrier_wait(&all_started);
    KEEP(pause());
}

/* Short functions, in which most samples find no settled frame */

FRAME void in_plt(void) {
    REPEAT(20000) KEEP(fileno(stdin));
}

FRAME void in_vdso(void) {
    REPEAT(5000) KEEP(clock_read_ns(CLOCK_MONOTONIC));
}

FRAME void saves_registers(void) {
    __asm__ volatile("xor %%ebx, %%ebx; xor %%ebp, %%ebp"
                     :
                     :
                     : "rbx", "rbp", "r12", "r13", "r14", "r15");
}

FRAME void in_prologue(void) {
    REPEAT(20000) saves_registers();
}

FRAME void in_system_call(void) {
    REPEAT(500) syscall(SYS_getppid);
}

FRAME void in_page_fault(void) {
    enum {
        PAGES = 64
    };
    static char memory[PAGES][PAGE_BYTES] __attribute__((aligned(PAGE_BYTES)));
    REPEAT(1) {
        for (int i = 0; i < PAGES; i++)
            memory[i][0] = 1;
        madvise(memory, sizeof(memory), MADV_DONTNEED);
    }
}

#ifdef HAS_LOADER
FRAME void in_loader(void) {
    REPEAT(1) dlclose(dlopen("libm.so.6", RTLD_NOW));
}
#endif

/* Signals */

FRAME void on_signal(int number) {
    leaf();
    KEEP(number);
}

FRAME void returns_at_once(int number) {
    KEEP(number);
}

static void handle(int number, void (*handler)(int), int flags) {
    sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
}

FRAME void in_handler(void) {
    handle(SIGUSR1, on_signal, 0);
    KEEP(raise(SIGUSR1));
}

FRAME void on_other_stack(void) {
    static char stack[SIGNAL_STACK_BYTES];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof(stack)}, NULL);
    handle(SIGUSR2, on_signal, SA_ONSTACK);
    KEEP(raise(SIGUSR2));
}

FRAME void in_trampoline(void) {
    handle(SIGURG, returns_at_once, 0);
    REPEAT(50) raise(SIGURG);
}

/* Frames of unusual shape */

FRAME void realigns(size_t bytes, void (*next)(void)) {
    char aligned[64] __attribute__((aligned(64)));
    KEEP(aligned);
    KEEP(alloca(bytes));
    next();
    KEEP(aligned);
}

FRAME void in_realigned(void) {
    REPEAT(wanted_ns ? 20000 : 0) realigns(32, saves_registers);
    realigns(32, leaf);
    KEEP(0);
}

/* Assembly that keeps a frame pointer and has no call frame information. */
void has_no_rows(void (*next)(void));
__asm__(".text\n.globl has_no_rows\n.type has_no_rows, @function\nhas_no_rows:\n"
        "push %rbp; mov %rsp, %rbp; sub $48, %rsp; call *%rdi; leave; ret\n"
        ".size has_no_rows, . - has_no_rows");

FRAME void between(void) {
    has_no_rows(leaf);
    KEEP(0);
}

FRAME void in_mixed(void) {
    has_no_rows(between);
    KEEP(0);
}

FRAME void descend(int levels) { // NOLINT(misc-no-recursion)
    if (levels > 1)
        descend(levels - 1);
    else
        leaf();
    KEEP(levels);
}

FRAME void in_depth(void) {
    descend(300);
    KEEP(0);
}

FRAME void past_limit(void) {
    descend(1000);
    KEEP(0);
}

#define SITUATION(function, can_sleep) \
    { #function, function, can_sleep }

static struct situation {
    const char *name;
    void (*enter)(void);
    int can_sleep;
} situations[] = {
    SITUATION(in_plt, 0),         SITUATION(in_vdso, 0),       SITUATION(in_prologue, 0),
    SITUATION(in_system_call, 0), SITUATION(in_page_fault, 0), SITUATION(in_handler, 1),
    SITUATION(on_other_stack, 1), SITUATION(in_trampoline, 0), SITUATION(in_realigned, 1),
    SITUATION(in_mixed, 1),       SITUATION(in_depth, 1),      SITUATION(past_limit, 1),
#ifdef HAS_LOADER
    SITUATION(in_loader, 0),
#endif
};

FRAME void *enter(void *context) {
    const struct situation *situation = context;
    prctl(PR_SET_NAME, situation->name);
    situation->enter();
    prctl(PR_SET_NAME, "between");
    return NULL;
}

int main(int argc, char **argv) {
    const size_t count = sizeof(situations) / sizeof(*situations);
    if (argc > 1 && !strcmp(argv[1], "run")) {
        wanted_ns = argument(argc, argv, 2) * NS_PER_MS;
        for (size_t i = 0; i < count; i++)
            enter(&situations[i]);
        return 0;
    }

    unsigned sleepers = 0;
    for (size_t i = 0; i < count; i++)
        sleepers += situations[i].can_sleep;
    pthread_barrier_init(&all_started, NULL, sleepers + 1);
    for (size_t i = 0; i < count; i++)
        if (situations[i].can_sleep)
            thread_start(situations[i].name, enter, &situations[i]);
    pthread_barrier_wait(&all_started);
    puts("started");
    fflush(stdout);
    pause();
}
