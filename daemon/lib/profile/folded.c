#include "profile/folded.h"

#include "base/buffer.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define NAME_UNKNOWN "[unknown]"
#define OUTPUT_BYTES 65536

const char *frame_suffix(enum frame_kind kind) {
    static const char *const suffixes[] = {
        [FRAME_NATIVE] = "",      [FRAME_KERNEL] = "_[k]",      [FRAME_JIT] = "_[j]",
        [FRAME_INLINED] = "_[i]", [FRAME_INTERPRETED] = "_[j]", [FRAME_MARKER] = "",
        [FRAME_WAKER] = "_[w]",
    };
    return suffixes[kind];
}

/* The length of the space that begins `text`, or 0. flamegraph.pl reads UTF-8, so Unicode's count.
 */
static size_t space_length(const char *text) {
    static const char *const wide[] = {"\u00a0", "\u1680", "\u2028", "\u2029",
                                       "\u202f", "\u205f", "\u3000"};
    if (!(*text & 0x80))
        return *text == ' ';
    if (strncmp(text, "\u2000", 2) == 0 && (text[2] & 0xff) >= 0x80 && (text[2] & 0xff) <= 0x8a)
        return 3;
    for (size_t i = 0; i < LENGTH(wide); i++)
        if (strncmp(text, wide[i], strlen(wide[i])) == 0)
            return strlen(wide[i]);
    return 0;
}

/* To flamegraph.pl the digits of any script make a number, so all that is not ASCII may be one. */
static void join_final_number(char *text, size_t length) {
    for (size_t at = length; at--;) {
        size_t space = space_length(text + at);
        if (space && at + space < length && text[at + space] != '.') {
            text[at] = '_';
            memmove(text + at + 1, text + at + space, length + 1 - at - space);
        }
        if (space || !(isdigit((uint8_t)text[at]) || text[at] == '.' || text[at] & 0x80))
            return;
    }
}

static const char *render_frame(struct buffer *text, const char *name, enum frame_kind kind) {
    name = *name ? name : NAME_UNKNOWN;
    text->size = 0;
    buffer_append(text, name, strlen(name));
    buffer_append(text, frame_suffix(kind), strlen(frame_suffix(kind)) + 1);
    join_final_number((char *)text->bytes, text->size - 1);
    return (const char *)text->bytes;
}

char *folded_frame(const char *name, enum frame_kind kind) {
    struct buffer text = {0};
    return (char *)render_frame(&text, name, kind);
}

/* Turns samples into whole lines, which are stacks of `into`. */
struct folding {
    const struct profile *from;
    const struct fold_options *options;
    struct profile *into;
    bool as_text; /* names are rendered and have no kind, so that equal text is one frame */

    /* Frames of `into`, or 0 where not made yet: by frame, frame of a waker, thread, reason. */
    uint32_t *frames, *waker_frames, *processes, waits[REASON_COUNT];
    /* For each source stack, its line under the prefix that it was last seen with, plus one. */
    struct memo {
        uint32_t prefix, line;
    } * memos;
    VECTOR(uint32_t) path;
    struct buffer text;
};

static struct folding folding_make(const struct profile *from, const struct fold_options *options,
                                   bool as_text) {
    return (struct folding){
        .from = from,
        .options = options,
        .into = profile_new(),
        .as_text = as_text,
        .frames = xcalloc(from->frames.count, sizeof(uint32_t)),
        .waker_frames = xcalloc(options->wakers ? from->frames.count : 0, sizeof(uint32_t)),
        .processes = xcalloc(from->threads.count, sizeof(uint32_t)),
        .memos = xcalloc(from->stacks.count, sizeof(struct memo)),
    };
}

static struct profile *folding_finish(struct folding *folding) {
    free(folding->frames);
    free(folding->waker_frames);
    free(folding->processes);
    free(folding->memos);
    VECTOR_FREE(&folding->path);
    buffer_clear(&folding->text);
    return folding->into;
}

static uint32_t add_frame(struct folding *folding, const char *name, enum frame_kind kind) {
    struct frame frame = {.kind = folding->as_text ? 0 : kind};
    if (folding->as_text)
        name = render_frame(&folding->text, name, kind);
    frame.name = profile_add_string(folding->into, *name ? name : NAME_UNKNOWN);
    return profile_add_frame(folding->into, &frame);
}

static uint32_t add_tag(struct folding *folding, const char *key, const char *value) {
    char tag[sizeof(struct label_text) + 32];
    snprintf(tag, sizeof(tag), "[%s:%s]", key, value);
    return add_frame(folding, tag, FRAME_MARKER);
}

static uint32_t append_process(struct folding *folding, uint32_t line, uint32_t thread) {
    uint32_t *frame = &folding->processes[thread];
    if (!*frame) {
        const struct profile *from = folding->from;
        *frame = add_frame(folding, profile_string(from, from->threads.items[thread].comm),
                           FRAME_MARKER);
    }
    return profile_add_stack(folding->into, line, *frame);
}

static uint32_t append_frame(struct folding *folding, uint32_t line, uint32_t index, bool waker) {
    uint32_t *mapped = waker ? &folding->waker_frames[index] : &folding->frames[index];
    if (!*mapped) {
        const struct frame *frame = &folding->from->frames.items[index];
        *mapped = add_frame(folding, profile_string(folding->from, frame->name),
                            waker ? FRAME_WAKER : frame->kind);
    }
    return profile_add_stack(folding->into, line, *mapped);
}

static uint32_t append_stack(struct folding *folding, uint32_t prefix, uint32_t stack) {
    const struct stack *stacks = folding->from->stacks.items;
    folding->path.count = 0;
    for (; stack && folding->memos[stack].prefix != prefix + 1; stack = stacks[stack].parent)
        VECTOR_PUSH(&folding->path, stack);
    uint32_t line = stack ? folding->memos[stack].line : prefix;
    for (size_t i = folding->path.count; i--;) {
        uint32_t node = folding->path.items[i];
        line = append_frame(folding, line, stacks[node].frame, false);
        folding->memos[node] = (struct memo){.prefix = prefix + 1, .line = line};
    }
    return line;
}

static uint32_t append_waker(struct folding *folding, uint32_t line, const struct sample *sample) {
    const struct stack *stacks = folding->from->stacks.items;
    line = profile_add_stack(folding->into, line, add_frame(folding, "--", FRAME_MARKER));
    for (uint32_t node = sample->waker_stack; node; node = stacks[node].parent)
        line = append_frame(folding, line, stacks[node].frame, true);
    return sample->waker ? append_process(folding, line, sample->waker) : line;
}

static uint32_t fold_sample(struct folding *folding, const struct sample *sample) {
    const struct grouping *by = &folding->options->by;
    uint32_t line = 0;
    for (size_t i = 0; i < by->count; i++) {
        struct label_text value = label_text(folding->from, sample, by->labels[i]);
        line = profile_add_stack(folding->into, line,
                                 add_tag(folding, label_table[by->labels[i]].name, value.text));
    }
    if (sample->thread || !sample->stack)
        line = append_process(folding, line, sample->thread);
    line = append_stack(folding, line, sample->stack);
    if (sample->reason) {
        uint32_t *wait = &folding->waits[sample->reason];
        *wait = *wait ?: add_tag(folding, "wait", reason_names[sample->reason]);
        line = profile_add_stack(folding->into, line, *wait);
    }
    if (folding->options->wakers && (sample->waker || sample->waker_stack))
        line = append_waker(folding, line, sample);
    return line;
}

struct profile *profile_fold(const struct profile *profile, const struct fold_options *options) {
    struct folding folding = folding_make(profile, options, false);
    VECTOR_FOREACH(span, &profile->spans)
        VECTOR_PUSH(&folding.into->spans, *span);
    VECTOR_FOREACH(window, &profile->windows)
        VECTOR_PUSH(&folding.into->windows, *window);
    VECTOR_FOREACH(sample, &profile->samples) {
        struct sample line = *sample;
        line.stack = fold_sample(&folding, sample);
        line.thread = line.waker = line.waker_stack = line.labels = 0;
        line.unfinished = false;
        profile_add_sample(folding.into, &line);
    }
    return folding_finish(&folding);
}

struct profile *profile_fold_lines(const struct profile *profile,
                                   const struct fold_options *options, uint32_t *ret_lines) {
    struct folding folding = folding_make(profile, options, false);
    VECTOR_FOREACH(sample, &profile->samples)
        *ret_lines++ = fold_sample(&folding, sample);
    return folding_finish(&folding);
}

/* Walks the tree of lines in the order of their text. */
struct printer {
    const struct profile *lines;
    struct node {
        uint64_t weight;
        uint32_t first_child, next_sibling;
    } * nodes;
    /* A node's own line and the lines below it are apart in that order: "f", "f.cold", "f;g". */
    VECTOR(struct step {
        const char *name;
        size_t prefix_size;
        uint32_t node;
        uint8_t ending; /* what follows the name: 0 for the node's line, ';' for those below */
    }) steps;
};

/* In reverse order, since the steps are popped from the end of the vector. */
static int step_compare(const void *left, const void *right) {
    const struct step *a = left, *b = right;
    size_t at = 0;
    while (a->name[at] && a->name[at] == b->name[at])
        at++;
    return ((uint8_t)b->name[at] ?: b->ending) - ((uint8_t)a->name[at] ?: a->ending);
}

static void push_children(struct printer *printer, uint32_t parent, size_t prefix_size) {
    const struct profile *lines = printer->lines;
    size_t first = printer->steps.count;
    for (uint32_t child = printer->nodes[parent].first_child; child;) {
        const struct node *node = &printer->nodes[child];
        uint32_t name = lines->frames.items[lines->stacks.items[child].frame].name;
        struct step step = {profile_string(lines, name), prefix_size, child, 0};
        if (node->weight)
            VECTOR_PUSH(&printer->steps, step);
        step.ending = ';';
        if (node->first_child)
            VECTOR_PUSH(&printer->steps, step);
        child = node->next_sibling;
    }
    if (printer->steps.count > first + 1)
        qsort(printer->steps.items + first, printer->steps.count - first, sizeof(struct step),
              step_compare);
}

static void append_count(struct buffer *output, uint64_t count) {
    char text[24], *at = text + sizeof(text);
    *--at = '\n';
    for (; count; count /= 10)
        *--at = (char)('0' + count % 10);
    *--at = ' ';
    buffer_append(output, at, text + sizeof(text) - at);
}

static int print_lines(struct printer *printer, folded_sink sink, void *context) {
    AUTO_BUFFER line = {0};
    AUTO_BUFFER output = {0};
    push_children(printer, 0, 0);
    while (printer->steps.count) {
        struct step step = printer->steps.items[--printer->steps.count];
        line.size = step.prefix_size;
        buffer_append(&line, step.name, strlen(step.name));
        if (step.ending) {
            buffer_append(&line, ";", 1);
            push_children(printer, step.node, line.size);
            continue;
        }
        buffer_append(&output, line.bytes, line.size);
        append_count(&output, printer->nodes[step.node].weight);
        if (output.size >= OUTPUT_BYTES) {
            int error = sink(context, output.bytes, output.size);
            if (error < 0)
                return error;
            output.size = 0;
        }
    }
    return output.size ? sink(context, output.bytes, output.size) : 0;
}

int folded_write(const struct profile *profile, const struct fold_options *options,
                 folded_sink sink, void *context) {
    struct folding folding = folding_make(profile, options, true);
    AUTO_FREE uint32_t *sample_lines = xcalloc(profile->samples.count, sizeof(uint32_t));
    for (size_t i = 0; i < profile->samples.count; i++)
        sample_lines[i] = fold_sample(&folding, &profile->samples.items[i]);
    AUTO(profile) *lines = folding_finish(&folding);

    AUTO_FREE struct node *nodes = xcalloc(lines->stacks.count, sizeof(*nodes));
    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct sample *sample = &profile->samples.items[i];
        uint64_t weight = options->unit == COUNT_SAMPLES ? sample->count : sample->total;
        bool stays = options->unit == COUNT_MS && kind_info(sample->kind)->unit;
        nodes[sample_lines[i]].weight += stays ? weight * 1000 : weight;
    }
    for (uint32_t node = 1; node < lines->stacks.count; node++) {
        struct node *parent = &nodes[lines->stacks.items[node].parent];
        nodes[node].next_sibling = parent->first_child;
        parent->first_child = node;
        if (options->unit == COUNT_MS)
            nodes[node].weight = (nodes[node].weight + 500) / 1000;
    }
    struct printer printer = {.lines = lines, .nodes = nodes};
    int error = print_lines(&printer, sink, context);
    VECTOR_FREE(&printer.steps);
    return error;
}

static int stream_sink(void *stream, const void *bytes, size_t size) {
    return fwrite(bytes, 1, size, stream) == size ? 0 : -errno;
}

int folded_print(const struct profile *profile, const struct fold_options *options, FILE *stream) {
    return folded_write(profile, options, stream_sink, stream);
}
