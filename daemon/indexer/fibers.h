/* The roots of fibers. Nothing calls a fiber's first function: a library writes a return address on
 * a new stack, and jumps. That address follows no call, and is known here by the code around it,
 * since such libraries have neither symbols nor unwind information for it. */
#pragma once

#include "indexer/gaps.h"

/* `gaps` are from before any instructions were followed. */
void fibers_find(struct rows *rows, const struct gaps *gaps);
