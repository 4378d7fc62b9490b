/* Node.js. V8 always keeps frame pointers, and writes a perf map when it is asked to. */
#include <string.h>

#include "runtimes/runtime.h"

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
    if (text_starts(text_of(file), "file://"))
        file += strlen("file://");
    *ret = (struct source_function){.file = xstrdup(file), .line = line};
    const char *shown = text_starts(text_of(file), "node:") ? file : basename(file);
    /* One file has many functions without a name. */
    ret->name =
        *name ? xasprintf("%s (%s)", name, shown) : xasprintf("<anonymous> (%s:%u)", shown, line);
}

static char *node_hint(const struct process_facts *facts) {
    return facts->has_perf_map ? NULL
                               : xstrdup("to name its functions, start it with --perf-basic-prof "
                                         "--interpreted-frames-native-stack");
}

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
    .symbols = LIST("_ZN4node5StartEiPPc"), /* node::Start(int, char **) */
    .script = node_script,
    .hint = node_hint,
    .describe_jit_code = node_describe_jit_code,
};
