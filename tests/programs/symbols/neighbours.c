/* neighbours MILLISECONDS: spends them where a careless profiler takes the name of the function
 * next door. */
#include "../workload.h"

#define SPINS 500000
#define BEGIN(name) #name ": .cfi_startproc\n"
#define TYPED(name) ".type " #name ", @function\n" BEGIN(name)
#define END(name) ".cfi_endproc\n.size " #name ", . - " #name "\n"
#define COUNT_DOWN "1: dec %rdi\n jnz 1b\n ret\n"

// clang-format off
__asm__(".text\n.globl exported, sizeless, ends_in_call, next_door\n"
        TYPED(exported) "ret\n" END(exported)
        TYPED(hidden) COUNT_DOWN END(hidden)
        BEGIN(sizeless) COUNT_DOWN ".cfi_endproc\n"
        TYPED(ends_in_call) "push %rax\n .cfi_adjust_cfa_offset 8\n call never_returns\n"
        END(ends_in_call)
        TYPED(next_door) "ret\n" END(next_door));
// clang-format on

void hidden(long spins), sizeless(long spins), ends_in_call(long milliseconds);

void never_returns(long milliseconds) {
    while (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) < milliseconds * NS_PER_MS) {
        hidden(SPINS);
        sizeless(SPINS);
    }
    exit(0);
}

int main(int argc, char **argv) {
    ends_in_call(argument(argc, argv, 1));
    return 1;
}
