/* The passes of arch_derive_rows(), each in the file of its name. */
#pragma once

#include "indexer/arch/x86/decode.h"
#include "indexer/functions.h"
#include "indexer/gaps.h"

/* Note the roots of fibers. `gaps` are from before flow_read(). */
void fibers_find(struct rows *rows, const range_list *gaps);

/* Note the parts of `gaps` that keep a frame pointer. */
void frame_pointers_find(struct rows *rows, const range_list *gaps,
                         const struct functions *functions);

/* Add rows for code that has no unwind information, such as all of musl, by following its control
 * flow from the functions' entries. Where a guess is needed and the code does not confirm it, there
 * is no row. `entry_point` is where a process starts, or 0. */
void flow_read(struct rows *rows, const struct functions *functions, uint64_t entry_point);

/* Add, as keys, the addresses of the functions that the gaps call and that never return. */
void noreturn_find(const struct binary *binary, const range_list *gaps,
                   const struct functions *functions, struct table *ret);
