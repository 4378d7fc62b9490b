/* CPython. bpf/python.h walks its frames. */
#include <string.h>

#include "base/buffer.h"
#include "base/cursor.h"
#include "bpf/python_layout.h"
#include "runtimes/runtime.h"

#define MARKER_GIL "[GIL]"

/* Builds */

#define DEBUG_COOKIE "xdebugpy"
#define DEBUG_FREE_THREADED_AT 16
#define OFFSET_MAX 4096
#define RELEASE_LEVEL(version) ((version) >> 4 & 15)
#define RELEASE_CANDIDATE 0xc

/* The members that all versions have: those of a thread, a frame, code, a string and bytes. */
#define OFFSETS(id, current, previous, code, instruction, entry, name, file, lines, first,       \
                instructions, length, state, text, size, value)                                  \
    .thread_id = (id), .thread_frame = (current), .frame_previous = (previous),                  \
    .frame_code = (code), .frame_instruction = (instruction), .frame_entry = (entry),            \
    .code_name = (name), .code_file = (file), .code_lines = (lines), .code_first_line = (first), \
    .code_instructions = (instructions), .string_length = (length), .string_state = (state),     \
    .string_ascii_text = (text), .bytes_size = (size), .bytes_text = (value)
#define OFFSET_COUNT (offsetof(struct python_layout, has_cframe) / sizeof(__u16))

static const struct version {
    uint16_t number; /* the high half of PY_VERSION_HEX */
    /* The size of PyCode_Type, which differs where objects have a longer header. Or 0: the OFFSETS
     * are not the members' but where _Py_DebugOffsets, at the start of _PyRuntime, has those. */
    uint16_t type_bytes;
    struct python_layout layout;
} versions[] = {
    {0x030b,
     408,
     {OFFSETS(152, 56, 48, 32, 56, 68, 128, 112, 136, 72, 184, 16, 32, 48, 16, 32),
      .has_cframe = true, .cframe_frame = 8, .cframe_previous = 16}},
    {0x030c,
     416,
     {OFFSETS(136, 56, 8, 0, 56, 70, 128, 112, 136, 68, 192, 16, 32, 40, 16, 32),
      .has_cframe = true, .cframe_frame = 0, .entry_owner = 3}},
    {0x030d,
     0,
     {OFFSETS(192, 184, 232, 240, 248, 264, 296, 280, 304, 312, 344, 552, 544, 560, 520, 528),
      .entry_owner = 3}},
    {0x030e,
     0,
     {OFFSETS(216, 208, 256, 264, 272, 288, 336, 320, 344, 352, 384, 632, 624, 640, 600, 608),
      .entry_owner = 3}},
};

static uint64_t word_at(struct cursor bytes, size_t offset) {
    cursor_bytes(&bytes, offset);
    uint64_t word = cursor_u64(&bytes);
    return bytes.overrun ? UINT64_MAX : word;
}

static const char *read_debug_offsets(struct cursor published, struct python_layout *layout) {
    if (word_at(published, 0) != word_at(cursor_over(DEBUG_COOKIE, strlen(DEBUG_COOKIE)), 0))
        return "it publishes no debug offsets";
    if (word_at(published, DEBUG_FREE_THREADED_AT))
        return "it is a free-threaded build";
    __u16 offsets[OFFSET_COUNT];
    memcpy(offsets, layout, sizeof(offsets));
    for (size_t i = 0; i < OFFSET_COUNT; i++) {
        uint64_t offset = word_at(published, offsets[i]);
        if (offset > OFFSET_MAX)
            return "its debug offsets are not as expected";
        offsets[i] = offset;
    }
    memcpy(layout, offsets, sizeof(offsets));
    return NULL;
}

/* Why it has none, or NULL. */
static const char *find_layout(const struct image *image, uint32_t number,
                               struct python_layout *ret) {
    const struct version *version = versions;
    while (version < versions + LENGTH(versions) && version->number != number >> 16)
        version++;
    if (version == versions + LENGTH(versions))
        return "only 3.11 to 3.14 are supported";
    if (RELEASE_LEVEL(number) < RELEASE_CANDIDATE)
        return "it is an alpha or beta release";
    *ret = version->layout;
    if (!version->type_bytes)
        return read_debug_offsets(image_symbol_bytes(image, "_PyRuntime"), ret);
    const struct index_symbol *type = image_symbol(image, "PyCode_Type");
    return type && type->size == version->type_bytes ? NULL : "its objects have another layout";
}

static bool python_recognise(const struct image *image, struct runtime_build *build) {
    if (!image_symbol(image, "PyEval_EvalCode"))
        return false;
    struct cursor bytes = image_symbol_bytes(image, "Py_Version"); /* since 3.11 */
    uint32_t number = cursor_u32(&bytes);
    if (number)
        snprintf(build->version, sizeof(build->version), "%u.%u.%u", number >> 24,
                 number >> 16 & 0xff, number >> 8 & 0xff);
    else
        snprintf(build->version, sizeof(build->version), "before 3.11");

    struct python_layout layout;
    build->problem = find_layout(image, number, &layout);
    if (!build->problem) {
        build->entry.walker = WALKER_PYTHON;
        memcpy(build->entry.layout, &layout, sizeof(layout));
    }
    return true;
}

static char *python_hint(const struct process_facts *facts) {
    if (!facts->build->problem)
        return NULL;
    return xasprintf("Python %s shows only native frames: %s", facts->build->version,
                     facts->build->problem);
}

/* Code */

/* As many of the part's bytes as came. */
static struct cursor read_part(struct cursor *words, unsigned *ret_character_bytes) {
    size_t bytes = cursor_u32(words);
    *ret_character_bytes = cursor_u32(words);
    struct cursor padded = cursor_take(words, MIN(roundup(bytes, 8), cursor_left(words)));
    return cursor_take(&padded, MIN(bytes, cursor_left(&padded)));
}

/* What is no character comes out as invalid UTF-8, which the profile replaces. */
static void append_utf8(struct buffer *text, uint32_t character) {
    int trailing = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    uint8_t lead = trailing ? 0xff80 >> trailing : 0;
    buffer_uint(text, lead | (character ?: '?') >> 6 * trailing, 1);
    while (trailing--)
        buffer_uint(text, 0x80 | (character >> 6 * trailing & 0x3f), 1);
}

static char *read_string(struct cursor *words) {
    unsigned width;
    struct cursor characters = read_part(words, &width);
    AUTO_BUFFER text = {0};
    while (width >= 1 && width <= 4 && cursor_left(&characters) >= width)
        append_utf8(&text, cursor_uint(&characters, width));
    buffer_uint(&text, 0, 1);
    return xstrdup((const char *)text.bytes);
}

/* The location table, as Objects/locations.md has it. An entry's first byte alone has the top bit,
 * and holds its form and how many instructions it covers. */
#define LOCATION_ONE_LINE 10 /* and 11 and 12, for a step of that many lines */
#define LOCATION_NO_COLUMNS 13
#define LOCATION_LONG 14

static uint32_t read_line_step(struct cursor *table, unsigned form) {
    if (form < LOCATION_ONE_LINE || form > LOCATION_LONG)
        return 0;
    if (form < LOCATION_NO_COLUMNS)
        return form - LOCATION_ONE_LINE;
    uint32_t value = 0;
    for (unsigned shift = 0, byte = 0x40; shift < 32 && byte & 0x40; shift += 6) {
        byte = cursor_u8(table);
        value |= (byte & 0x3f) << shift;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

static void read_lines(struct cursor table, uint32_t line, struct source_code *code) {
    for (uint32_t position = 0; cursor_left(&table);) {
        uint8_t byte = cursor_u8(&table);
        if (!(byte & 0x80))
            continue;
        line += read_line_step(&table, byte >> 3 & 15);
        position += (byte & 7) + 1;
        if (table.overrun || position > CODE_POSITION_UNKNOWN)
            return;
        if (code->lines.count && code->lines.items[code->lines.count - 1].line == line)
            code->lines.count--;
        VECTOR_PUSH(&code->lines, (struct line_run){position, line});
    }
}

static void python_describe_code(const __u64 *words, size_t count, struct source_code *ret) {
    struct cursor cursor = cursor_over(words, count * sizeof(*words));
    uint32_t first_line = cursor_u64(&cursor);
    AUTO_FREE char *name = read_string(&cursor);
    *ret = (struct source_code){.file = read_string(&cursor)};
    ret->name = xasprintf("%s (%s)", name, basename(ret->file));
    unsigned width;
    read_lines(read_part(&cursor, &width), first_line, ret);
}

/* Waits */

/* The GIL is the interpreter's only condition variable: its other locks are semaphores. The
 * function that takes it has no name in a stripped build. */
static const char *python_mark_call(const char *callee) {
    const char *condition = strstr(callee, "pthread_cond_");
    return condition && strstr(condition, "wait") ? MARKER_GIL : NULL;
}

/* Conditions, queues and joins are made of the same lock as threading.Lock, so the function that
 * takes it tells what it is. Of the frames from the leaf to the first of Python's, the last that
 * has a row decides. */
static const struct {
    const char *prefix;
    enum reason reason;
} wait_frames[] = {
    {MARKER_GIL, REASON_LOCK},
    {"PyThread_acquire_lock", REASON_LOCK},
    {"_PyParkingLot_Park", REASON_LOCK},
    {"_PySemaphore_Wait", REASON_LOCK},
    {"_PyMutex_Lock", REASON_LOCK},
    {"_queue_SimpleQueue_get", REASON_CONDITION},
    {"Condition.wait (threading.py)", REASON_CONDITION},
    {"_worker (thread.py)", REASON_CONDITION},
    {"Pool._handle_tasks (pool.py)", REASON_CONDITION},
    {"worker (pool.py)", REASON_CONDITION},
    {"QueueListener.dequeue (handlers.py)", REASON_CONDITION},
    {"Thread.join (threading.py)", REASON_CHILD},
    {"Thread._wait_for_tstate_lock (threading.py)", REASON_CHILD},
    {"_shutdown (threading.py)", REASON_CHILD},
};

static enum reason python_explain_wait(const struct profile *profile, uint32_t stack) {
    enum reason reason = REASON_CONDITION;
    for (; stack; stack = profile->stacks.items[stack].parent) {
        const struct frame *frame = &profile->frames.items[profile->stacks.items[stack].frame];
        const char *name = profile_string(profile, frame->name);
        for (size_t i = 0; i < LENGTH(wait_frames) && frame->kind != FRAME_KERNEL; i++)
            if (word_starts_with(name, wait_frames[i].prefix))
                reason = wait_frames[i].reason;
        if (frame->kind == FRAME_INTERPRETED || frame->kind == FRAME_MARKER)
            break;
    }
    return reason;
}

/* The command line */

static const char *python_script(char *const *arguments) {
    if (!word_starts_with(basename(*arguments), "python"))
        return NULL;
    for (char *const *word = arguments + 1; *word; word++) {
        if (**word != '-')
            return *word;
        if (!strcmp(*word, "--"))
            return word[1];
        const char *valued = (*word)[1] == '-' ? NULL : strpbrk(*word, "cmWX");
        if (!(*word)[1] || (valued && *valued == 'c'))
            return NULL;
        if (valued && *valued == 'm')
            return valued[1] ? valued + 1 : word[1];
        if (word[1] && (valued ? !valued[1] : !strcmp(*word, "--check-hash-based-pycs")))
            word++;
    }
    return NULL;
}

const struct runtime python_runtime = {
    .name = "python",
    .symbols = LIST("PyEval_EvalCode", "Py_Version", "PyCode_Type", "_PyRuntime"),
    .recognise = python_recognise,
    .script = python_script,
    .hint = python_hint,
    .describe_code = python_describe_code,
    .mark_call = python_mark_call,
    .explain_wait = python_explain_wait,
};
