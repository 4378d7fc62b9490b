/* Copying a range to another state directory. */
#include "base/io.h"
#include "client/query/plan.h"
#include "format/disk.h"
#include "format/encode.h"

#define COPY_BYTES (1 << 20)

/* These two set the input file's error if that file is at fault. */
static int copy_whole(struct stored_file *stored, int fd) {
    const struct file *file = stored->file;
    AUTO_FREE uint8_t *bytes = xreallocarray(NULL, MIN(file->size, COPY_BYTES), 1);
    int error = 0;
    for (uint64_t offset = 0; offset < file->size && !error; offset += COPY_BYTES) {
        size_t size = MIN(file->size - offset, COPY_BYTES);
        stored->error = file_read_bytes(file, offset, size, bytes);
        error = stored->error ?: io_write_all(fd, bytes, size);
    }
    return error;
}

static int copy_spans(const struct planned_file *planned, struct writer *writer) {
    struct rewrite_input input = {planned->stored->file, planned->span_map};
    struct rewrite rewrite = {.inputs = &input, .count = 1, .part = planned->part};
    writer->zstd = ZSTD_createCCtx();
    int error = encode_files(writer, &rewrite);
    ZSTD_freeCCtx(writer->zstd);
    if (rewrite.failed == 0)
        planned->stored->error = error;
    return error;
}

static int save_file(const struct disk *disk, const struct planned_file *planned) {
    const struct file *file = planned->stored->file;
    const struct directory *directory = &file->directory;
    AUTO_WRITER writer = {.summary = {.parts = 1U << planned->part,
                                      .step = file->summary.step,
                                      .position_ns = file->summary.position_ns}};
    for (size_t i = 0; i < directory->spans.count; i++) {
        const struct file_span *span = &directory->spans.items[i];
        if (planned->span_map[i] == SPAN_LEFT_OUT)
            continue;
        planned->span_map[i] = writer.directory.spans.count;
        for (size_t j = 0; j < span->windows; j++)
            writer_add_window(&writer, &directory->windows.items[span->first_window + j], j == 0);
    }
    AUTO_NEW_FILE copy = {0};
    int error = new_file_create(disk, &writer.summary, &copy);
    if (error < 0)
        return error;
    writer.fd = copy.fd;
    if (planned->whole && file->summary.has_text && file->summary.parts == writer.summary.parts)
        error = copy_whole(planned->stored, copy.fd);
    else
        error = copy_spans(planned, &writer);
    return error ?: new_file_publish(&copy);
}

int reader_save(struct reader *reader, int64_t since_ns, int64_t until_ns, const char *directory,
                struct coverage *ret_coverage) {
    AUTO_DISK disk = {.fd = -1};
    int error = disk_open(directory, -1, &disk) ?: disk_make_folders(&disk);
    if (error < 0)
        return error;
    /* If a file proves damaged, plan again without it. A file that is saved twice is replaced. */
    for (;;) {
        AUTO_PLAN plan = {0};
        plan_make(reader, since_ns, until_ns, NULL, PARTS_ALL, &plan);
        bool intact = true;
        VECTOR_FOREACH(planned, &plan.files) {
            error = save_file(&disk, planned);
            if (error < 0 && !planned->stored->error)
                return error;
            intact &= !error;
        }
        if (!intact)
            continue;
        if (ret_coverage)
            *ret_coverage = plan_coverage(&plan, reader, PARTS_ALL);
        return 0;
    }
}
