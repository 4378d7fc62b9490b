/* CPython. bpf/runtimes/python.h walks its frames. */
#include <string.h>

#include "bpf/abi/python.h"
#include "runtimes/descriptions.h"
#include "runtimes/runtime.h"

#define MARKER_GIL "[GIL]"

/* Builds */

#define DEBUG_COOKIE "xdebugpy"
#define DEBUG_FREE_THREADED_AT 16
#define OFFSET_MAX 4096
#define RELEASE_LEVEL(version) ((version) >> 4 & 15)
#define RELEASE_CANDIDATE 0xc

/* The offsets that all versions have: those of a thread, a frame, code, a string and bytes. */
#define OFFSET_COUNT (offsetof(struct python_layout, has_cframe) / sizeof(__u16))

static const struct version {
    uint16_t number; /* the high half of PY_VERSION_HEX */
    /* The size of PyCode_Type, which differs where objects have a longer header. Or 0: the offsets
     * are not the members' but where _Py_DebugOffsets, at the start of _PyRuntime, has those. */
    uint16_t type_bytes;
    struct python_layout layout;
} versions[] = {
    // clang-format off
    {.number = 0x030b, .type_bytes = 408, .layout = {
        .thread_id = 152, .thread_frame = 56,
        .has_cframe = true, .cframe_frame = 8, .cframe_previous = 16,
        .frame_previous = 48, .frame_code = 32, .frame_instruction = 56, .frame_entry = 68,
        .code_name = 128, .code_file = 112, .code_lines = 136,
        .code_first_line = 72, .code_instructions = 184,
        .string_length = 16, .string_state = 32, .string_ascii_text = 48,
        .bytes_size = 16, .bytes_text = 32,
    }},
    {.number = 0x030c, .type_bytes = 416, .layout = {
        .thread_id = 136, .thread_frame = 56,
        .has_cframe = true, .cframe_frame = 0,
        .frame_previous = 8, .frame_code = 0, .frame_instruction = 56, .frame_entry = 70,
        .code_name = 128, .code_file = 112, .code_lines = 136,
        .code_first_line = 68, .code_instructions = 192,
        .string_length = 16, .string_state = 32, .string_ascii_text = 40,
        .bytes_size = 16, .bytes_text = 32,
        .entry_owner = 3,
    }},
    {.number = 0x030d, .layout = {
        .thread_id = 192, .thread_frame = 184,
        .frame_previous = 232, .frame_code = 240, .frame_instruction = 248, .frame_entry = 264,
        .code_name = 296, .code_file = 280, .code_lines = 304,
        .code_first_line = 312, .code_instructions = 344,
        .string_length = 552, .string_state = 544, .string_ascii_text = 560,
        .bytes_size = 520, .bytes_text = 528,
        .entry_owner = 3,
    }},
    {.number = 0x030e, .layout = {
        .thread_id = 216, .thread_frame = 208,
        .frame_previous = 256, .frame_code = 264, .frame_instruction = 272, .frame_entry = 288,
        .code_name = 336, .code_file = 320, .code_lines = 344,
        .code_first_line = 352, .code_instructions = 384,
        .string_length = 632, .string_state = 624, .string_ascii_text = 640,
        .bytes_size = 600, .bytes_text = 608,
        .entry_owner = 3,
    }},
    // clang-format on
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

static void python_describe_build(struct image *image, struct runtime_build *build) {
    struct runtime_report *report = &build->report;
    struct cursor bytes = image_symbol_bytes(image, "Py_Version"); /* since 3.11 */
    uint32_t number = cursor_u32(&bytes);
    if (number)
        snprintf(report->version, sizeof(report->version), "%u.%u.%u", number >> 24,
                 number >> 16 & 0xff, number >> 8 & 0xff);
    else
        snprintf(report->version, sizeof(report->version), "before 3.11");

    struct python_layout layout;
    const char *problem = find_layout(image, number, &layout);
    snprintf(report->problem, sizeof(report->problem), "%s", problem ?: "");
    if (!problem) {
        report->entry.walker = WALKER_PYTHON;
        memcpy(report->entry.layout, &layout, sizeof(layout));
    }
}

static char *python_hint(const struct process_facts *facts) {
    return xasprintf("Python %s shows only native frames: %s", facts->report->version,
                     facts->report->problem);
}

/* Code */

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

static void read_lines(struct cursor table, uint32_t line, struct source_function *code) {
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

static void python_describe_code(const __u64 *words, size_t count, struct source_function *ret) {
    struct cursor cursor = cursor_over(words, count * sizeof(*words));
    uint32_t first_line = cursor_u64(&cursor);
    AUTO_FREE char *name = description_take_text(&cursor);
    *ret = (struct source_function){.file = description_take_text(&cursor)};
    ret->name = xasprintf("%s (%s)", name, basename(ret->file));
    unsigned width;
    read_lines(description_take_bytes(&cursor, &width), first_line, ret);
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

static enum reason python_explain_wait(const struct profile *profile, uint32_t stack,
                                       enum reason reason) {
    if (reason != REASON_CONDITION)
        return reason;
    for (; stack; stack = profile->stacks.items[stack].parent) {
        const struct frame *frame = profile_leaf(profile, stack);
        const char *name = profile_string(profile, frame->name);
        for (size_t i = 0; i < LENGTH(wait_frames) && frame->kind != FRAME_KERNEL; i++)
            if (text_starts(text_of(name), wait_frames[i].prefix))
                reason = wait_frames[i].reason;
        if (frame->kind == FRAME_INTERPRETED || frame->kind == FRAME_MARKER)
            break;
    }
    return reason;
}

static unsigned python_stack_traits(const struct profile *profile, uint32_t stack) {
    return global_lock_trait(profile, stack, MARKER_GIL);
}

/* The command line */

static const char *python_script(char *const *arguments) {
    if (!text_starts(text_of(basename(*arguments)), "python"))
        return NULL;
    for (char *const *word = arguments + 1; *word; word++) {
        if (**word != '-')
            return *word;
        if (!strcmp(*word, "--"))
            return word[1];
        const char *with_value = (*word)[1] == '-' ? NULL : strpbrk(*word, "cmWX");
        if (!(*word)[1] || (with_value && *with_value == 'c'))
            return NULL;
        if (with_value && *with_value == 'm')
            return with_value[1] ? with_value + 1 : word[1];
        if (word[1] && (with_value ? !with_value[1] : !strcmp(*word, "--check-hash-based-pycs")))
            word++;
    }
    return NULL;
}

const struct runtime python_runtime = {
    .name = "python",
    .walker = WALKER_PYTHON,
    .symbols = LIST("PyEval_EvalCode", "Py_Version", "PyCode_Type", "_PyRuntime"),
    .describe_build = python_describe_build,
    .script = python_script,
    .hint = python_hint,
    .describe_code = python_describe_code,
    .mark_call = python_mark_call,
    .stack_traits = python_stack_traits,
    .explain_wait = python_explain_wait,
};
