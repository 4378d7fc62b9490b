/* lookback-indexer: the only program that parses what a profiled process controls. It shuts itself
 * in, does one job on the descriptors that job.h describes, and exits. */
#include <errno.h>

#include "base/io.h"
#include "base/log.h"
#include "base/units.h"
#include "indexer/job.h"
#include "indexer/program/build.h"
#include "indexer/program/companions.h"
#include "indexer/program/sandbox.h"

/* index [SYMBOL…]: the file's index, with the addresses of those symbols. */
static int index_job(const char *const *arguments, struct buffer *output) {
    AUTO(binary) *binary = NULL;
    int error = binary_open(JOB_FILE_FD, &binary);
    if (error)
        return error;
    AUTO(binary) *debug =
        binary_section(binary, ".symtab").handle ? NULL : companion_debug_file(binary);
    index_build(binary, debug, arguments, output);
    return 0;
}

static const struct job_type {
    const char *name;
    int (*run)(const char *const *arguments, struct buffer *output);
    struct sandbox_limits limits;
} job_types[] = {
    {"index", index_job, {.memory_bytes = GIB, .cpu_seconds = 20}},
};

static int job_do(const struct job_type *type, const char *const *arguments) {
    int error = sandbox_enter(&type->limits);
    if (error)
        return log_errno(error, "cannot enter the sandbox"), -ENOPKG;
    AUTO_BUFFER output = {0};
    return type->run(arguments, &output) ?: io_write_all(JOB_OUTPUT_FD, output.bytes, output.size);
}

int main(int count, char **arguments) {
    for (size_t i = 0; i < LENGTH(job_types) && count > 1; i++)
        if (strcmp(arguments[1], job_types[i].name) == 0)
            /* Exit handlers, such as a sanitizer's, need calls that the sandbox refuses. */
            _exit(-job_do(&job_types[i], (const char *const *)arguments + 2));
    log_error("this program is run by lookbackd and lookback, and is of no use by itself");
    return 2;
}
