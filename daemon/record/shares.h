/* Each process's share of the recording's memory and store.
 *
 * Both are spent on frames that extend the call tree, and on new combinations of thread and stack.
 * A one-minute file holds each of those once, so a process pays for each once a minute, from token
 * buckets. What it cannot pay for is kept in less detail. */
#pragma once

#include "base/memory.h"
#include "bpf/abi/events.h"

enum shortening {
    KEEP_WHOLE,
    KEEP_ENDS, /* the frames nearest to the root and to the leaf */
    KEEP_LEAF,
    KEEP_NONE, /* no user frame, and not the thread either; this is free */
};

/* Leaf first. */
struct frame_list {
    const uint64_t *frames;
    size_t depth;
};

#define SHORTENED_FRAMES_MAX 21

/* The stack in that detail, with FRAME_OMITTED for what it lacks. It may point into `buffer`. */
struct frame_list frames_shorten(struct frame_list stack, enum shortening detail,
                                 uint64_t buffer[SHORTENED_FRAMES_MAX]);

struct share_request {
    const struct thread_labels *labels;
    uint64_t thread; /* its hash, or 0 if the thread is not to be paid for */
    bool for_wait;   /* waits have buckets of their own, which running cannot empty */
    struct frame_list user, kernel;
};

/* A process that has lost detail. */
struct over_share {
    uint64_t process;
    uint32_t pid;
    char comm[COMM_BYTES + 1];
    uint64_t stacks_shortened;
    int64_t last_ns; /* CLOCK_MONOTONIC */
};

#define OVER_SHARE_MAX 8

struct over_shares {
    struct over_share items[OVER_SHARE_MAX]; /* the most recent */
    size_t count;
};

struct shares;

/* For a store of that size, of which one process may fill half in a day by running and a quarter by
 * waiting. */
struct shares *shares_new(uint64_t store_bytes, unsigned cpus);
void shares_free(struct shares *shares);
DEFINE_AUTO(shares)

/* Call before each batch of requests, with CLOCK_MONOTONIC. */
void shares_advance(struct shares *shares, int64_t now_ns);

/* The most detail that the process can afford, which it has then paid for. */
enum shortening shares_charge(struct shares *shares, const struct share_request *request);

/* The command that the process had when its share was opened, for one that has just been charged.
 */
const char *shares_comm(const struct shares *shares, const struct share_request *request);

struct over_shares shares_exceeded(const struct shares *shares);
