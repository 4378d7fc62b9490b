/* The lines that follow a wait to its cause. */
#pragma once

#include "client/analysis/waits/chain.h"
#include "client/render/waits/phrases.h"

#define INDENT 3

/* "waiting for a lock"; for REASON_NONE, "running". */
extern const char *const reason_verbs[REASON_COUNT];

/* As threads_phrase(), or "a timer" and the like. */
struct phrase waker_phrase(enum link link, const thread_list *threads, uint32_t known_pid);

/* The line "in read ← load_page", if there are frames. */
void print_place(const struct typical_stack *stack);

/* `waiters` waited for that reason, and with `ongoing` still do. */
void print_chain(const struct chain *chain, enum reason reason, const thread_list *waiters,
                 bool ongoing);
