/* Folded text: "process;root;...;leaf COUNT", where a wait ends in ";[wait:REASON]" and perhaps
 * ";--;leaf;...;root;waker". Some things show only in the whole file (whether it has process names,
 * what its fractions add up to), so distinct lines are gathered first and become samples last. */
#include <errno.h>
#include <math.h>
#include <xxhash.h>

#include "base/buffer.h"
#include "base/log.h"
#include "base/table.h"
#include "client/formats/names.h"
#include "client/formats/pasted.h"
#include "client/formats/readers.h"
#include "profile/folded.h"

/* The stack of a line that has only a count, as py-spy writes when no Python code runs. */
#define NO_STACK "[no stack]"

struct entry {
    uint32_t first; /* frame: the line's first field */
    uint32_t stack; /* of the other fields */
    uint32_t waker, waker_stack;
    uint8_t reason;
    long double count; /* holds every 64-bit integer exactly */
};

struct field {
    struct text text; /* not empty */
    uint64_t hash;
};

struct parser {
    struct lines *lines;
    struct profile *profile;
    VECTOR(struct entry) entries;
    struct table entry_numbers;  /* a line's hash, without its count -> its index + 1 */
    struct table frames;         /* a field's hash -> its frame */
    VECTOR(struct field) fields; /* of the line being read, that are not in `path` yet */
    VECTOR(uint32_t) path;       /* frames of the line being read */
    VECTOR(uint32_t) nodes;      /* the stacks along the line before, which sorted text shares */
    struct buffer text;          /* that `path` was read from */
    VECTOR(size_t) ends;         /* where each of its frames ends in that text */
    long double weight;
    size_t two_counts;     /* leading entries that end in two numbers */
    int64_t process_votes; /* below zero if first fields look like functions */
    bool has_waits;
};

/* The kinds that a suffix stands for. */
static const enum frame_kind suffixed[] = {FRAME_KERNEL, FRAME_JIT, FRAME_INLINED};

/* Where stacks begin. Whatever stands before an outermost frame can only be a process's name. */
static const struct root {
    const char *name;
    bool outermost;
} roots[] = {
    {"_start", true},
    {"clone3", true},
    {"__clone3", true},
    {"clone", true},
    {"__clone", true},
    {"runtime.goexit", true},
    {MARKER_TRUNCATED, true},
    {MARKER_LOST, true},
    {"[unknown]", false},
    {"main", false},
    {"start_thread", false},
    {"__libc_start_main", false},
    {"runtime.main", false},
    {"java/lang/Thread.run", false},
    {"java.lang.Thread.run", false},
};

static void parser_clear(struct parser *parser) {
    VECTOR_FREE(&parser->entries);
    VECTOR_FREE(&parser->fields);
    VECTOR_FREE(&parser->path);
    VECTOR_FREE(&parser->nodes);
    VECTOR_FREE(&parser->ends);
    buffer_clear(&parser->text);
    table_clear(&parser->entry_numbers);
    table_clear(&parser->frames);
}

/* Digits, with perhaps a fraction and an exponent. */
static bool count_parse(struct text word, long double *ret) {
    if (text_all(word, is_digit)) {
        *ret = text_number(word);
        return true;
    }
    char copy[64], *end;
    if (!word.length || word.length >= sizeof(copy))
        return false;
    *(char *)mempcpy(copy, word.at, word.length) = '\0';
    if (strspn(copy, "0123456789.eE+-") != word.length || copy[0] == '-')
        return false;
    *ret = strtold(copy, &end);
    return *end == '\0';
}

static uint32_t frame_parse(struct profile *profile, struct text field) {
    struct frame frame = {.kind = FRAME_NATIVE};
    for (size_t i = 0; i < LENGTH(suffixed) && frame.kind == FRAME_NATIVE; i++)
        if (text_strip_end(&field, frame_suffix(suffixed[i])))
            frame.kind = suffixed[i];
    if (frame.kind == FRAME_NATIVE &&
        (text_is(field, MARKER_TRUNCATED) || text_is(field, MARKER_LOST) ||
         text_is(field, MARKER_OMITTED)))
        frame.kind = FRAME_MARKER;
    frame.nameless = text_starts(field, "[") && text_ends(field, "]") && text_find(field, "+0x");
    AUTO_BUFFER demangled = {0};
    if (name_is_mangled(field))
        field = name_demangle(field, &demangled);
    frame.name = profile_add_bytes(profile, field.at, field.length);
    return profile_add_frame(profile, &frame);
}

static uint32_t frame_of(struct parser *parser, const struct field *field) {
    struct table_entry *known = table_insert(&parser->frames, field->hash);
    if (!known->number)
        known->number = frame_parse(parser->profile, field->text);
    return known->number;
}

/* Sorted lines mostly begin as the one before. Keep those frames, and return the other fields. */
static struct text path_keep_shared(struct parser *parser, struct text fields) {
    size_t kept = 0, start = 0, most = MIN(fields.length, parser->text.size);
    for (; kept < parser->ends.count && parser->ends.items[kept] < most; kept++) {
        size_t next = parser->ends.items[kept] + 1;
        if (memcmp(fields.at + start, parser->text.bytes + start, next - start) != 0)
            break;
        start = next;
    }
    parser->path.count = parser->ends.count = kept;
    parser->text.size = start;
    buffer_append(&parser->text, fields.at + start, fields.length - start);
    return text_between(fields.at + start, text_end(fields));
}

/* Fill `path` with the frames of the fields. Empty fields, as after a last ';', are no frames. */
static int path_read(struct parser *parser, struct text fields, bool of_waker) {
    const char *line = fields.at;
    /* A waker's fields lose their suffix, so they share nothing with others. */
    if (of_waker)
        parser->ends.count = 0;
    fields = path_keep_shared(parser, fields);
    /* All are hashed before any is looked up, so that the cache misses overlap. */
    parser->fields.count = 0;
    while (fields.length && parser->path.count + parser->fields.count <= INPUT_DEPTH_MAX) {
        struct field field = {.text = text_take_until(&fields, ';')};
        if (of_waker)
            text_strip_end(&field.text, "_[w]");
        if (!field.text.length)
            continue;
        field.hash = XXH3_64bits(field.text.at, field.text.length);
        table_prefetch(&parser->frames, field.hash);
        VECTOR_PUSH(&parser->fields, field);
    }
    VECTOR_FOREACH(field, &parser->fields) {
        VECTOR_PUSH(&parser->path, frame_of(parser, field));
        if (!of_waker)
            VECTOR_PUSH(&parser->ends, text_end(field->text) - line);
    }
    if (!parser->path.count)
        return lines_refuse(parser->lines, "no stack before the count");
    return input_check_limits(parser->lines, parser->profile, parser->entries.count,
                              parser->path.count, 0);
}

/* The stack of `path` without its first field. */
static uint32_t path_stack(struct parser *parser) {
    struct profile *profile = parser->profile;
    uint32_t stack = 0;
    for (size_t i = 0; i + 1 < parser->path.count; i++) {
        uint32_t frame = parser->path.items[i + 1];
        if (i < parser->nodes.count && profile->stacks.items[parser->nodes.items[i]].frame != frame)
            parser->nodes.count = i;
        if (i == parser->nodes.count)
            VECTOR_PUSH(&parser->nodes, profile_add_stack(profile, stack, frame));
        stack = parser->nodes.items[i];
    }
    return stack;
}

static uint32_t process_named(struct profile *profile, uint32_t frame) {
    const struct frame *named = &profile->frames.items[frame];
    /* A process may have a name that ends like a frame's. */
    AUTO_FREE char *whole =
        xasprintf("%s%s", profile_string(profile, named->name), frame_suffix(named->kind));
    uint32_t name = profile_add_string(profile, whole);
    return profile_add_thread(profile, &(struct thread){.comm = name, .name = name});
}

static int waker_read(struct parser *parser, struct text fields, struct entry *entry) {
    int r = path_read(parser, fields, true);
    if (r < 0)
        return r;
    size_t i = parser->path.count - 1;
    entry->waker = process_named(parser->profile, parser->path.items[i]);
    while (i-- > 0)
        entry->waker_stack =
            profile_add_stack(parser->profile, entry->waker_stack, parser->path.items[i]);
    return 0;
}

/* The first ";[wait:", or NULL. Brackets are rare, and memchr() is far faster than memmem(). */
static const char *wait_find(struct text fields) {
    const char *end = text_end(fields);
    for (const char *at = fields.at; (at = memchr(at, '[', end - at)); at++)
        if (at > fields.at && text_starts(text_between(at - 1, end), ";[wait:"))
            return at - 1;
    return NULL;
}

/* Take a wait's reason, and the waker after it, off the end of the fields. Other tools' "--" and
 * "_[w]" follow no reason, and stay the frames that they are to flamegraph.pl. */
static int wait_read(struct parser *parser, struct text *fields, struct entry *entry) {
    const char *marker = wait_find(*fields);
    if (!marker)
        return 0;
    struct text rest = text_between(marker + strlen(";[wait:"), text_end(*fields));
    struct text name = text_take_until(&rest, ';');
    if (!text_strip_end(&name, "]") || (rest.length && !text_strip_start(&rest, "--;")))
        return 0;
    for (int reason = REASON_NONE + 1; reason < REASON_COUNT; reason++)
        if (text_is(name, reason_names[reason])) {
            entry->reason = reason;
            parser->has_waits = true;
            fields->length = marker - fields->at;
            return rest.length ? waker_read(parser, rest, entry) : 0;
        }
    return 0;
}

static const struct root *root_find(const struct profile *profile, uint32_t frame) {
    const char *name = profile_string(profile, profile->frames.items[frame].name);
    for (size_t i = 0; i < LENGTH(roots); i++)
        if (name[0] == roots[i].name[0] && strcmp(name, roots[i].name) == 0)
            return &roots[i];
    return NULL;
}

/* 1 if the line just read begins like a process, -1 if like a function, 0 if there is no sign. */
static int process_vote(const struct parser *parser, const struct entry *entry) {
    const struct profile *profile = parser->profile;
    if (entry->reason)
        return 1;
    struct text first = text_of(profile_string(profile, profile->frames.items[entry->first].name));
    if (text_is(first, NO_STACK))
        return 0;
    /* py-spy's frames look like "serve (app.py:8)". */
    if (parser->path.count == 1 || (text_ends(first, ")") && text_find(first, ".py")))
        return -1;
    const struct root *second = root_find(profile, parser->path.items[1]);
    if (second && second->outermost)
        return 1;
    if (profile->frames.items[entry->first].kind != FRAME_NATIVE ||
        root_find(profile, entry->first))
        return -1;
    return second != NULL;
}

static int entry_add(struct parser *parser, struct text fields) {
    struct text before = fields;
    long double ignored;
    parser->two_counts += parser->two_counts == parser->entries.count &&
                          is_digit(text_end(fields)[-1]) &&
                          count_parse(text_take_last_word(&before), &ignored) && before.length;

    struct entry entry = {0};
    int r = wait_read(parser, &fields, &entry);
    if (r == 0)
        r = path_read(parser, fields, false);
    if (r < 0)
        return r;
    entry.first = parser->path.items[0];
    entry.stack = path_stack(parser);
    parser->process_votes += process_vote(parser, &entry);
    VECTOR_PUSH(&parser->entries, entry);
    return 0;
}

static int line_read(struct parser *parser, struct text line) {
    const char *cr = memchr(line.at, '\r', line.length);
    if (cr && cr > line.at && is_digit(cr[-1]))
        return lines_refuse_cr(parser->lines);

    if (!memchr(line.at, ';', line.length) && line_is_prompt(line))
        return 0;

    struct text fields = line;
    long double count;
    if (!count_parse(text_take_last_word(&fields), &count))
        return lines_refuse(parser->lines,
                            "\"%.*s\" does not end in a count (expected folded text, such as "
                            "\"main;work 12\", or the output of perf script)",
                            QUOTED(line));
    fields = text_trim(fields);
    if (!fields.length)
        fields = text_of(NO_STACK);
    parser->weight += count;
    if (parser->weight > INPUT_WEIGHT_MAX)
        return input_check_limits(parser->lines, parser->profile, 0, 0, UINT64_MAX);

    uint64_t hash = XXH3_64bits(fields.at, fields.length);
    struct table_entry *known = table_insert(&parser->entry_numbers, hash);
    if (!known->number) {
        known->number = parser->entries.count + 1;
        int r = entry_add(parser, fields);
        if (r < 0)
            return r;
    }
    parser->entries.items[known->number - 1].count += count;
    return 0;
}

/* The entry's stack with its first field as the root. */
static uint32_t stack_with_first(struct parser *parser, const struct entry *entry) {
    struct profile *profile = parser->profile;
    parser->path.count = 0;
    for (uint32_t at = entry->stack; at; at = profile->stacks.items[at].parent)
        VECTOR_PUSH(&parser->path, profile->stacks.items[at].frame);
    uint32_t stack = profile_add_stack(profile, 0, entry->first);
    while (parser->path.count)
        stack = profile_add_stack(profile, stack, parser->path.items[--parser->path.count]);
    return stack;
}

/* Weights are whole numbers. Rounding would flatten a file of mostly fractions, such as seconds. */
static long double weight_scale(const struct parser *parser) {
    size_t weighted = 0;
    VECTOR_FOREACH(entry, &parser->entries)
        weighted += entry->count > 0;
    if (parser->weight >= weighted)
        return 1;
    log_warning("%s: counts average less than 1, and are multiplied by a million",
                lines_name(parser->lines));
    return 1e6;
}

static void samples_add(struct parser *parser, enum kind kind) {
    struct profile *profile = parser->profile;
    bool has_processes = parser->process_votes >= 0;
    uint32_t span = profile_add_span(profile, &(struct span){0});
    uint32_t first = 0, thread = 0;
    long double scale = weight_scale(parser);
    size_t rounded = 0;

    VECTOR_FOREACH(entry, &parser->entries) {
        if (entry->count == 0)
            continue;
        if (has_processes && entry->first != first)
            thread = process_named(profile, first = entry->first);
        uint64_t total = MAX(llroundl(entry->count * scale), 1);
        rounded += fabsl(total - entry->count * scale) > 1e-6;
        struct sample sample = {
            .span = span,
            .thread = thread,
            .stack = has_processes ? entry->stack : stack_with_first(parser, entry),
            .waker = entry->waker,
            .waker_stack = entry->waker_stack,
            .kind = entry->reason       ? (part_has_waits(kind) ? kind : KIND_OFFCPU)
                    : parser->has_waits ? KIND_CPU
                                        : kind,
            .reason = entry->reason,
            .total = total,
            .count = total,
        };
        profile_add_sample(profile, &sample);
    }
    if (rounded)
        log_warning("%s: the counts of %zu stacks are rounded to whole numbers",
                    lines_name(parser->lines), rounded);
}

int folded_input_read(struct lines *lines, const struct input_options *options,
                      struct profile *profile) {
    CLEANUP(parser_clear) struct parser parser = {.lines = lines, .profile = profile};
    struct text line;
    int r;
    while ((r = lines_next(lines, &line)) > 0) {
        line = text_trim(line);
        if (line.length && line.at[0] != '#' && (r = line_read(&parser, line)) < 0)
            break;
    }
    if (r < 0)
        return r;
    if (parser.two_counts > 1 && parser.two_counts == parser.entries.count)
        return log_refusal(-EBADMSG,
                           "%s has two counts on every line, as a differential profile does; give "
                           "the two profiles to lookback diff instead",
                           lines_name(lines));
    samples_add(&parser, options->kind);
    return 0;
}
