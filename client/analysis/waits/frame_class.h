/* How much a frame says about where a program is, and whose code it is. */
#pragma once

#include "profile/profile.h"

/* From the least informative to the most. */
enum frame_rank {
    RANK_KERNEL_GENERIC = 1,
    RANK_KERNEL,
    RANK_GENERIC, /* how threads start, wait and wake, which is alike in every program */
    RANK_MARKER,
    RANK_NAMELESS,
    RANK_NATIVE,
    RANK_MANAGED,
};

/* From the farthest from the program to the nearest. */
enum frame_origin {
    ORIGIN_RUNTIME, /* the language's runtime or standard library; or not known */
    ORIGIN_LIBRARY, /* a shared library or an installed package */
    ORIGIN_PROGRAM,
};

enum frame_rank frame_rank_of(const struct profile *profile, const struct frame *frame);
enum frame_origin frame_origin_of(const struct profile *profile, const struct frame *frame);
/* Whether it marks a wait for the lock that lets one of an interpreter's threads run. */
bool frame_is_global_lock(const struct profile *profile, const struct frame *frame);
/* Whether it is in HotSpot itself, or in one of its stubs. */
bool frame_is_of_vm(const struct profile *profile, const struct frame *frame);
/* Whether its name says nothing of what was called. */
bool frame_is_nameless_or_glue(const struct profile *profile, const struct frame *frame);
