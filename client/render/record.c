#include "client/render/record.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <sys/ioctl.h>

#include "client/render/answer.h"
#include "client/render/terminal.h"

#define VALUE_WIDTH 15
#define HELD_WORTH_MENTION_NS (10 * NS_PER_MS)
/* With fewer samples in all, or outside the probes, their share or its inverse is mostly noise. */
#define SAMPLES_MIN 20
#define UNPROBED_SAMPLES_MIN 5
/* Beyond this, the cache misses that follow each trap are much of what seems to be the code's time.
 */
#define TIMES_EXACT_MAX 10

static struct phrase slowdown_phrase(const struct record_report *report) {
    struct phrase out = {0};
    uint64_t unprobed = report->samples - report->probed_samples;
    double times = (double)report->samples / (double)MAX(unprobed, UNPROBED_SAMPLES_MIN);
    if (report->samples >= SAMPLES_MIN)
        phrase_add(&out, "%s %.*f times as slow",
                   unprobed < UNPROBED_SAMPLES_MIN || times >= TIMES_EXACT_MAX ? "over" : "about",
                   (times < 10) + (times < 1.1), times);
    return out;
}

/* The summary */

static struct unit_text grouped(uint64_t number) {
    char digits[24];
    int length = snprintf(digits, sizeof(digits), "%" PRIu64, MIN(number, UINT64_C(1) << 56));
    struct unit_text out = {0};
    for (int i = 0, at = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            out.text[at++] = ',';
        out.text[at++] = digits[i];
    }
    return out;
}

static void print_seconds(FILE *out, double seconds, const char *name) {
    fprintf(out, "%*.3f s  %s\n", VALUE_WIDTH - 2, seconds, name);
}

static void print_counts(FILE *out, const struct counted counts[COUNTED_EVENTS]) {
    static const char *const names[COUNTED_EVENTS] = {"context switches", "CPU migrations",
                                                      "page faults", "cycles", "instructions"};
    static const char unsupported[] = "not supported";
    for (enum event_count i = 0; i < COUNTED_EVENTS; i++) {
        fprintf(out, "%*s  %s", VALUE_WIDTH,
                counts[i].is_supported ? grouped(counts[i].value).text : unsupported, names[i]);
        if (counts[i].is_supported && counts[i].running_share < 0.995)
            fprintf(out, " (scaled from %.0f%% of the time)", 100 * counts[i].running_share);
        fputc('\n', out);
    }
    const struct counted *cycles = &counts[COUNTED_CYCLES], *done = &counts[COUNTED_INSTRUCTIONS];
    if (cycles->value && done->is_supported)
        fprintf(out, "%*.2f", VALUE_WIDTH, (double)done->value / (double)cycles->value);
    else
        fprintf(out, "%*s", VALUE_WIDTH, unsupported);
    fputs("  instructions per cycle (IPC)\n", out);
}

static void print_totals(FILE *out, const struct record_summary *summary) {
    const char *before = "\n";
    for (size_t i = 0; i < MIN(summary->kind_names.count, RECORD_KINDS_MAX); i++) {
        const char *name = summary->kind_names.items[i];
        const struct kind_info *kind = kind_named(name);
        uint64_t total = summary->report.totals[i];
        if (kind->parts & PARTS_ON_DEMAND)
            fprintf(out, "%s%*s  %s\n", MOVE(before) ?: "", VALUE_WIDTH,
                    (kind_is_of_bytes(kind) ? size_text(total) : grouped(total)).text, name);
    }
}

static void print_slowdown(FILE *out, const struct record_report *report) {
    struct phrase slowdown = slowdown_phrase(report);
    if (*slowdown.text)
        fprintf(out, "\nThe probes took %.0f%% of the CPU time, so the code ran %s.\n",
                floor(100 * (double)report->probed_samples / (double)report->samples),
                slowdown.text);
    else
        fputs("\nThe code ran too briefly to measure how much the probes slowed it.\n", out);
}

/* As a shell reads it. */
static void print_word(FILE *out, const char *word) {
    bool is_plain = true;
    for (const char *at = word; *at; at++)
        is_plain &= isalnum((uint8_t)*at) || strchr("_-+./:,=@%", *at);
    fputs(is_plain ? " " : " '", out);
    for (; *word; word++)
        fprintf(out, *word == '\'' ? "'\\''" : "%c", *word);
    fputs(is_plain ? "" : "'", out);
}

static void print_next(FILE *out, const struct record_summary *summary, const char *command,
                       const char *kind, const char *rest) {
    fputc(' ', out);
    print_word(out, program_invocation_name);
    fprintf(out, " %s --dir", command);
    print_word(out, summary->directory);
    if (kind) {
        fputs(" --kind", out);
        print_word(out, kind);
    }
    fprintf(out, "%s\n", rest);
}

static void print_next_steps(FILE *out, const struct record_summary *summary) {
    fputs("\nTo see the result:\n", out);
    VECTOR_FOREACH(name, &summary->kind_names) {
        unsigned parts = kind_named(*name)->parts;
        if (parts == 1U << KIND_OFFCPU)
            print_next(out, summary, "why", NULL, "");
        else if (parts != 1U << KIND_FAULTS || summary->kind_names.count == 1)
            print_next(out, summary, "report", parts == 1U << KIND_CPU ? NULL : *name,
                       parts == 1U << KIND_CALLS ? " --sort total" : "");
    }
    print_next(out, summary, "flame", NULL, " -o flame.html");
}

void record_print_summary(FILE *out, const struct record_summary *summary) {
    const struct record_report *report = &summary->report;
    fputc('\n', out);
    struct phrase elapsed = {"elapsed"};
    if (summary->held_ns >= HELD_WORTH_MENTION_NS)
        phrase_add(&elapsed, " (its children were held for %s, while lookback prepared for them)",
                   duration_text(summary->held_ns).text);
    print_seconds(out, (double)summary->elapsed_ns / NS_PER_S, elapsed.text);
    print_seconds(out, (double)report->user_us / 1e6, "user");
    print_seconds(out, (double)report->system_us / 1e6, "system");
    print_counts(out, summary->counts);
    print_totals(out, summary);
    if (report->has_calls_without_stack)
        fputs(
            "\nCalls came too fast to take each one's stack: the totals are exact, and the shares\n"
            "of the stacks are estimates.\n",
            out);
    if (report->has_uprobes)
        print_slowdown(out, report);
    print_next_steps(out, summary);
}

/* Progress */

#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"
#define TO_COLUMN "\033[%dG"
#define ERASE_TO_END "\033[K"

static int progress_column; /* 0 while none is shown */

void record_show_progress(const struct record_report *report, int64_t elapsed_ns,
                          int64_t duration_ns, bool has_command) {
    struct winsize size;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) < 0 || !strcmp(getenv("TERM") ?: "", "dumb") ||
        tcgetpgrp(STDERR_FILENO) != getpgrp())
        return;
    struct phrase line = {0}, slowdown = slowdown_phrase(report);
    phrase_add(&line, "[recording %" PRId64 "s", elapsed_ns / NS_PER_S);
    if (duration_ns)
        phrase_add(&line, " of %s", duration_text(duration_ns).text);
    if (report->stacks)
        phrase_add(&line, ", %s stacks", grouped(report->stacks).text);
    if (*slowdown.text)
        phrase_add(&line, ", %s", slowdown.text);
    phrase_add(&line, has_command ? "]" : "; Ctrl-C ends it]");
    int width = (size.ws_col ?: 80) - 1, length = MIN((int)strlen(line.text), width);
    int column = has_command ? MIN(width - length + 1, progress_column ?: width) : 1;
    progress_column = column;
    fprintf(stderr, SAVE_CURSOR TO_COLUMN "%.*s" ERASE_TO_END RESTORE_CURSOR, column, length,
            line.text);
}

void record_hide_progress(void) {
    if (progress_column)
        fprintf(stderr, SAVE_CURSOR TO_COLUMN ERASE_TO_END RESTORE_CURSOR, progress_column);
    progress_column = 0;
}
