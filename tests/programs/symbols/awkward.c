/* Code that is easy to misname. It is looked at, never run. */
#include <stdlib.h>

/* Stripping leaves the first name, and takes those of the two functions that follow. */
__asm__(".text\n"
        ".globl exported\n.type exported, @function\n"
        "exported: .cfi_startproc\n nop\n ret\n .cfi_endproc\n.size exported, . - exported\n"
        ".type hidden, @function\n"
        "hidden: .cfi_startproc\n nop\n ret\n .cfi_endproc\n.size hidden, . - hidden\n"
        /* As much assembly is written: with neither a type nor a size. */
        ".globl sizeless\n"
        "sizeless: .cfi_startproc\n nop\n nop\n inner_label: ret\n .cfi_endproc\n"
        ".type after_sizeless, @function\n"
        "after_sizeless: .cfi_startproc\n nop\n ret\n .cfi_endproc\n"
        ".size after_sizeless, . - after_sizeless\n");

int main(int argc, char **argv) {
    return argc > 1 ? (int)strtol(argv[1], NULL, 0) : 0;
}
