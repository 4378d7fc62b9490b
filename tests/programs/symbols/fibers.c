/* fibers KIND MS: computes in body;crunch for so much CPU time, on a fiber that was started in one
 * of the ways that libraries do it. */
#include "../workload.h"

#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#define STACK_WORDS 16384

static uintptr_t stack[STACK_WORDS] __attribute__((aligned(16)));
static int64_t wanted_ns;

FRAME void crunch(void) {
    burn_ns(wanted_ns);
}

FRAME void body(void) {
    crunch();
    _exit(0);
}

FRAME void start_ucontext(void) {
    ucontext_t fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof(stack)};
    makecontext(&fiber, body, 0);
    setcontext(&fiber);
}

#ifdef HAS_BOOST
void *make_fcontext(void *top, size_t size, void (*entry)(void));
void jump_fcontext(void *fiber, void *argument);

FRAME void start_boost(void) {
    jump_fcontext(make_fcontext(stack + STACK_WORDS, sizeof(stack), body), NULL);
}
#endif

/* Jumps to `entry` on the new stack, with rbx at body() and rbp at nothing. */
FRAME void jump(uintptr_t *top, void (*entry)(void)) {
    __asm__ volatile("mov %0, %%rsp; xor %%ebp, %%ebp; jmp *%1"
                     :
                     : "a"(top), "c"(entry), "b"(body)
                     : "memory");
}

/* The first is jumped to, and has no unwind information. The second is only ever returned to. */
void trampoline(void);
__asm__(".text; .p2align 4; .type trampoline, @function; trampoline:"
        "mov %r12, %rdi; call *%rbx; ud2; .size trampoline, . - trampoline");
void guard(void);
__asm__(".text; .p2align 4; .fill 16, 1, 0x90; .type guard, @function; guard:"
        ".cfi_startproc; ud2; .cfi_endproc; .size guard, . - guard");

int main(int argc, char **argv) {
    wanted_ns = argument(argc, argv, 2) * NS_PER_MS;
    uintptr_t *top = stack + STACK_WORDS - 2;
    if (!strcmp(argv[1], "ucontext"))
        start_ucontext();
#ifdef HAS_BOOST
    if (!strcmp(argv[1], "boost"))
        start_boost();
#endif
    if (!strcmp(argv[1], "trampoline"))
        jump(top, trampoline);
    if (!strcmp(argv[1], "guard"))
        top[-1] = (uintptr_t)guard;
    else if (!strcmp(argv[1], "garbage"))
        top[-1] = (uintptr_t)stack;
    else if (strcmp(argv[1], "null") != 0)
        return 2;
    jump(top - 1, body);
}
