/* The results of `why` and `stacks` on stdout, as text and as JSON. */
#pragma once

#include "client/analysis/waits/thread_dump.h"
#include "client/analysis/waits/why.h"

/* `covered` is the answer's range. */
void why_print(const struct why *why, struct span covered);
void why_print_json(const struct why *why, const struct answer *answer);

void thread_dump_print(const struct thread_dump *dump);
void thread_dump_print_json(const struct thread_dump *dump);
