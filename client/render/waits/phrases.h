/* What the text of `why` and `stacks` has in common: thread names, wrapped lines, deadlocks. */
#pragma once

#include "client/analysis/waits/deadlocks.h"
#include "client/analysis/waits/targets.h"
#include "client/render/terminal.h"

/* "flusher/1235 of shop[1234]", or "shop[1234]" for a main thread. The process is left out if it is
 * `known_pid`. */
struct phrase thread_phrase(const struct named_thread *thread, uint32_t known_pid);

/* Of one or more: "8 threads (worker) of shop[1234]", "3 postgres processes [7, 8, 9]". */
struct phrase threads_phrase(const thread_list *threads, uint32_t known_pid);

/* "about 15 goroutines of shop[1234]"; for threads, their threads_phrase(). */
struct phrase waiters_phrase(const thread_list *threads, struct parked parked, uint32_t known_pid);
/* "under 1s", "3s+": the least that is known of a goroutine's wait. */
struct phrase parked_phrase(uint32_t seconds);

/* Only their process or processes: "shop[1234]", "40 cc1 processes". */
struct phrase processes_phrase(const thread_list *threads);

/* The pid that all of them have, or 0. */
uint32_t threads_pid(const thread_list *threads);

/* The program's first function, or else the innermost; NULL if there are no frames. */
const struct named_frame *frames_first_own(const frame_list *frames);

/* A line is written in pieces, and breaks between them at the terminal's width. */
void line_begin(int indent, int hanging_indent);
/* Takes over `text`. */
void line_put_text(enum style style, char *text);
#define line_put(style, ...) line_put_text(style, xasprintf(__VA_ARGS__))
/* Those up to the program's first, and as many more as fit: "read ← load_page ← main". */
void line_put_frames(const frame_list *frames);
/* "94% on tcp:10.0.0.7:5432, 5% on …", after `before`; false if none has a share to speak of. */
bool line_put_targets(const char *before, const target_list *targets);
void line_end(void);

/* Each is followed by an empty line. */
void print_deadlocks(const deadlock_list *deadlocks);
