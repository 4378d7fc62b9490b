#include "runtimes/command.h"

#include <fcntl.h>

#include "base/cursor.h"
#include "base/io.h"
#include "base/units.h"

/* Class paths are long. */
#define COMMAND_BYTES_MAX (2 * MIB)

char **command_words(const struct buffer *bytes) {
    VECTOR(char *) words = {0};
    struct cursor cursor = cursor_over(bytes->bytes, bytes->size);
    for (const char *word = cursor_string(&cursor); !cursor.overrun; word = cursor_string(&cursor))
        VECTOR_PUSH(&words, (char *)word);
    VECTOR_PUSH(&words, NULL);
    return words.items;
}

void script_keep(char kept[SCRIPT_BYTES], struct text script) {
    size_t length = MIN(script.length, SCRIPT_BYTES - 1);
    *(char *)mempcpy(kept, text_end(script) - length, length) = '\0';
}

struct command command_parse(const struct runtime *runtime, const struct buffer *arguments) {
    struct command command = {0};
    AUTO_FREE char **words = command_words(arguments);
    if (*words)
        script_keep(command.script,
                    text_of((runtime->script ? runtime->script(words) : NULL) ?: ""));
    return command;
}

void command_read_file(pid_t pid, const char *name, struct buffer *ret) {
    AUTO_FREE char *path = xasprintf("/proc/%d/%s", pid, name);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (io_read_all(fd, COMMAND_BYTES_MAX, ret) < 0)
        buffer_clear(ret);
}

struct command command_read(const struct runtime *runtime, pid_t pid) {
    AUTO_BUFFER arguments = {0};
    command_read_file(pid, "cmdline", &arguments);
    return command_parse(runtime, &arguments);
}
