/* A model of what the daemon records on a host whose 64 CPUs are all busy. */
#pragma once

#include "base/units.h"
#include "profile/profile.h"

#define HOST_CPUS 64
#define HOST_FREQUENCY_HZ 99
#define HOST_WINDOW_NS (10 * NS_PER_S)

struct host_size {
    uint32_t
        stacks; /* on the CPU, told apart by their functions; waits and faults add a tenth each */
    uint32_t threads, services;
};

struct host;

struct host *host_new(struct host_size size);
void host_free(struct host *host);
DEFINE_AUTO(host)

/* The same window for the same sequence, whatever was asked before. */
struct profile *host_window(struct host *host, uint64_t sequence, int64_t start_ns);
