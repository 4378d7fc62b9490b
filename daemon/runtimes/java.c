/* HotSpot. The unwinder follows frame pointers through its code, and its perf map names that. */
#include <string.h>

#include "runtimes/runtime.h"

#define FRAME_POINTER_OPTION "-XX:+PreserveFramePointer"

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
    const char *restart = "for whole stacks, start it with " FRAME_POINTER_OPTION;
    if (facts->has_perf_map && !facts->perf_map_is_stale)
        return facts->lacks_option ? xstrdup(restart) : NULL;
    /* In the past tense: the hint is stored, and still shows for this window after the user has
     * followed it. */
    return xasprintf("%s; \"jcmd %d Compiler.perfmap\" names its methods from then on%s%s",
                     facts->has_perf_map ? "its perf map was out of date" : "it had no perf map",
                     facts->pid, facts->lacks_option ? "; " : "",
                     facts->lacks_option ? restart : "");
}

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
    .symbols = LIST("gHotSpotVMStructs"),
    .script = java_script,
    .option = FRAME_POINTER_OPTION,
    .option_variables = LIST("JAVA_TOOL_OPTIONS=", "JDK_JAVA_OPTIONS=", "_JAVA_OPTIONS="),
    .hint = java_hint,
    .describe_jit_code = java_describe_jit_code,
};
