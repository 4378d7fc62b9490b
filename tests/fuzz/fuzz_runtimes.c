/* The input as each thing that a runtime reads from a process: a command line,
 * a title, a name in a perf map, and a description of code. */
#include "fuzz.h"

#include <assert.h>
#include <string.h>

#include "runtimes/command.h"
#include "runtimes/scripts.h"

static void read_with(const struct runtime *runtime, const struct buffer *input) {
    struct command command = command_parse(runtime, input);
    assert(memmem(input->bytes, input->size, command.script, strlen(command.script)));

    CLEANUP(source_function_clear) struct source_function code = {0};
    if (runtime->describe_jit_code) {
        runtime->describe_jit_code((const char *)input->bytes, &code);
        assert(code.name);
        source_function_clear(&code);
    }
    runtime->describe_code((const __u64 *)input->bytes, MIN(input->size / 8, CODE_WORDS_MAX),
                           &code);
    assert(code.name);
    for (size_t i = 1; i < code.lines.count; i++)
        assert(source_function_line(&code, code.lines.items[i - 1].end) ==
               code.lines.items[i].line);
}

static void read_script_and_title(const struct buffer *input) {
    char *words[64] = {0}, *start = (char *)input->bytes, *end = start + input->size;
    size_t count = 0;
    for (char *word = start; word < end && count < LENGTH(words) - 1; word += strlen(word) + 1)
        words[count++] = word;
    const char *script = script_of_arguments(words);
    assert(!script || (script > start && script < end));
    struct text application = application_of_title(start);
    assert(memmem(start, input->size, application.at, application.length));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    AUTO_BUFFER input = {0};
    buffer_append(&input, bytes, size);
    buffer_uint(&input, 0, 1);
    read_with(&python_runtime, &input);
    read_with(&java_runtime, &input);
    read_with(&node_runtime, &input);
    read_with(&php_runtime, &input);
    read_with(&ruby_runtime, &input);
    read_script_and_title(&input);
    return 0;
}
