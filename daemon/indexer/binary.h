/* An ELF file for our processor. Whatever is returned is borrowed from the binary, and a part that
 * is missing or damaged comes back empty. */
#pragma once

#include <gelf.h>

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/vector.h"
#include "index/index.h"

struct build_id_text {
    char text[BUILD_ID_TEXT_SIZE];
};

struct binary {
    Elf *elf;
    int fd;
    void *memory; /* owned, if the file is not mapped */
    const uint8_t *bytes;
    size_t size;
    GElf_Ehdr header;
    VECTOR(GElf_Phdr) segments;    /* the loaded ones */
    struct build_id_text build_id; /* empty without one */
    bool has_code;
};

struct section {
    uint64_t address;
    struct cursor bytes; /* decompressed */
    Elf_Scn *handle;     /* NULL if there is no such section */
};

struct range {
    uint64_t start, end;
};

typedef VECTOR(struct range) range_list;

static inline int range_compare(const void *left, const void *right) {
    return COMPARE(((const struct range *)left)->start, ((const struct range *)right)->start);
}

/* In hexadecimal; empty if it is too long. */
struct build_id_text build_id_text(const void *bytes, size_t size);

/* Both take ownership, also when they fail. -ENOEXEC for any other kind of file. */
int binary_open(int fd, struct binary **ret);
int binary_from_memory(void *memory, size_t size, struct binary **ret);
void binary_free(struct binary *binary);
DEFINE_AUTO(binary)

/* Its build id. Without one, as from Go before 1.24, a hash of its code. */
struct build_id_text binary_identity(const struct binary *binary);

/* These two decompress nothing. */
bool binary_has_section(const struct binary *binary, const char *name);
bool binary_has_dwarf(const struct binary *binary);
struct section binary_section(const struct binary *binary, const char *name);
struct section binary_section_at(const struct binary *binary, size_t number);
/* False without a program header of that type. */
bool binary_program_header(const struct binary *binary, uint32_t type, GElf_Phdr *ret);

/* From a virtual address to the end of the segment's bytes in the file. */
struct cursor binary_bytes_at(const struct binary *binary, uint64_t address);
/* The bytes of a range of addresses, which has overrun unless one segment holds them all. */
struct cursor binary_bytes_in(const struct binary *binary, struct range range);
/* Some linkers leave a position-independent file's pointers to its relocations. */
uint64_t binary_pointer_at(const struct binary *binary, uint64_t address);
/* The executable segment that holds the address, or NULL. */
const GElf_Phdr *binary_code_segment(const struct binary *binary, uint64_t address);
