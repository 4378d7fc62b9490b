#include "client/render/waits/phrases.h"

#include <math.h>
#include <string.h>

#include "client/render/answer.h"
#include "client/render/tables.h"
#include "client/render/time_text.h"

#define PIDS_NAMED 3
#define TARGETS_NAMED 3
#define TARGET_SHARE_NAMED 0.05
#define TARGET_SHARE_WHOLE 0.995
/* Lines that go to a file or a pager are still for reading. */
#define WIDTH_MAX 120
#define FRAME_WIDTH_MAX 60
/* So many frames, and all up to the program's first, go on to another line if they must. Further
 * ones are left out. */
#define FRAMES_ALWAYS 3

/* Threads */

static void add_process(struct phrase *phrase, const char *before,
                        const struct named_thread *thread) {
    phrase_add(phrase, "%s%s", before, thread->program);
    if (thread->pid)
        phrase_add(phrase, "[%u]", thread->pid);
    if (thread->script)
        phrase_add(phrase, " (%s)", basename(thread->script));
}

struct phrase thread_phrase(const struct named_thread *thread, uint32_t known_pid) {
    struct phrase phrase = {0};
    uint32_t pid = thread->pid, tid = thread->tid;
    if (tid != pid)
        phrase_add(&phrase, "%s/%u", thread->name, tid);
    if (tid == pid || pid != known_pid)
        add_process(&phrase, tid == pid ? "" : " of ", thread);
    return phrase;
}

/* What some threads have in common. */
struct summary {
    size_t processes;
    uint32_t pids[PIDS_NAMED];
    bool one_comm;
    const char *script; /* if all have the same */
    int name_length;    /* of the prefix that all threads' names share */
    bool one_name;
};

static struct summary summary_of(const thread_list *threads) {
    struct summary summary = {.one_comm = true, .one_name = true, .name_length = INT_MAX};
    summary.script = threads->count ? threads->items->script : NULL;
    AUTO_TABLE pids = {0};
    VECTOR_FOREACH(thread, threads) {
        uint32_t pid = thread->pid;
        if (!table_insert(&pids, pid)->number++ && summary.processes++ < PIDS_NAMED)
            summary.pids[summary.processes - 1] = pid;
        summary.one_comm &= !strcmp(thread->program, threads->items->program);
        if (summary.script && strcmp(summary.script, thread->script ?: "") != 0)
            summary.script = NULL;

        const char *name = thread->name, *first = threads->items->name;
        int length = 0;
        while (length < summary.name_length && name[length] && name[length] == first[length])
            length++;
        while (length && (name[length] & 0xc0) == 0x80)
            length--;
        summary.name_length = length;
        summary.one_name &= !strcmp(name, first);
    }
    return summary;
}

uint32_t threads_pid(const thread_list *threads) {
    struct summary summary = summary_of(threads);
    return summary.processes == 1 ? summary.pids[0] : 0;
}

struct phrase processes_phrase(const thread_list *threads) {
    struct summary summary = summary_of(threads);
    struct phrase phrase = {0};
    if (summary.processes == 1)
        add_process(&phrase, "", threads->items);
    else if (summary.one_comm)
        phrase_add(&phrase, "%zu %s processes", summary.processes, threads->items->program);
    else
        phrase_add(&phrase, "%zu processes", summary.processes);
    if (summary.processes > 1 && summary.script)
        phrase_add(&phrase, " (%s)", basename(summary.script));
    return phrase;
}

struct phrase threads_phrase(const thread_list *threads, uint32_t known_pid) {
    struct summary summary = summary_of(threads);
    struct phrase phrase = {0};
    if (threads->count && thread_is_of_goroutines(threads->items)) {
        phrase_add(&phrase, "goroutines of %s", processes_phrase(threads).text);
        return phrase;
    }
    if (threads->count == 1)
        return thread_phrase(threads->items, known_pid);
    if (threads->count > summary.processes) {
        phrase_add(&phrase, "%zu threads", threads->count);
        const char *name = threads->items->name;
        const char *comm = threads->items->comm;
        if (summary.name_length >= 2 && strncmp(name, comm, summary.name_length) != 0)
            phrase_add(&phrase, " (%.*s%s)", summary.name_length, name,
                       summary.one_name ? "" : "*");
        if (summary.processes == 1 && summary.pids[0] == known_pid)
            return phrase;
        phrase_add(&phrase, " of ");
    }
    phrase_add(&phrase, "%s", processes_phrase(threads).text);
    if (summary.processes > 1 && summary.one_comm) {
        for (size_t i = 0; i < MIN(summary.processes, PIDS_NAMED); i++)
            phrase_add(&phrase, "%s%u", i ? ", " : " [", summary.pids[i]);
        phrase_add(&phrase, "%s]", summary.processes > PIDS_NAMED ? ", …" : "");
    }
    return phrase;
}

struct phrase waiters_phrase(const thread_list *threads, struct parked parked, uint32_t known_pid) {
    if (!parked.goroutines)
        return threads_phrase(threads, known_pid);
    struct phrase phrase = {0};
    if (parked.goroutines < 0.95)
        phrase_add(&phrase, "about %.1g goroutines", parked.goroutines);
    else
        phrase_add(&phrase, "about %s goroutine%s", count_text(round(parked.goroutines)).text,
                   round(parked.goroutines) == 1 ? "" : "s");
    if (!known_pid || threads_pid(threads) != known_pid)
        phrase_add(&phrase, " of %s", processes_phrase(threads).text);
    return phrase;
}

struct phrase parked_phrase(uint32_t seconds) {
    struct phrase phrase = {0};
    phrase_add(&phrase, seconds ? "%s+" : "under %s",
               duration_text(MAX(seconds, 1) * NS_PER_S).text);
    return phrase;
}

/* Lines */

static struct { int width, column, hanging_indent; } line;

void line_begin(int indent, int hanging_indent) {
    line.width = MIN(terminal_width(), WIDTH_MAX);
    line.hanging_indent = MIN(hanging_indent, line.width / 2);
    line.column = printf("%*s", MIN(indent, line.width / 2), "");
}

static bool line_has_room(const char *text) {
    return line.column + text_width(text) <= line.width;
}

void line_put_text(enum style style, char *text) {
    const char *rest = text;
    if (!line_has_room(text) && line.column > line.hanging_indent) {
        rest += strspn(text, " ,;");
        line.column = printf("\n%*s", line.hanging_indent, "") - 1;
    }
    AUTO_FREE char *fitted = text_fit(rest, line.width - line.column);
    style_printf(style, "%s", fitted);
    line.column += text_width(fitted);
    free(text);
}

const struct named_frame *frames_first_own(const frame_list *frames) {
    VECTOR_FOREACH(frame, frames)
        if (frame->first_own)
            return frame;
    return frames->count ? frames->items : NULL;
}

void line_put_frames(const frame_list *frames) {
    const struct named_frame *own = frames_first_own(frames);
    int count = 0;
    VECTOR_FOREACH(frame, frames) {
        AUTO_FREE char *name = text_fit(name_without_path(frame->text), FRAME_WIDTH_MAX);
        AUTO_FREE char *text =
            xasprintf("%s%s%s", count ? " ← " : " ", name, frame->gap_after ? " ← …" : "");
        if (count++ >= FRAMES_ALWAYS && frame > own && !line_has_room(text))
            return;
        line_put(STYLE_CYAN, "%s", text);
    }
}

bool line_put_targets(const char *before, const target_list *targets) {
    size_t shown = 0;
    for (; shown < MIN(targets->count, TARGETS_NAMED); shown++) {
        const struct target_share *target = &targets->items[shown];
        if (target->share < TARGET_SHARE_NAMED)
            break;
        AUTO_FREE char *share = xasprintf("%.0f%% ", 100 * target->share);
        line_put(STYLE_MAGENTA, "%s%son %s", shown ? ", " : before,
                 target->share < TARGET_SHARE_WHOLE ? share : "", target->name);
    }
    return shown;
}

void line_end(void) {
    putchar('\n');
}

/* Deadlocks */

static void print_deadlock(const struct deadlock *deadlock) {
    const thread_list *threads = &deadlock->threads;
    struct span span = deadlock->span;
    line_begin(0, 3);
    line_put(STYLE_RED, "DEADLOCK in %s", processes_phrase(threads).text);
    line_put(STYLE_PLAIN, ", seen since %s", time_text(span.start_ns).text);
    line_put(STYLE_PLAIN, deadlock->ongoing ? " (%s so far)" : " (for %s; it has ended)",
             microseconds_text((span.end_ns - span.start_ns) / NS_PER_US).text);
    line_end();

    uint32_t pid = threads_pid(threads);
    for (size_t i = 0; i < threads->count; i++) {
        const struct named_thread *owner = &threads->items[(i + 1) % threads->count];
        line_begin(3, 5);
        line_put(STYLE_BOLD, "%s", thread_phrase(&threads->items[i], pid).text);
        line_put(STYLE_PLAIN, " waits for %s",
                 threads->count == 1 ? "itself" : thread_phrase(owner, pid).text);
        line_put(STYLE_PLAIN, " in");
        line_put_frames(&deadlock->stacks.items[i].excerpt);
        line_end();
    }
    line_end();
}

void print_deadlocks(const deadlock_list *deadlocks) {
    VECTOR_FOREACH(deadlock, deadlocks)
        print_deadlock(deadlock);
}
