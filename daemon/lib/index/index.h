/* An index: all that the daemon needs of one ELF file, as the indexer writes it. The parts follow
 * each other in the order of struct index. Indexes are only ever cached, so any change to the
 * format, or to what the indexer finds, just takes a new INDEX_VERSION. */
#pragma once

#include "base/memory.h"
#include "bpf/abi/unwind_table.h"
#include "index/residency.h"

#define INDEX_VERSION 9
#define INDEX_BYTES_MAX (512U << 20)
#define BUILD_ID_TEXT_SIZE 136 /* 64 bytes in hexadecimal, and a NUL */
#define FUNCTION_NAME_MAX 1024
#define SYMBOL_BYTES_MAX 1024

struct index_header {
    uint64_t checksum; /* XXH3 of all that follows it */
    uint32_t version;
    uint32_t lacks_debug_file; /* a debug file would have added names */
    struct unwind_layout layout;
    uint32_t segment_count, function_count, variable_count, symbol_count, names_size;
    char build_id[BUILD_ID_TEXT_SIZE]; /* the linker's, or else a hash of the code */
};

struct index_segment {
    uint64_t offset, address, size;
};

/* Sorted, and without overlaps. */
struct index_function {
    uint64_t start;
    uint32_t size;
    uint32_t name; /* an offset into the names; 0 for none */
};

/* One for each symbol that the job asked for, in that order. A name that starts with this is looked
 * for only if the last one without it was found, since each search reads all symbols. */
#define SYMBOL_DEPENDS '+'
/* A name that then has this is the start of a string constant, and finds the rest of that. */
#define SYMBOL_STRING '"'

struct index_symbol {
    uint64_t address; /* 0 if the file does not define it */
    uint64_t size;
    uint32_t bytes, byte_count; /* where its first bytes are copied to in the names */
};

struct index {
    const struct index_header *header;
    const struct index_segment *segments;
    const struct index_function *functions;
    /* The writable ones. Their `start` is an offset in the file, or would be if the file held its
     * zeroed variables too. */
    const struct index_function *variables;
    const struct index_symbol *symbols;
    const uint32_t *unwind_table;
    const char *names;
    size_t size;
    struct residency residency; /* of the functions and their names */
};

/* Fill in the parts from `header` and `size`, trusting nothing. False if they are not valid. */
bool index_parse(struct index *index);
/* Map an index and parse it: -EBADMSG if it is not valid. */
int index_map(int fd, struct index *ret);
/* Takes an index that is all zeroes too, and leaves it so. */
void index_unmap(struct index *index);
/* Release the pages that reading has made resident. */
void index_trim(const struct index *index);

/* The ELF virtual address of a file offset, or the offset if no segment holds it. */
uint64_t index_address(const struct index *index, uint64_t file_offset);
/* These return NULL if nothing covers the address. */
const struct index_function *functions_search(const struct residency *residency,
                                              const struct index_function *functions, size_t count,
                                              uint64_t address);
const struct index_function *index_function_at(const struct index *index, uint64_t address);
const struct index_function *index_variable_at(const struct index *index, uint64_t file_offset);
/* NULL if it has none. Borrowed from the index. */
const char *index_function_name(const struct index *index, const struct index_function *function);
