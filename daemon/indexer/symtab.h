/* Names from ELF symbol tables. */
#pragma once

#include "indexer/functions.h"

/* The code symbols of .symtab and .dynsym. */
void symtab_read_functions(struct functions *functions, const struct binary *binary);
/* Their writable variables that can hold a lock, placed as in struct index. */
void symtab_read_variables(struct functions *variables, const struct binary *binary,
                           const struct binary *with_symbols);
/* The entries of the procedure linkage tables, by the symbols that they lead to. */
void symtab_read_stubs(struct functions *functions, const struct binary *binary);
/* The address and size of the symbol with that name; false if the file does not define it. The name
 * may start with SYMBOL_STRING. */
bool symtab_find(const struct binary *binary, const char *name, struct range *ret);

/* Every symbol that is typed as a function. A resolver's address is not that of the function, but
 * of the code that chooses one for the processor. */
typedef void (*symtab_entry_handler)(void *context, const char *name, uint64_t address,
                                     bool is_resolver);
void symtab_list_entries(const struct binary *binary, symtab_entry_handler found, void *context);

bool symtab_imports(const struct binary *binary, const char *name);
