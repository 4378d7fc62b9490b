#include "client/cli/output.h"

#include <errno.h>
#include <string.h>

#include "base/log.h"

bool output_is_stdout(const char *path) {
    return !path || strcmp(path, "-") == 0;
}

int output_open(const char *path, FILE **ret) {
    FILE *out = output_is_stdout(path) ? stdout : fopen(path, "we");
    if (!out)
        return log_errno(-errno, "cannot write %s", path);
    *ret = out;
    return 0;
}

int output_close(const char *path, FILE *out) {
    if (out == stdout)
        return 0;
    bool failed = ferror(out);
    return fclose(out) != 0 || failed ? log_errno(-errno, "cannot write %s", path) : 0;
}
