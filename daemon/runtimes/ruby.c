/* Ruby's own interpreter. bpf/runtimes/ruby.h walks its frames. */
#include <ctype.h>
#include <string.h>

#include "bpf/abi/ruby.h"
#include "bpf/abi/stacks.h"
#include "runtimes/descriptions.h"
#include "runtimes/runtime.h"

/* Builds */

/* The first row that fits counts. */
static const struct version {
    const char *prefix;
    unsigned long first_patch;
    struct ruby_layout layout;
} versions[] = {
    // clang-format off
    {.prefix = "3.1.", .layout = {
        .frame_bytes = 64, .body_lines = 120,
        .thread_context = 40, .thread_id = 80, .thread_blocking = 168,
        .class_names = RUBY_NAMES_IN_TABLE, .singleton_flag = 0x1000,
        .nil = 8, .last_operator_id = 0xa9, .has_short_strings = true, .has_tagged_line = true,
    }},
    {.prefix = "3.2.", .layout = {
        .frame_bytes = 64, .body_lines = 112,
        .thread_context = 48, .thread_native = 40, .thread_id = 8, .thread_blocking = 120,
        .class_names = RUBY_NAMES_IN_VARIABLES, .singleton_flag = 0x1000,
        .nil = 4, .last_operator_id = 0xa9,
    }},
    {.prefix = "3.3.", .layout = {
        .frame_bytes = 56, .body_lines = 112,
        .thread_context = 48, .thread_native = 40, .thread_id = 16, .thread_blocking = 248,
        .class_names = RUBY_NAMES_IN_MEMBERS, .class_attached = 128, .singleton_flag = 0x1000,
        .nil = 4, .last_operator_id = 0xa9, .wakes_in_turn = true,
    }},
    {.prefix = "3.4.", .layout = {
        .frame_bytes = 56, .body_lines = 112,
        .thread_context = 48, .thread_native = 40, .thread_id = 16, .thread_blocking = 248,
        .class_names = RUBY_NAMES_IN_MEMBERS, .class_attached = 128, .singleton_flag = 0x2000,
        .nil = 4, .last_operator_id = 0xaa, .wakes_in_turn = true,
    }},
    {.prefix = "4.0.", .first_patch = 6, .layout = {
        .frame_bytes = 56, .body_lines = 112,
        .thread_context = 48, .thread_native = 40, .thread_id = 16, .thread_blocking = 264,
        .class_names = RUBY_NAMES_IN_MEMBERS, .class_attached = 136, .singleton_flag = 0x2000,
        .nil = 4, .last_operator_id = 0xab, .wakes_in_turn = true,
    }},
    {.prefix = "4.0.", .layout = {
        .frame_bytes = 56, .body_lines = 112,
        .thread_context = 48, .thread_native = 40, .thread_id = 16, .thread_blocking = 256,
        .class_names = RUBY_NAMES_IN_MEMBERS, .class_attached = 136, .singleton_flag = 0x2000,
        .nil = 4, .last_operator_id = 0xab, .wakes_in_turn = true,
    }},
    // clang-format on
};

#define PATCHLEVEL_OF_PREVIEW UINT32_MAX

static bool version_fits(const struct version *version, const char *number) {
    struct text patch = text_of(number);
    return text_strip_start(&patch, version->prefix) &&
           strtoul(patch.at, NULL, 10) >= version->first_patch;
}

/* Why it has none, or NULL. */
static const char *find_layout(struct image *image, const char *number, struct ruby_layout *ret) {
    const struct version *version = versions;
    while (version < versions + LENGTH(versions) && !version_fits(version, number))
        version++;
    if (version == versions + LENGTH(versions))
        return "only 3.1 to 3.4 and 4.0 are supported";
    struct cursor patchlevel = image_symbol_bytes(image, "ruby_patchlevel");
    if (cursor_u32(&patchlevel) == PATCHLEVEL_OF_PREVIEW)
        return "it is a preview or a development build";
    *ret = version->layout;
    /* The table of symbols is not exported. The linker puts it a few words after a variable that
     * is, and the walker knows it when it sees it. */
    const struct index_symbol *symbols =
        image_symbol(image, "ruby_global_symbols") ?: image_symbol(image, "OnigDefaultSyntax");
    ret->symbols = symbols ? offset_from_base(image, symbols) : 0;
    return NULL;
}

static void ruby_describe_build(struct image *image, struct runtime_build *build) {
    struct runtime_report *report = &build->report;
    version_read(image_symbol_bytes(image, "ruby_version"), report);
    struct ruby_layout layout;
    const char *problem = find_layout(image, report->version, &layout);
    snprintf(report->problem, sizeof(report->problem), "%s", problem ?: "");
    if (!problem) {
        report->entry.walker = WALKER_RUBY;
        memcpy(report->entry.layout, &layout, sizeof(layout));
    }
}

static char *ruby_hint(const struct process_facts *facts) {
    return xasprintf("Ruby %s shows only native frames: %s",
                     *facts->report->version ? facts->report->version : "of an unknown version",
                     facts->report->problem);
}

/* Functions */

#define TEMPLATE_HASH_DIGITS_MIN 10

/* An anonymous class is named after its address, which would keep runs from being compared. */
static bool is_constant_path(const char *name) {
    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        if (*at < 0x80 && !isalnum(*at) && !strchr("_:", *at))
            return false;
    return *name && !islower((unsigned char)*name);
}

/* Other code has labels such as "<main>" and "<top (required)>", and operators have no letters. */
static bool is_method_label(const char *method) {
    size_t length = strlen(method);
    return length && (method[length - 1] != '>' || !method[strspn(method, "<=>")]);
}

/* Rails compiles a template to a method such as "_app_views_index_html_erb___2019995581_39460",
 * with a hash and an id that differ in every process. */
static void drop_template_numbers(char *label) {
    static const char digits[] = "0123456789";
    const char *method = strrchr(label, ' ');
    if (*(method ? method + 1 : label) != '_')
        return;
    for (char *at = label; (at = strstr(at, "__")); at++) {
        const char *hash = at + strspn(at, "_"), *id = hash + strspn(hash, digits);
        if (id - hash >= TEMPLATE_HASH_DIGITS_MIN && *id == '_' &&
            !id[1 + strspn(id + 1, digits)]) {
            *at = '\0';
            return;
        }
    }
}

/* As in Ruby 3.4's backtraces: "Cart#total", "Cart.build", "block (2 levels) in Cart#total". */
static char *qualify(const char *label, const char *class, bool is_singleton) {
    const char *space = strrchr(label, ' '), *method = space ? space + 1 : label;
    if (!is_method_label(method) || !is_constant_path(class))
        return xstrdup(label);
    return xasprintf("%.*s%s%c%s", (int)(method - label), label, class, is_singleton ? '.' : '#',
                     method);
}

static void ruby_describe_code(const __u64 *words, size_t count, struct source_function *ret) {
    struct cursor cursor = cursor_over(words, count * sizeof(*words));
    uint64_t head = cursor_u64(&cursor);
    AUTO_FREE char *label = description_take_utf8(&cursor);
    AUTO_FREE char *file = description_take_utf8(&cursor);
    AUTO_FREE char *class = description_take_utf8(&cursor);
    drop_template_numbers(label);
    AUTO_FREE char *name = qualify(label, class, head & RUBY_SINGLETON_METHOD);
    if (!*file) {
        *ret = (struct source_function){.name = MOVE(name)};
        return;
    }
    *ret = (struct source_function){
        .name = xasprintf("%s (%s)", name, basename(file)),
        .line = (uint32_t)head,
        .has_line_positions = true,
    };
    ret->file = MOVE(file);
}

/* Waits */

/* All of these sleep alike: on a condition variable or, before 3.3, in a poll if the thread is the
 * one that watches for signals. So the method that waits tells what for. */
static const struct {
    const char *prefix;
    enum reason reason;
} wait_frames[] = {
    {MARKER_GVL, REASON_LOCK},
    {"Thread::Mutex#lock", REASON_LOCK},
    {"Thread::Mutex#synchronize", REASON_LOCK},
    {"Monitor#enter", REASON_LOCK},
    {"Monitor#synchronize", REASON_LOCK},
    {"Thread::ConditionVariable#wait", REASON_CONDITION},
    {"Thread::Mutex#sleep", REASON_CONDITION}, /* which that calls before 4.0 */
    {"Thread::Queue#", REASON_CONDITION},
    {"Thread::SizedQueue#", REASON_CONDITION},
    {"Kernel#sleep", REASON_SLEEP},
    {"Kernel.sleep", REASON_SLEEP},
    {"Thread#join", REASON_CHILD},
    {"Thread#value", REASON_CHILD},
    {"Process.wait", REASON_CHILD},
    {"Process::Status.wait", REASON_CHILD},
    {"Kernel#system", REASON_CHILD},
    {"Kernel.system", REASON_CHILD},
};

/* The methods in whose blocks a thread waits on a condition for want of work. */
static const char *const idle_callers[] = {
    " in Puma::ThreadPool#spawn_thread (",
    " in Concurrent::RubyThreadPoolExecutor::Worker#create_worker (",
    "create_timeout_thread (timeout.rb)",
};

static enum reason reason_of_frame(const char *name) {
    for (size_t i = 0; i < LENGTH(wait_frames); i++)
        if (text_starts(text_of(name), wait_frames[i].prefix))
            return wait_frames[i].reason;
    return REASON_NONE;
}

static bool is_idle_caller(const char *name) {
    for (size_t i = 0; i < LENGTH(idle_callers); i++)
        if (strstr(name, idle_callers[i]))
            return true;
    return false;
}

/* Before 3.3, the native thread of one that has ended waits three seconds to be used again. That is
 * the only timed wait so close to a thread's start, which tells it also where there are no names.
 */
static bool is_spare_thread(const struct profile *profile, uint32_t stack) {
    unsigned own_frames = 0;
    bool is_timed = false;
    for (; stack; stack = profile->stacks.items[stack].parent) {
        const struct frame *frame = profile_leaf(profile, stack);
        if (frame->kind != FRAME_NATIVE && frame->kind != FRAME_KERNEL)
            return false;
        const char *path = profile_string(profile, profile->modules.items[frame->module].path);
        own_frames += strstr(basename(path), "ruby") != NULL;
        is_timed |= strstr(profile_string(profile, frame->name), "pthread_cond_timedwait") != NULL;
    }
    return is_timed && own_frames && own_frames <= 2;
}

static enum reason ruby_explain_wait(const struct profile *profile, uint32_t stack,
                                     enum reason reason) {
    if (reason != REASON_CONDITION && reason != REASON_POLL)
        return reason;
    if (is_spare_thread(profile, stack))
        return REASON_IDLE;
    bool is_condition = false;
    for (; stack; stack = profile->stacks.items[stack].parent) {
        const struct frame *frame = profile_leaf(profile, stack);
        const char *name = profile_string(profile, frame->name);
        enum reason own = reason_of_frame(name);
        if (!own && (frame->kind == FRAME_NATIVE || frame->kind == FRAME_KERNEL))
            continue;
        if (own != REASON_CONDITION && is_condition)
            return is_idle_caller(name) ? REASON_IDLE : REASON_CONDITION;
        if (own != REASON_CONDITION)
            return own ?: reason;
        is_condition = true;
    }
    return is_condition ? REASON_CONDITION : reason;
}

static unsigned ruby_stack_traits(const struct profile *profile, uint32_t stack) {
    return global_lock_trait(profile, stack, MARKER_GVL);
}

const struct runtime ruby_runtime = {
    .name = "ruby",
    .walker = WALKER_RUBY,
    .symbols = LIST("rb_profile_frames", "ruby_version", "ruby_patchlevel", "ruby_global_symbols",
                    "OnigDefaultSyntax"),
    .describe_build = ruby_describe_build,
    .hint = ruby_hint,
    .describe_code = ruby_describe_code,
    .explain_wait = ruby_explain_wait,
    .stack_traits = ruby_stack_traits,
};
