/* Node.js. bpf/runtimes/v8.h names its frames. Where it cannot, V8 still keeps frame pointers, and
 * writes a perf map when it is asked to. */
#include <string.h>

#include "bpf/abi/v8.h"
#include "runtimes/descriptions.h"
#include "runtimes/runtime.h"

/* Builds */

#define V8_MAJOR "_ZN2v88internal7Version6major_E"
#define V8_MINOR "_ZN2v88internal7Version6minor_E"
/* Those of Node 18 and 26, as 100 times the major number plus the minor. */
#define V8_OLDEST 1002
#define V8_NEWEST 1406
#define V8_WITH_TWO_FLAGS 1400 /* in the entries of a table of positions */

/* V8 publishes its layout for debuggers, in constants whose names end in a type that changes. */
static const char *const node_symbols[] = {
    "_ZN4node5StartEiPPc", /* node::Start(int, char **) */
    V8_MAJOR,
    V8_MINOR,
    "v8dbg_TaggedSize",
    "v8dbg_class_JSFunction__shared__SharedFunctionInfo",
    "v8dbg_class_SharedFunctionInfo__name_or_scope_info__Object",
    "v8dbg_class_SharedFunctionInfo__name_or_scope_info__Tagged_Object_",
    "v8dbg_class_SharedFunctionInfo__name_or_scope_info__Tagged_NameOrScopeInfoT_",
    "v8dbg_class_SharedFunctionInfo__script_or_debug_info__HeapObject",
    "v8dbg_class_SharedFunctionInfo__script__Tagged_HeapObject_",
    "v8dbg_class_SharedFunctionInfo__flags__int",
    "v8dbg_scopeinfo_idx_first_vars",
    "v8dbg_type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE",
    "v8dbg_type_ScopeInfo__SCOPE_INFO_TYPE",
    "v8dbg_type_Script__SCRIPT_TYPE",
    "v8dbg_type_DebugInfo__DEBUG_INFO_TYPE",
    "v8dbg_frametype_IrregexpFrame",
    "v8dbg_type_Code__CODE_TYPE",
    "v8dbg_type_InstructionStream__INSTRUCTION_STREAM_TYPE",
    "v8dbg_type_SharedFunctionInfoWrapper__SHARED_FUNCTION_INFO_WRAPPER_TYPE",
    "v8dbg_class_InstructionStream__instruction_start__uintptr_t",
    "v8dbg_class_Code__instruction_start__uintptr_t",
    "v8dbg_class_Code__deoptimization_data__FixedArray",
    "v8dbg_DeoptimizationDataLiteralArrayIndex",
    "v8dbg_DeoptimizationDataInliningPositionsIndex",
    NULL,
};

/* The first of those that has this in its name, and is not 0; or 0. */
static uint16_t constant(const struct image *image, const char *part) {
    for (const char *const *name = node_symbols; *name; name++) {
        struct cursor bytes =
            strstr(*name, part) ? image_symbol_bytes(image, *name) : (struct cursor){0};
        uint32_t value = cursor_u32(&bytes);
        if (value)
            return value;
    }
    return 0;
}

/* Node 18 publishes none of the indexes, and from 22 on the data has no constant, and comes first.
 */
static void describe_compiled_code(const struct image *image, unsigned version,
                                   struct v8_layout *layout) {
    uint16_t stream_type = constant(image, "INSTRUCTION_STREAM_TYPE");
    layout->header_is_code = !stream_type;
    layout->header_bytes = constant(image, "instruction_start");
    layout->header_type = !layout->header_bytes ? 0 : stream_type ?: constant(image, "CODE_TYPE");
    layout->code_data = constant(image, "deoptimization_data") ?: stream_type ? 8 : 16;
    layout->data_literals = constant(image, "LiteralArrayIndex") ?: 2;
    layout->data_calls = constant(image, "InliningPositionsIndex") ?: 7;
    layout->data_shared = layout->data_calls - 1;
    layout->wrapper_type = constant(image, "WRAPPER_TYPE");
    layout->position_flags = version < V8_WITH_TWO_FLAGS ? 1 : 2;
}

static void node_describe_build(struct image *image, struct runtime_build *build) {
    struct runtime_report *report = &build->report;
    unsigned major = constant(image, V8_MAJOR), minor = constant(image, V8_MINOR);
    if (major)
        snprintf(report->version, sizeof(report->version), "with V8 %u.%u", major, minor);
    struct v8_layout layout = {
        .function_shared = constant(image, "JSFunction__shared"),
        .shared_name = constant(image, "name_or_scope_info"),
        .shared_script = constant(image, "SharedFunctionInfo__script"),
        .shared_flags = constant(image, "SharedFunctionInfo__flags"),
        .scope_variables = constant(image, "first_vars"),
        .shared_type = constant(image, "SHARED_FUNCTION_INFO_TYPE"),
        .scope_type = constant(image, "SCOPE_INFO_TYPE"),
        .script_type = constant(image, "SCRIPT_TYPE"),
        .debug_type = constant(image, "DEBUG_INFO_TYPE"),
        .regexp_marker = 2 * constant(image, "IrregexpFrame"),
    };
    describe_compiled_code(image, 100 * major + minor, &layout);
    const char *problem = NULL;
    if (100 * major + minor < V8_OLDEST || 100 * major + minor > V8_NEWEST)
        problem = "only Node 18 to 26 are supported";
    else if (constant(image, "TaggedSize") == sizeof(uint32_t))
        problem = "it compresses its pointers";
    else if (!layout.function_shared || !layout.shared_name || !layout.shared_script ||
             !layout.shared_flags || !layout.scope_variables || !layout.shared_type ||
             !layout.scope_type || !layout.script_type)
        problem = "it does not publish its layout";
    snprintf(report->problem, sizeof(report->problem), "%s", problem ?: "");
    report->entry.walker = problem ? WALKER_NONE : WALKER_V8;
    memcpy(report->entry.layout, &layout, sizeof(layout));
}

/* Functions */

/* One file has many functions without a name, so those have their line. A builtin has no file. */
static struct source_function function_of(const char *name, const char *file, uint32_t line) {
    if (!*file)
        return (struct source_function){.name = xstrdup(*name ? name : "<anonymous>")};
    if (text_starts(text_of(file), "file://"))
        file += strlen("file://");
    const char *shown = text_starts(text_of(file), "node:") ? file : basename(file);
    return (struct source_function){.name = *name  ? xasprintf("%s (%s)", name, shown)
                                            : line ? xasprintf("<anonymous> (%s:%u)", shown, line)
                                                   : xasprintf("<anonymous> (%s)", shown),
                                    .file = xstrdup(file),
                                    .line = line};
}

/* Its parts come from the last to the first. */
static char *take_string(struct cursor *words) {
    char *whole = xstrdup("");
    for (;;) {
        AUTO_FREE char *part = description_take_text(words);
        if (!*part)
            return whole;
        AUTO_FREE char *rest = whole;
        whole = xasprintf("%s%s", part, rest);
    }
}

static void node_describe_code(const __u64 *words, size_t count, struct source_function *ret) {
    struct cursor cursor = cursor_over(words, count * sizeof(*words));
    uint64_t line = cursor_u64(&cursor);
    AUTO_FREE char *name = take_string(&cursor);
    AUTO_FREE char *file = take_string(&cursor);
    *ret = function_of(line == V8_LINE_OF_REGEXP ? "RegExp" : name, file, line);
}

/* Cut a last ":123" off, and return its number; 0 without one. */
static uint32_t cut_number(char *text) {
    char *colon = strrchr(text, ':');
    if (!colon || !colon[1] || colon[1 + strspn(colon + 1, "0123456789")])
        return 0;
    *colon = '\0';
    return strtoul(colon + 1, NULL, 10);
}

/* A function is "JS:*total /srv/cart.js:12:15". The sign tells which compiler made this code, and
 * is dropped so that the function's samples merge. Names and paths can both hold spaces. */
static void node_describe_jit_code(const char *entry, struct source_function *ret) {
    const char *colon = strchr(entry, ':');
    AUTO_FREE char *tag = xasprintf("%.*s", colon ? (int)(colon - entry) : 0, entry);
    if (!colon || !word_is_any(tag, LIST("JS", "LazyCompile", "Function", "InterpretedFunction",
                                         "Script", "Eval"))) {
        *ret = (struct source_function){.name = xstrdup(entry)};
        return;
    }
    AUTO_FREE char *name = xstrdup(colon + 1 + strspn(colon + 1, "~^+*'"));
    char *file = strstr(name, " /") ?: strstr(name, " file:") ?: strrchr(name, ' ');
    if (!file) {
        *ret = (struct source_function){.name = xstrdup(*name ? name : entry)};
        return;
    }
    *file++ = '\0';
    uint32_t last = cut_number(file), line = cut_number(file) ?: last;
    *ret = function_of(name, file, line);
}

static char *node_hint(const struct process_facts *facts) {
    return xasprintf("Node %s %s: %s%s", facts->report->version,
                     facts->has_perf_map ? "is named from its perf map"
                                         : "shows only native frames",
                     facts->report->problem,
                     facts->has_perf_map ? ""
                                         : "; to name its functions, start it with "
                                           "--perf-basic-prof --interpreted-frames-native-stack");
}

/* Waits */

/* execSync() and its kin run an event loop of their own until the child has ended. */
static enum reason node_explain_wait(const struct profile *profile, uint32_t stack,
                                     enum reason reason) {
    if (reason != REASON_POLL && reason != REASON_NETWORK)
        return reason;
    for (; stack; stack = profile->stacks.items[stack].parent) {
        const struct frame *frame = profile_leaf(profile, stack);
        if (frame->kind == FRAME_JIT)
            return strcmp(profile_string(profile, frame->name),
                          "spawnSync (node:internal/child_process)") == 0
                       ? REASON_CHILD
                       : reason;
    }
    return reason;
}

/* The command line */

static bool looks_like_script(const char *word) {
    const char *dot = strrchr(word, '.');
    return *word == '/' ||
           (dot && word_is_any(dot + 1, LIST("js", "mjs", "cjs", "ts", "mts", "cts")));
}

/* Node has many options and gains more. After one that may take a value, a word is taken for the
 * script only if it looks like one: a wrong guess would store an argument. */
static const char *node_script(char *const *arguments) {
    const char *const *with_value =
        LIST("-r", "--require", "--import", "--loader", "--experimental-loader", "-C",
             "--conditions", "--env-file", "--env-file-if-exists", "--title", "--icu-data-dir",
             "--openssl-config", "--diagnostic-dir", "--report-dir", "--report-directory",
             "--redirect-warnings", "--tls-keylog", "--watch-path", "--snapshot-blob",
             "--cpu-prof-dir", "--heap-prof-dir", "--allow-fs-read", "--allow-fs-write",
             "--max-http-header-size", "--inspect-port", "--unhandled-rejections");
    if (!word_is_any(basename(*arguments), LIST("node", "nodejs")))
        return NULL;
    bool doubtful = false;
    for (char *const *word = arguments + 1; *word; word++) {
        if (**word != '-')
            return !doubtful || looks_like_script(*word) ? *word : NULL;
        if (word_is_any(*word, LIST("-", "-e", "-p", "-pe")) ||
            text_starts(text_of(*word), "--eval") || !strcmp(*word, "--print"))
            return NULL;
        doubtful = !strchr(*word, '=') && strcmp(*word, "--") != 0 &&
                   !text_starts(text_of(*word), "--perf") &&
                   !text_starts(text_of(*word), "--interpreted");
        if (word[1] && word_is_any(*word, with_value)) {
            word++;
            doubtful = false;
        }
    }
    return NULL;
}

const struct runtime node_runtime = {
    .name = "node",
    .walker = WALKER_V8,
    .symbols = node_symbols,
    .describe_build = node_describe_build,
    .script = node_script,
    .hint = node_hint,
    .describe_code = node_describe_code,
    .describe_jit_code = node_describe_jit_code,
    .explain_wait = node_explain_wait,
};
