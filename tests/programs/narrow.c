/* A 32-bit program, which needs no libc: it computes, then sleeps for two seconds. It keeps frame
 * pointers, whose 32-bit words a 64-bit unwinder would take for addresses. */

/* On x86-64, these numbers are write() and sync(). */
#define I386_EXIT 1
#define I386_NANOSLEEP 162

static void system_call(int number, const void *argument) {
    __asm__ volatile("int $0x80" : "+a"(number) : "b"(argument), "c"(0) : "memory");
}

__attribute__((noinline)) static void compute(void) {
    for (int i = 0; i < 300000000; i++)
        __asm__ volatile("");
}

void start(void);

void start(void) {
    static const int two_seconds[] = {2, 0};
    compute();
    system_call(I386_NANOSLEEP, two_seconds);
    system_call(I386_EXIT, 0);
}
