/* For programs that measure their own answer. */
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define NS_PER_MS 1000000LL

/* A function that keeps its name, its frame and its own copy of its code. */
#ifdef __clang__
#define FRAME __attribute__((noinline)) static
#else
#define FRAME __attribute__((noipa)) static
#endif

static inline int64_t clock_read_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000 * NS_PER_MS + now.tv_nsec;
}

/* Compute in the caller itself for so much of the thread's CPU time; returns the time it took. */
static inline __attribute__((always_inline)) int64_t burn_ns(int64_t wanted_ns) {
    int64_t start = clock_read_ns(CLOCK_THREAD_CPUTIME_ID), spent = 0;
    while (spent < wanted_ns) {
        for (int i = 0; i < 200000; i++)
            __asm__ volatile("");
        spent = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start;
    }
    return spent;
}

/* For how long the kernel says that this thread has been on run queues. */
static inline int64_t own_queued_ns(void) {
    char line[128], *queued;
    FILE *statistics = fopen("/proc/thread-self/schedstat", "re");
    if (!statistics || !fgets(line, sizeof(line), statistics))
        abort();
    fclose(statistics);
    strtol(line, &queued, 10);
    return strtol(queued, NULL, 10);
}

static inline void sleep_ns(int64_t ns) {
    nanosleep(&(struct timespec){ns / (1000 * NS_PER_MS), ns % (1000 * NS_PER_MS)}, NULL);
}

static inline pthread_t thread_start(const char *name, void *(*run)(void *), void *context) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, context))
        abort();
    pthread_setname_np(thread, name);
    return thread;
}

static inline long argument(int argc, char **argv, int index) {
    if (index >= argc) {
        fprintf(stderr, "%s: argument %d is missing\n", argv[0], index);
        exit(2);
    }
    return strtol(argv[index], NULL, 10);
}
