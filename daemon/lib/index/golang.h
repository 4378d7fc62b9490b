/* Where a Go program keeps its goroutines. The indexer works it out from the program's code and
 * type data, and hands it over as the bytes of a symbol that no file has. */
#pragma once

#include <stdint.h>

#define GOLANG_SYMBOL "go:goroutines"
/* No member that is read lies further into a goroutine's `g`. */
#define GOLANG_G_BYTES_MAX 320
#define GOLANG_CLIENTS_MAX 6

/* Addresses are given as offsets in the file would be, were all of it mapped as its code is. */
struct golang_code {
    uint32_t start, size;
};

struct golang_layout {
    uint64_t allglen, allgptr; /* 0 if the layout was not found */
    struct golang_code text;
    struct golang_code park;      /* runtime.gopark() */
    struct golang_code poll_wait; /* its first argument is the pollDesc */
    /* These wait for a server's answer, and their receivers lead to the connection. */
    struct golang_code clients[GOLANG_CLIENTS_MAX];
    struct {
        uint16_t stack_low, stack_high, sp, pc, bp, status, goid, switches;
    } g;
};

struct golang_description {
    char version[24]; /* such as "1.22.5", or empty */
    struct golang_layout layout;
};
