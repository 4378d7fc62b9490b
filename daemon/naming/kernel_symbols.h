/* Names for the kernel's addresses. They are asked for one at a time and remembered, so there is
 * no symbol table to read at the start or to read again when a module loads. */
#pragma once

#include "base/table.h"

struct kernel_symbol {
    const char *name;
    const char *module; /* "[kernel]", "[bpf]", "[ext4]" */
    bool nameless;
};

struct kernel_symbols {
    /* The address as the kernel's %pS prints it. */
    const char *(*describe)(void *context, uint64_t address);
    void *context;
    struct table by_address;
};

/* Borrowed until the next kernel_symbols_expire(). */
const struct kernel_symbol *kernel_symbol_at(struct kernel_symbols *symbols, uint64_t address);

/* Forget the names that can change, those of modules and BPF programs; and all, if they are many.
 */
void kernel_symbols_expire(struct kernel_symbols *symbols);

void kernel_symbols_clear(struct kernel_symbols *symbols);
