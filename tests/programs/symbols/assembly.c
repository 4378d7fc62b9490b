/* Assembly without unwind information, in the shapes that libraries have it. Each function spins
 * for so many turns under main;outer;inner, which have frame pointers that a careless walk would
 * follow.
 *
 *   assembly MS    is in each in turn, as a thread of that name, for so much CPU time
 *
 * It can also be built as a library. */
#include "../workload.h"

#include <sys/prctl.h>

#define SPIN "1: dec %rdi; jnz 1b;"
#define ASSEMBLY(name, body)                                                                    \
    void name(long turns);                                                                      \
    __asm__(".text; .p2align 4; .globl " #name "; .type " #name ", @function; " #name ": " body \
            "; .size " #name ", . - " #name)

/* As in OpenBLAS: the old rsp stays in a register that calls preserve. */
ASSEMBLY(kept_in_rbx, "push %rbx; mov %rsp, %rbx; sub $4096, %rsp; and $-4096, %rsp;" SPIN
                      "mov %rbx, %rsp; pop %rbx; ret");
ASSEMBLY(kept_in_r15, "sub $24, %rsp; mov %rbp, (%rsp); mov %r15, 8(%rsp); xor %ebp, %ebp;"
                      "mov %rsp, %r15; and $-1024, %rsp;" SPIN
                      "mov %r15, %rsp; mov (%rsp), %rbp; mov 8(%rsp), %r15; add $24, %rsp; ret");

/* As in x264 and FFmpeg: it is spilled to the realigned area. */
ASSEMBLY(spilled, "mov %rsp, %rax; and $-32, %rsp; sub $64, %rsp; mov %rax, 56(%rsp);"
                  "xor %eax, %eax;" SPIN "mov 56(%rsp), %rsp; ret");

/* As in libjpeg-turbo: rbp points at the spilled word. */
ASSEMBLY(spilled_at_rbp, "push %rbp; mov %rsp, %rax; sub $8, %rsp; and $-32, %rsp;"
                         "mov %rax, (%rsp); mov %rsp, %rbp; xor %eax, %eax; sub $64, %rsp;"
                         "and $-64, %rsp;" SPIN "mov %rbp, %rsp; pop %rsp; pop %rbp; ret");

/* As GCC has it: the caller's rbp is saved in the realigned area too. */
ASSEMBLY(saved_inside, "lea 8(%rsp), %r10; and $-64, %rsp; push -8(%r10); push %rbp;"
                       "mov %rsp, %rbp; push %r10; xor %r10d, %r10d;" SPIN
                       "pop %r10; pop %rbp; lea -8(%r10), %rsp; ret");

ASSEMBLY(calls_out, "push %rbx; mov %rsp, %rbx; and $-256, %rsp; call 2f; mov %rbx, %rsp;"
                    "pop %rbx; ret; 2:" SPIN "ret");

/* Its unwind information is there, but says nothing of its frame. */
ASSEMBLY(misdescribed, ".cfi_startproc; push %rbx; mov %rsp, %rbx; and $-256, %rsp;" SPIN
                       "mov %rbx, %rsp; pop %rbx; ret; .cfi_endproc");

/* No rule can find the callers of these. One has its old rsp in a vector register; the other has an
 * instruction, never run, that cannot be decoded. */
ASSEMBLY(hides_rsp, "movq %rsp, %xmm0; and $-256, %rsp;" SPIN "movq %xmm0, %rsp; ret");
ASSEMBLY(undecodable, "test %rdi, %rdi; js 2f; push %rbx;" SPIN "pop %rbx; ret; 2: .byte 6");

/* The same with a frame pointer, which is then all that a walk has. */
ASSEMBLY(framed,
         "push %rbp; mov %rsp, %rbp; test %rdi, %rdi; js 2f;" SPIN "pop %rbp; ret; 2: .byte 6");
ASSEMBLY(framed_later, "test %rdi, %rdi; js 2f;" SPIN "ret; 2: push %rbp; mov %rsp, %rbp; .byte 6");

#define SHAPE(function) \
    { #function, function }

static const struct shape {
    const char *name;
    void (*spin)(long turns);
} shapes[] = {
    SHAPE(kept_in_rbx),  SHAPE(kept_in_r15),  SHAPE(spilled),      SHAPE(spilled_at_rbp),
    SHAPE(saved_inside), SHAPE(calls_out),    SHAPE(hides_rsp),    SHAPE(undecodable),
    SHAPE(framed),       SHAPE(framed_later), SHAPE(misdescribed),
};

FRAME void inner(const struct shape *shape) {
    shape->spin(1000000);
    __asm__ volatile("");
}

FRAME void outer(const struct shape *shape, int64_t wanted_ns) {
    int64_t end = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) + wanted_ns;
    prctl(PR_SET_NAME, shape->name);
    while (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) < end)
        inner(shape);
}

int main(int argc, char **argv) {
    for (size_t i = 0; i < sizeof(shapes) / sizeof(*shapes); i++)
        outer(&shapes[i], argument(argc, argv, 1) * NS_PER_MS);
    return 0;
}
