#include "naming/kernel_symbols.h"

#include <string.h>

#define REMEMBERED_MAX 16384
#define CORE_MODULE "[kernel]"

/* The strings follow the structure in one allocation. */
static struct kernel_symbol *symbol_parse(const char *text) {
    bool nameless = !strncmp(text, "0x", 2);
    const char *name = nameless ? "[unknown]" : text;
    size_t name_length = strcspn(name, "+ ");
    const char *module = strchr(text, '[');
    if (!module)
        module = strncmp(name, "bpf_prog_", strlen("bpf_prog_")) ? CORE_MODULE : "[bpf]";

    struct kernel_symbol *symbol = xcalloc(1, sizeof(*symbol) + name_length + strlen(module) + 2);
    char *strings = (char *)(symbol + 1);
    symbol->name = memcpy(strings, name, name_length);
    symbol->module = memcpy(strings + name_length + 1, module, strlen(module) + 1);
    symbol->nameless = nameless;
    return symbol;
}

const struct kernel_symbol *kernel_symbol_at(struct kernel_symbols *symbols, uint64_t address) {
    struct table_entry *entry = table_insert(&symbols->by_address, address);
    if (!entry->pointer)
        entry->pointer = symbol_parse(symbols->describe(symbols->context, address));
    return entry->pointer;
}

static bool keep_core_symbol(struct table_entry *entry, UNUSED void *context) {
    struct kernel_symbol *symbol = entry->pointer;
    return !symbol->nameless && !strcmp(symbol->module, CORE_MODULE);
}

void kernel_symbols_expire(struct kernel_symbols *symbols) {
    if (symbols->by_address.count > REMEMBERED_MAX)
        kernel_symbols_clear(symbols);
    table_retain(&symbols->by_address, keep_core_symbol, NULL, free);
}

void kernel_symbols_clear(struct kernel_symbols *symbols) {
    table_free_values(&symbols->by_address);
}
