/* The tables in which HotSpot describes its own classes, for debuggers. Its constructors fill them
 * in, so they are read from a running process, whose memory is hostile. */
#pragma once

#include "base/memory.h"

struct vm_tables;

struct vm_field {
    bool exists;
    uint64_t place; /* its offset or, if it is static, its address */
};

/* `memory_fd` reads the process by address, and is borrowed. The other two are the addresses of
 * gHotSpotVMStructs and gHotSpotVMTypes. */
struct vm_tables *vm_tables_read(int memory_fd, uint64_t fields_at, uint64_t types_at);
void vm_tables_free(struct vm_tables *tables);
DEFINE_AUTO(vm_tables)

/* By "Class::_member", or the first that exists of several between spaces. */
struct vm_field vm_field(const struct vm_tables *tables, const char *names);
/* Likewise; 0 if there is no such type. */
uint64_t vm_type_bytes(const struct vm_tables *tables, const char *names);

/* A number of up to 8 bytes; 0 if it cannot be read. */
uint64_t vm_read(struct vm_tables *tables, uint64_t address, size_t bytes);

struct vm_text {
    char text[96];
};

/* Up to a NUL, and at most `bytes`. */
struct vm_text vm_read_text(struct vm_tables *tables, uint64_t address, size_t bytes);
