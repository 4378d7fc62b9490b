/* HotSpot. bpf/runtimes/hotspot.h walks its frames, by a layout that the indexer reads from each
 * process. Where it cannot, the unwinder follows frame pointers, and a perf map names the code. */
#include "runtimes/java.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

#include "runtimes/descriptions.h"

/* Layouts */

static const char *const java_symbols[] = {"gHotSpotVMStructs", "gHotSpotVMTypes", NULL};

static void java_describe_build(struct image *image, struct runtime_build *build) {
    for (size_t i = 0; i < LENGTH(build->tables); i++) {
        const struct index_symbol *symbol = image_symbol(image, java_symbols[i]);
        build->tables[i] = symbol ? offset_from_base(image, symbol) : 0;
    }
    build->report.entry = (struct runtime_entry){.walker = WALKER_HOTSPOT, .is_pending = true};
}

/* The indexer's answer is trusted no more than the process. */
static void make_printable(char *text, size_t size) {
    text[size - 1] = '\0';
    for (; *text; text++)
        *text = (char)(*text >= ' ' && *text <= '~' ? *text : '?');
}

static int java_describe_process(const struct runtime_build *build, pid_t pid, uint64_t base,
                                 struct runtime_report *ret) {
    AUTO_FREE char *path = xasprintf("/proc/%d/mem", pid);
    AUTO_CLOSE int memory_fd = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int output_fd = memory_fd < 0 ? -1 : memfd_create("layout", MFD_CLOEXEC);
    if (output_fd < 0)
        return -errno;
    AUTO_FREE char *start = xasprintf("%" PRIu64, base);
    AUTO_FREE char *fields = xasprintf("%" PRIu64, base + build->tables[0]);
    AUTO_FREE char *types = xasprintf("%" PRIu64, base + build->tables[1]);
    int error = job_run(&(struct job){.arguments = LIST("hotspot", start, fields, types),
                                      .file_fd = memory_fd,
                                      .request_fd = -1,
                                      .output_fd = output_fd});
    if (error || pread(output_fd, ret, sizeof(*ret), 0) != sizeof(*ret))
        return error ?: -EBADMSG;
    make_printable(ret->version, sizeof(ret->version));
    make_printable(ret->problem, sizeof(ret->problem));
    ret->entry.walker = *ret->problem ? WALKER_NONE : WALKER_HOTSPOT;
    ret->entry.is_pending = false;
    return 0;
}

/* Methods */

static char *take_symbol(struct cursor *words) {
    unsigned width;
    struct cursor bytes = description_take_bytes(words, &width);
    return xasprintf("%.*s", (int)cursor_left(&bytes),
                     cursor_left(&bytes) ? (const char *)bytes.at : "");
}

/* A generated class has an address or a serial number in its name, which differs between runs. */
static void drop_numbers(char *class) {
    char *address = strstr(class, "+0x") ?: strstr(class, "/0x");
    if (address)
        *address = '\0';
    char *end = class + strlen(class);
    while (end > class && is_digit(end[-1]))
        end--;
    struct text stem = text_between(class, end);
    const char proxy[] = "jdk/proxy/$Proxy"; /* its package has a number too */
    if (text_starts(stem, "jdk/proxy") && text_ends(stem, "/$Proxy") &&
        stem.length >= strlen(proxy))
        memcpy(class, proxy, sizeof(proxy));
    else if (text_ends(stem, "$$Lambda$"))
        end[-1] = '\0';
    else if (text_ends(stem, "$Proxy") ||
             (text_find(stem, "reflect/Generated") && text_ends(stem, "Accessor")))
        *end = '\0';
}

/* The file is where a source tree has it: "com/example/Cart.java". A stub has only a first text. */
static void java_describe_code(const __u64 *words, size_t count, struct source_function *ret) {
    struct cursor cursor = cursor_over(words, count * sizeof(*words));
    *ret = (struct source_function){.line = cursor_u64(&cursor), .has_line_positions = true};
    AUTO_FREE char *class = take_symbol(&cursor);
    AUTO_FREE char *method = take_symbol(&cursor);
    AUTO_FREE char *source = take_symbol(&cursor);
    if (!*method) {
        ret->name = MOVE(class);
        return;
    }
    drop_numbers(class);
    const char *slash = strrchr(class, '/');
    if (*source)
        ret->file = xasprintf("%.*s%s", slash ? (int)(slash + 1 - class) : 0, class, source);
    for (char *at = class; (at = strchr(at, '/'));)
        *at = '.';
    ret->name = xasprintf("%s.%s", class, method);
}

/* A method is "long com.example.Cart.total(int, java.lang.String[])". Stubs have free text, such as
 * "StubRoutines (2)" and "I2C/C2I adapters(0xa)". */
static void java_describe_jit_code(const char *entry, struct source_function *ret) {
    const char *method = entry + strcspn(entry, " (");
    int length = *method == ' ' ? (int)strcspn(++method, " (") : 0;
    bool is_method = length && method[length] == '(' && memchr(method, '.', length);
    *ret = (struct source_function){.name = is_method ? xasprintf("%.*s", length, method)
                                                      : xstrdup(entry)};
}

static char *java_hint(const struct process_facts *facts) {
    const struct runtime_report *report = facts->report;
    const char *space = *report->version ? " " : "";
    if (facts->has_perf_map && !facts->perf_map_is_stale)
        return xasprintf("Java%s%s is named from its perf map: %s", space, report->version,
                         report->problem);
    /* In the past tense: the hint is stored, and still shows for this window after the user has
     * followed it. */
    return xasprintf("Java%s%s showed only native frames: %s; with -XX:+PreserveFramePointer, "
                     "\"jcmd %d Compiler.perfmap\" names its methods from then on",
                     space, report->version, report->problem, facts->pid);
}

/* The command line */

static const char *java_script(char *const *arguments) {
    const char *const *with_value =
        LIST("-cp", "-classpath", "--class-path", "-p", "--module-path", "--upgrade-module-path",
             "--add-modules", "--limit-modules", "--add-exports", "--add-opens", "--add-reads",
             "--patch-module", "--enable-native-access", "--source", "-d", "--describe-module");
    if (strcmp(basename(*arguments), "java") != 0)
        return NULL;
    /* An @file may name the main class, and what follows is then the program's own. */
    for (char *const *word = arguments + 1; *word && **word != '@'; word++) {
        if (**word != '-')
            return *word;
        if (text_starts(text_of(*word), "--module="))
            return strchr(*word, '=') + 1;
        if (word[1] && word_is_any(*word, with_value))
            word++;
    }
    return NULL;
}

const struct runtime java_runtime = {
    .name = "java",
    .walker = WALKER_HOTSPOT,
    .has_lock_owners = true,
    .symbols = java_symbols,
    .describe_build = java_describe_build,
    .describe_process = java_describe_process,
    .script = java_script,
    .hint = java_hint,
    .describe_code = java_describe_code,
    .describe_jit_code = java_describe_jit_code,
    .explain_wait = java_explain_wait,
    .stack_traits = java_stack_traits,
};
