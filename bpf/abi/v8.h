/* What the V8 walker and daemon/runtimes/node.c agree on. */
#pragma once

#include "bpf/abi/runtimes.h"

/* Offsets in bytes, after V8's classes, and the numbers of its types. */
struct v8_layout {
    __u16 function_shared, shared_name, shared_script, shared_flags;
    __u16 scope_variables; /* the first slot that depends on them */
    __u16 shared_type, scope_type, script_type, debug_type;
    __u16 regexp_marker; /* of such a frame, or 0 */

    /* What comes before compiled code. `header_type` is 0 if inlined functions cannot be found. */
    __u16 header_type, header_bytes, header_is_code;
    __u16 code_data; /* for deoptimising; the table of positions follows it */
    __u16 data_literals, data_shared, data_calls; /* indexes in that */
    __u16 wrapper_type;                           /* of what holds the function there, or 0 */
    __u16 position_flags;                         /* how many bits */
};

/* A function's description is a word with its first line, or 0, and then its name and its file.
 * Each of the two is a series of texts, from the last to the first, and a word that is 0. */
#define V8_LINE_OF_REGEXP (~0ULL) /* that word alone stands for all regular expressions */

_Static_assert(sizeof(struct v8_layout) <= sizeof(((struct runtime_entry *)0)->layout),
               "the layout fits an entry");
