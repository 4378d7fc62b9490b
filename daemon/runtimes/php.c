/* PHP. bpf/runtimes/php.h walks its frames. */
#include <string.h>

#include "bpf/abi/php.h"
#include "runtimes/descriptions.h"
#include "runtimes/runtime.h"

/* Builds */

/* No exported variable has the version. */
#define VERSION_HEADER "\"X-Powered-By: PHP/"
#define CALLERS "zend_execute", "zend_call_function", "zend_generator_resume"
/* An interpreter that is shorter only calls its handlers, and calls compiled code likewise. */
#define INLINE_HANDLERS_BYTES_MIN 4096

static const struct version {
    const char *prefix;
    uint16_t builtin_bytes; /* the size of a zend_internal_function, as a check of the layout */
    uint16_t current_frame; /* in executor_globals */
    struct php_function_layout function;
} versions[] = {
    // clang-format off
    {.prefix = "8.1.", .builtin_bytes = 120, .current_frame = 488,
     .function = {.opcode_count = 68, .opcodes = 72, .file = 144, .first_line = 152}},
    {.prefix = "8.2.", .builtin_bytes = 136, .current_frame = 488,
     .function = {.opcode_count = 80, .opcodes = 88, .file = 152, .first_line = 160}},
    {.prefix = "8.3.", .builtin_bytes = 136, .current_frame = 488,
     .function = {.opcode_count = 76, .opcodes = 80, .file = 144, .first_line = 152}},
    {.prefix = "8.4.", .builtin_bytes = 160, .current_frame = 488,
     .function = {.opcode_count = 96, .opcodes = 104, .file = 168, .first_line = 176}},
    {.prefix = "8.5.", .builtin_bytes = 160, .current_frame = 512,
     .function = {.opcode_count = 96, .opcodes = 104, .file = 168, .first_line = 176}},
    // clang-format on
};

/* Empty if the file lacks the function. */
static struct php_code_range range_of(struct image *image, const char *name) {
    const struct index_symbol *symbol = image_symbol(image, name);
    return symbol ? (struct php_code_range){offset_from_base(image, symbol), symbol->size}
                  : (struct php_code_range){0};
}

/* Why it has none, or NULL. */
static const char *find_layout(struct image *image, const char *number, struct php_layout *ret) {
    const struct version *version = versions;
    while (version < versions + LENGTH(versions) && !text_starts(text_of(number), version->prefix))
        version++;
    if (version == versions + LENGTH(versions))
        return "only 8.1 to 8.5 are supported";
    const struct index_symbol *globals = image_symbol(image, "executor_globals");
    if (!globals)
        return image_symbol(image, "executor_globals_id") ? "it is a thread-safe build"
                                                          : "it does not export its globals";
    const struct index_symbol *builtin = image_symbol(image, "zend_pass_function");
    if (builtin && builtin->size != version->builtin_bytes)
        return "its functions have another layout";

    *ret = (struct php_layout){
        .current_frame = offset_from_base(image, globals) + version->current_frame,
        .interpreter = range_of(image, "execute_ex"),
        .function = version->function,
    };
    for (size_t i = 0; i < PHP_CALLERS; i++)
        ret->callers[i] = range_of(image, LIST(CALLERS)[i]);
    if (ret->interpreter.bytes >= INLINE_HANDLERS_BYTES_MIN)
        ret->jit_host = ret->interpreter.start + ret->interpreter.bytes / 2;
    return NULL;
}

static void php_describe_build(struct image *image, struct runtime_build *build) {
    struct runtime_report *report = &build->report;
    version_read(image_symbol_bytes(image, VERSION_HEADER), report);
    struct php_layout layout;
    const char *problem = find_layout(image, report->version, &layout);
    snprintf(report->problem, sizeof(report->problem), "%s", problem ?: "");
    if (!problem) {
        report->entry.walker = WALKER_PHP;
        memcpy(report->entry.layout, &layout, sizeof(layout));
    }
}

static char *php_hint(const struct process_facts *facts) {
    return xasprintf("PHP %s shows only native frames: %s",
                     *facts->report->version ? facts->report->version : "of an unknown version",
                     facts->report->problem);
}

/* Functions */

/* Up to its first NUL, which in the name of an anonymous class precedes a path and a counter. */
static char *take_string(struct cursor *words) {
    unsigned width;
    struct cursor bytes = description_take_bytes(words, &width);
    return xasprintf("%.*s", (int)cursor_left(&bytes), cursor_left(&bytes) ? (char *)bytes.at : "");
}

/* A closure is "Shop\{closure}" and, from 8.4 on, "{closure:Shop\Cart::total():12}". One file has
 * many, so each gets its line. */
static void php_describe_code(const __u64 *words, size_t count, struct source_function *ret) {
    struct cursor cursor = cursor_over(words, count * sizeof(*words));
    uint32_t line = cursor_u64(&cursor);
    AUTO_FREE char *class = take_string(&cursor);
    AUTO_FREE char *name = take_string(&cursor);
    AUTO_FREE char *file = take_string(&cursor);
    AUTO_FREE char *qualified =
        xasprintf("%s%s%s", class, *class ? "::" : "", *name ? name : "{main}");
    if (!*file) {
        *ret = (struct source_function){.name = MOVE(qualified)};
        return;
    }
    *ret = (struct source_function){
        .name = text_ends(text_of(name), "}") ? xasprintf("{closure} (%s:%u)", basename(file), line)
                                              : xasprintf("%s (%s)", qualified, basename(file)),
        .line = line,
        .has_line_positions = true,
    };
    ret->file = MOVE(file);
}

const struct runtime php_runtime = {
    .name = "php",
    .walker = WALKER_PHP,
    .symbols = LIST("zend_is_executing", VERSION_HEADER, "executor_globals", "executor_globals_id",
                    "zend_pass_function", "execute_ex", CALLERS),
    .describe_build = php_describe_build,
    .hint = php_hint,
    .describe_code = php_describe_code,
};
