/* Copies some goroutines out of a Go process, which goes on running, and walks their stacks. All
 * that it reads is hostile. It can block for ever, so it is for a child. */
#pragma once

#include "capture/capture.h"
#include "index/golang.h"

#define GOROUTINES_READ_MAX 384
#define GOROUTINE_FRAMES_MAX 128

struct go_process {
    struct task_handle task; /* its main thread */
    uint64_t base;           /* what to add to the addresses of its layout */
    struct golang_layout layout;
};

/* A slot is a place in the runtime's list of goroutines. The list only grows, and a goroutine that
 * has ended leaves its slot to a later one. */
struct goroutine {
    uint32_t slot;
    enum goroutine_state {
        GOROUTINE_ACTIVE, /* not parked, or not for as long as it was being read */
        GOROUTINE_PARKED,
        GOROUTINE_DEAD,
    } state;
    /* If either differs in a later reading, it has run since. A loop can leave the first as it was,
     * and the runtime's count comes round again. */
    uint32_t fingerprint;
    uint8_t switches;

    /* Only if it is parked: */
    uint16_t depth;
    uint16_t end; /* enum walk_end */
    struct descriptor_target target;
    uint32_t frames[GOROUTINE_FRAMES_MAX]; /* leaf first: offsets in the file; 0 outside it */
};

struct goroutine_reading {
    struct go_process process;
    /* The caller sets `slot` in the first `chosen` goroutines, to slots below `known_slots`. The
     * rest of the room goes to an even sample of the newer slots, up to `count`. */
    uint32_t known_slots, chosen;
    uint32_t slots, count;
    int error;
    struct goroutine goroutines[GOROUTINES_READ_MAX];
};

/* A sample of `taken` items of `count` has one at random from each of as many equal parts. */
static inline uint32_t goroutine_sample_weight(uint64_t index, uint64_t taken, uint64_t count) {
    return count * (index + 1) / taken - count * index / taken;
}

static inline uint32_t goroutine_sample_rank(uint64_t index, uint64_t taken, uint64_t count) {
    return count * index / taken +
           (uint32_t)random() % goroutine_sample_weight(index, taken, count);
}

/* A longer list is taken for garbage. */
#define GOROUTINE_SLOTS_MAX (1U << 26)

void goroutines_read(struct capture *capture, struct goroutine_reading *reading);
