#pragma once

#include "bpf/runtimes/interleave.h"

INLINE bool php_begin(struct walk *walk) {
    return !walk;
}

INLINE bool php_step(struct walk *walk) {
    return !walk;
}
