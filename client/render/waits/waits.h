/* The results of `stalls`, `why` and `stacks` on stdout, as text and as JSON. */
#pragma once

#include "client/analysis/waits/thread_dump.h"
#include "client/analysis/waits/why.h"

void stalls_print(const struct stalls *stalls);
void stalls_print_json(const struct stalls *stalls, const struct answer *answer);
/* One in full. If `same_as` is not 0, the entry with that number has its stack and chain. */
void stall_print(const struct stall *stall, const char *title, size_t same_as);

void why_print(const struct why *why, const struct answer *answer);
void why_print_json(const struct why *why, const struct answer *answer);

void thread_dump_print(const struct thread_dump *dump);
void thread_dump_print_json(const struct thread_dump *dump);
