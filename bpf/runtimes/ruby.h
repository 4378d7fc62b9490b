#pragma once

#include "bpf/runtimes/interleave.h"

INLINE bool ruby_begin(struct walk *walk) {
    return !walk;
}

INLINE bool ruby_step(struct walk *walk) {
    return !walk;
}
