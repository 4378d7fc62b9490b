/* The output of `perf script`, read a line at a time. Frames get the suffixes that FlameGraph's
 * `stackcollapse-perf.pl --all` gives them, so that results compare, and so do the names of JIT
 * code. Native functions are named as the daemon names them. */
#include <errno.h>
#include <xxhash.h>

#include "base/buffer.h"
#include "base/log.h"
#include "base/table.h"
#include "client/formats/names.h"
#include "client/formats/pasted.h"
#include "client/formats/perf_line.h"
#include "client/formats/readers.h"

/* Frame lines differ by their offsets, so there are more of them than of frames. */
#define KNOWN_LINES_MAX (1 << 17)
#define OTHER_EVENTS_SHOWN 200

struct parser {
    struct lines *lines;
    const struct input_options *options;
    struct profile *profile;

    char *event;        /* the one being read */
    char *other_events; /* ", a, b": those passed over */
    enum kind kind;
    uint64_t weight;

    /* The sample being read. */
    enum {
        BETWEEN_SAMPLES,
        IN_SAMPLE,
        IN_OTHER_RECORD
    } state;
    struct sample sample;
    bool java;
    bool needs_padding;      /* only that tells the end of its process's name from a field */
    bool has_blank_lines;    /* they have been seen to end samples */
    bool frame_from_header;  /* `frames` holds a guess that a call graph overrules */
    VECTOR(uint32_t) frames; /* leaf first */
    struct table roots;      /* the named outermost frames of the samples so far */

    /* A frame line's hash -> its index + 1 in `known_frames`, where a 0 ends its frames. */
    struct table known_lines;
    VECTOR(uint32_t) known_frames;
    struct buffer scratch;
};

static void parser_clear(struct parser *parser) {
    free(parser->event);
    free(parser->other_events);
    VECTOR_FREE(&parser->frames);
    VECTOR_FREE(&parser->known_frames);
    table_clear(&parser->known_lines);
    table_clear(&parser->roots);
    buffer_clear(&parser->scratch);
}

static uint32_t native_name_add(struct parser *parser, struct text name) {
    if (!name_is_mangled(name))
        name = name_without_parameters(name);
    if (name_is_mangled(name) || text_find(name, "@"))
        name = name_demangle(name, &parser->scratch);
    return profile_add_bytes(parser->profile, name.at, name.length);
}

static uint32_t jit_name_add(struct parser *parser, struct text name) {
    name = name_without_parameters(name);
    if (parser->java && text_find(name, "/"))
        text_strip_start(&name, "L");
    parser->scratch.size = 0;
    char *start = buffer_extend(&parser->scratch, name.length + 1), *end = start;
    for (size_t i = 0; i < name.length; i++)
        if (name.at[i] != '"' && name.at[i] != '\'')
            *end++ = name.at[i];
    return profile_add_bytes(parser->profile, start, end - start);
}

static uint32_t placeholder_name_add(struct parser *parser, struct text module) {
    const char *slash = memrchr(module.at, '/', module.length);
    if (slash)
        module = text_between(slash + 1, text_end(module));
    if (!module.length || text_is(module, "[unknown]"))
        module = text_of("unknown");
    AUTO_FREE char *name = xasprintf("[%.*s]", (int)module.length, module.at);
    return profile_add_string(parser->profile, name);
}

static bool is_kernel_address(struct text address) {
    return address.length == 16 && text_starts(address, "ffff");
}

static enum frame_kind frame_kind_of(const struct perf_frame *parsed) {
    struct text module = parsed->module;
    if (!module.length)
        return is_kernel_address(parsed->address) ? FRAME_KERNEL : FRAME_NATIVE;
    if ((text_starts(module, "[") || text_ends(module, "vmlinux")) && !text_find(module, "unknown"))
        return FRAME_KERNEL;
    return text_find(module, "/tmp/perf-") && text_ends(module, ".map") ? FRAME_JIT : FRAME_NATIVE;
}

/* Add the line's frames to `known_frames`, leaf first. A JIT's map writes "caller->inlined". */
static void known_frames_add(struct parser *parser, const struct perf_frame *parsed) {
    struct profile *profile = parser->profile;
    struct frame frame = {.kind = frame_kind_of(parsed)};
    struct text module = parsed->module, symbol = parsed->symbol;
    if (module.length && !text_is(module, "[unknown]") && !text_is(module, "inlined"))
        frame.module = profile_add_module(
            profile,
            &(struct module){.path = profile_add_bytes(profile, module.at, module.length)});

    /* Without the module, only the process tells a JIT's names from C++'s. */
    bool jit = frame.kind == FRAME_JIT || text_ends(symbol, "_[j]") || text_ends(symbol, "_[i]") ||
               text_find(module, "/jitted-") || (parser->java && !module.length);
    size_t first = parser->known_frames.count;
    do {
        const char *arrow = jit ? text_find(symbol, "->") : NULL;
        struct text name = text_between(symbol.at, arrow ?: text_end(symbol));
        symbol = text_between(arrow ? arrow + 2 : text_end(symbol), text_end(symbol));
        if (text_strip_end(&name, "_[i]"))
            frame.kind = FRAME_INLINED;
        else if (text_strip_end(&name, "_[j]"))
            frame.kind = FRAME_JIT;
        frame.nameless = !parsed->symbol.length || text_is(name, "[unknown]");
        frame.name = frame.nameless ? placeholder_name_add(parser, module)
                     : jit          ? jit_name_add(parser, name)
                                    : native_name_add(parser, name);
        if (frame.name)
            VECTOR_PUSH(&parser->known_frames, profile_add_frame(profile, &frame));
        frame.kind = FRAME_INLINED;
    } while (symbol.length && parser->known_frames.count - first <= INPUT_DEPTH_MAX);

    uint32_t *frames = parser->known_frames.items;
    for (size_t low = first, high = parser->known_frames.count; low + 1 < high; low++, high--) {
        uint32_t swapped = frames[low];
        frames[low] = frames[high - 1];
        frames[high - 1] = swapped;
    }
    VECTOR_PUSH(&parser->known_frames, 0);
}

/* Returns 1, or 0 if the text is no frame, or -errno. */
static int frame_read(struct parser *parser, struct text text) {
    uint64_t hash = XXH3_64bits(text.at, text.length) + parser->java;
    size_t number = table_number(&parser->known_lines, hash);
    if (!number) {
        struct perf_frame parsed;
        if (!perf_frame_parse(text, &parsed))
            return 0;
        if (parser->known_frames.count >= 2 * (size_t)KNOWN_LINES_MAX) {
            table_clear(&parser->known_lines);
            parser->known_frames.count = 0;
        }
        number = table_insert(&parser->known_lines, hash)->number = parser->known_frames.count + 1;
        known_frames_add(parser, &parsed);
    }
    if (parser->frame_from_header)
        parser->frames.count = 0;
    parser->frame_from_header = false;
    for (const uint32_t *frame = parser->known_frames.items + number - 1; *frame; frame++)
        VECTOR_PUSH(&parser->frames, *frame);
    if (parser->frames.count > INPUT_DEPTH_MAX)
        return input_check_limits(parser->lines, parser->profile, 0, parser->frames.count, 0);
    return 1;
}

/* "  file.c:12", which -F +srcline prints under each frame. */
static void source_line_read(struct parser *parser, struct text line) {
    struct text place = text_take_word(&line);
    const char *colon = memrchr(place.at, ':', place.length);
    if (!colon || !parser->frames.count || text_starts(place, "??"))
        return;
    struct text number = text_between(colon + 1, text_end(place));
    if (!text_all(number, is_digit))
        return;
    uint32_t *last = &parser->frames.items[parser->frames.count - 1];
    struct frame frame = parser->profile->frames.items[*last];
    frame.file = profile_add_bytes(parser->profile, place.at, colon - place.at);
    frame.line = text_number(number);
    *last = profile_add_frame(parser->profile, &frame);
}

static uint32_t outermost_frame(const struct parser *parser) {
    return parser->frames.count ? parser->frames.items[parser->frames.count - 1] : 0;
}

static int sample_end(struct parser *parser) {
    bool wanted = parser->state == IN_SAMPLE;
    parser->state = BETWEEN_SAMPLES;
    if (!wanted)
        return 0;
    struct sample *sample = &parser->sample;
    uint32_t root = outermost_frame(parser);
    if (parser->frames.count && !parser->profile->frames.items[root].nameless)
        table_insert(&parser->roots, root)->number = 1;
    while (parser->frames.count)
        sample->stack = profile_add_stack(parser->profile, sample->stack,
                                          parser->frames.items[--parser->frames.count]);
    profile_add_sample(parser->profile, sample);
    parser->weight += MIN(sample->total, INPUT_WEIGHT_MAX + 1);
    return input_check_limits(parser->lines, parser->profile, 0, 0, parser->weight);
}

/* "cycles" stands for "cycles:u" and "cpu-clock" for "cpu-clock/period=1000/". */
static bool event_matches(struct text event, const char *wanted) {
    return text_strip_start(&event, wanted) &&
           (!event.length || event.at[0] == ':' || event.at[0] == '/');
}

/* Counts of different events do not add up, so only one is read. */
static bool event_is_wanted(struct parser *parser, struct text event) {
    const char *asked = parser->options->event;
    if (text_starts(event, "PERF_RECORD_"))
        return false;
    if (!parser->event && (!asked || event_matches(event, asked))) {
        parser->event = xasprintf("%.*s", (int)event.length, event.at);
        parser->kind = text_find(event, "faults") ? KIND_FAULTS : parser->options->kind;
    }
    if (parser->event && text_is(event, parser->event))
        return true;

    const char *others = parser->other_events ?: "";
    if (strlen(others) < OTHER_EVENTS_SHOWN &&
        !memmem(others, strlen(others), event.at, event.length)) {
        char *more = xasprintf("%s, %.*s", others, QUOTED(event));
        free(parser->other_events);
        parser->other_events = more;
    }
    return false;
}

static uint32_t thread_add(struct parser *parser, const struct perf_header *header) {
    parser->scratch.size = 0;
    char *comm = buffer_extend(&parser->scratch, header->comm.length + 1);
    memcpy(comm, header->comm.at, header->comm.length);
    for (size_t i = 0; i < header->comm.length; i++)
        if (comm[i] == ' ')
            comm[i] = '_';
    uint32_t name = profile_add_bytes(parser->profile, comm, header->comm.length);
    return profile_add_thread(
        parser->profile,
        &(struct thread){.pid = header->pid, .tid = header->tid, .comm = name, .name = name});
}

static uint32_t span_add(struct parser *parser, int64_t time_ns) {
    int64_t length = parser->options->span_ns;
    struct span span = {0};
    if (length && time_ns >= 0)
        span = (struct span){time_ns - time_ns % length, time_ns - time_ns % length + length};
    return profile_add_span(parser->profile, &span);
}

static int sample_begin(struct parser *parser, const struct perf_header *header) {
    int r = sample_end(parser);
    parser->state = IN_OTHER_RECORD;
    if (r < 0 || !event_is_wanted(parser, header->event))
        return r;

    parser->state = IN_SAMPLE;
    parser->java = text_starts(header->comm, "java");
    struct text name = header->comm;
    parser->needs_padding = header->time_ns < 0 && text_all(text_take_last_word(&name), is_digit) &&
                            name.length && !text_find(text_between(name.at, header->rest.at), "  ");
    parser->sample = (struct sample){
        .span = span_add(parser, header->time_ns),
        .thread = thread_add(parser, header),
        .kind = parser->kind,
        .total = header->period,
        .count = 1,
    };
    struct text frame;
    if (perf_header_frame(header, &frame))
        r = frame_read(parser, frame);
    parser->frame_from_header = true;
    return r;
}

/* -F ip,sym prints nothing above the frames. Without call graphs, each line is a whole sample,
 * which has one space where a frame has a tab. */
static int bare_sample_read(struct parser *parser, struct text line) {
    if (parser->event && parser->event[0])
        return lines_refuse(parser->lines, "a frame with no sample's line above it");
    struct perf_header header = perf_header_parse(text_of(""));
    int r = sample_begin(parser, &header);
    if (r < 0 || parser->state != IN_SAMPLE || (r = frame_read(parser, line)) < 0)
        return r;
    struct text rest = line;
    bool whole = line.at[0] == ' ' && text_end(text_take_word(&rest)) - line.at == ADDRESS_COLUMNS;
    return whole ? sample_end(parser) : 0;
}

static int frame_line_read(struct parser *parser, struct text line) {
    if (parser->state == IN_SAMPLE && parser->needs_padding && !text_starts(line, "  ") &&
        !text_find(line, "\t"))
        return lines_refuse(parser->lines,
                            "the text has lost perf's padding and has no times, so the numbers "
                            "after the process's name are ambiguous; use the original file");
    return parser->state == BETWEEN_SAMPLES ? bare_sample_read(parser, line)
           : parser->state == IN_SAMPLE     ? frame_read(parser, line)
                                            : 0;
}

/* Anything but a frame under its sample. */
static int other_line_read(struct parser *parser, struct text line) {
    struct text content = text_trim(line);
    if (!content.length) {
        parser->has_blank_lines |= parser->state == IN_SAMPLE;
        return sample_end(parser);
    }
    if (perf_line_is_frame(line))
        return frame_line_read(parser, line);

    struct perf_header header = perf_header_parse(line);
    if (text_starts(content, "# ") ||
        (header.time_ns < 0 && (content.at[0] == '#' || line_is_prompt(line))))
        return 0;
    bool plain = !parser->event || !parser->event[0]; /* no field marks this file's samples */
    if (header.time_ns >= 0 || text_starts(header.event, "PERF_RECORD_") ||
        (perf_header_is_clear(&header) && (header.event.length || plain) &&
         (header.comm.length || header.tid || parser->state == BETWEEN_SAMPLES)) ||
        (plain && parser->state == BETWEEN_SAMPLES))
        return sample_begin(parser, &header);

    /* A frame that has no module, and has lost its tab. */
    struct perf_frame frame;
    if (perf_frame_parse(line, &frame) && frame.symbol.length)
        return frame_line_read(parser, line);

    /* Other fields print indented lines of their own: source, registers, instructions. */
    if (is_blank(line.at[0]) || line.at[0] == '|') {
        if (parser->state == IN_SAMPLE && text_starts(line, "  "))
            source_line_read(parser, line);
        return 0;
    }
    return lines_refuse(parser->lines, "\"%.*s\" is neither a sample of perf script nor a frame",
                        QUOTED(content));
}

/* perf ends a call graph with a blank line, which pasting drops. One without it may lack the frames
 * nearest its root, unless it ends in the function where an earlier one did. */
static int last_sample_end(struct parser *parser) {
    if (parser->state != IN_SAMPLE || !parser->has_blank_lines || parser->frame_from_header ||
        table_number(&parser->roots, outermost_frame(parser)))
        return sample_end(parser);
    log_warning("%s: the last sample is left out: no blank line ends it, so it may be cut short",
                lines_name(parser->lines));
    return 0;
}

static int events_report(const struct parser *parser) {
    const char *name = lines_name(parser->lines);
    const char *others = parser->other_events ? parser->other_events + strlen(", ") : NULL;
    if (parser->options->event && !parser->event)
        return log_refusal(-ENOENT, "%s has no event \"%s\" (it has: %s)", name,
                           parser->options->event, others ?: "no named events");
    if (!parser->options->event && others)
        log_warning("%s: reading the event %s, and not %s (choose with --event)", name,
                    parser->event, others);
    return 0;
}

static int preamble_skip(struct lines *lines, uint64_t count) {
    uint64_t left_out = 0;
    for (uint64_t i = 0; i < count; i++) {
        struct text line;
        int r = lines_next(lines, &line);
        if (r <= 0)
            return r;
        line = text_trim(line);
        left_out += line.length && line.at[0] != '#' && !line_is_prompt(line);
    }
    if (left_out)
        log_warning("%s: the first whole sample begins on line %ju; what comes before is left out",
                    lines_name(lines), (uintmax_t)count + 1);
    return 0;
}

int perf_script_read(struct lines *lines, uint64_t lines_before,
                     const struct input_options *options, struct profile *profile) {
    CLEANUP(parser_clear)
    struct parser parser = {.lines = lines, .options = options, .profile = profile};
    struct text line;
    int r = preamble_skip(lines, lines_before);
    if (r < 0)
        return r;
    while ((r = lines_next(lines, &line)) > 0) {
        r = parser.state == IN_SAMPLE && text_starts(line, "\t") ? frame_read(&parser, line) : 0;
        if (r == 0)
            r = other_line_read(&parser, line);
        if (r < 0)
            break;
    }
    if (r == 0)
        r = last_sample_end(&parser);
    return r < 0 ? r : events_report(&parser);
}
