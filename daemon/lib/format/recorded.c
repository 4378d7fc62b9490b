#include "format/recorded.h"

#include <errno.h>
#include <fcntl.h>

#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "format/disk.h"

#define FILE_NAME "kinds"
#define FILE_BYTES_MAX (64 * KIB)

void recorded_kinds_clear(string_list *names) {
    VECTOR_FOREACH(name, names)
        free((char *)*name);
    VECTOR_FREE(names);
}

string_list recorded_kinds_read(const char *directory) {
    string_list names = {0};
    AUTO_FREE char *path = xasprintf("%s/" FILE_NAME, directory);
    AUTO_CLOSE int fd = disk_open_file(AT_FDCWD, path);
    AUTO_BUFFER bytes = {0};
    if (fd < 0 || io_read_all(fd, FILE_BYTES_MAX, &bytes) < 0 || !bytes.size)
        return names;
    struct text rest = {(char *)bytes.bytes, bytes.size};
    text_strip_start(&rest, BYTE_ORDER_MARK);
    while (rest.length) {
        struct text line = text_take_until(&rest, '\n');
        text_strip_end(&line, "\r");
        line = text_trim(line);
        if (line.length)
            VECTOR_PUSH(&names, xasprintf("%.*s", (int)line.length, line.at));
    }
    return names;
}

bool recorded_kinds_have(const string_list *names, const char *name) {
    VECTOR_FOREACH(kind, names)
        if (strcmp(*kind, name) == 0)
            return true;
    return false;
}

int recorded_kinds_add(const char *directory, const string_list *names) {
    AUTO_RECORDED_KINDS listed = recorded_kinds_read(directory);
    AUTO_FREE char *path = xasprintf("%s/" FILE_NAME, directory);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0640);
    if (fd < 0)
        return -errno;
    VECTOR_FOREACH(kind, names)
        if (!recorded_kinds_have(&listed, *kind) && dprintf(fd, "%s\n", *kind) < 0)
            return -errno;
    return 0;
}
