#include "client/formats/lines.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <zstd.h>

#include "base/log.h"
#include "client/formats/input.h"
#include "client/formats/pasted.h"

/* Small enough to stay in the cache between the read and the parse. */
#define CHUNK_SIZE (128 * KIB)

struct lines {
    const char *name;
    int fd;
    uint64_t number; /* of the line last read */
    uint64_t size;   /* of the text so far */
    bool ended;

    ZSTD_DStream *zstd; /* NULL for plain text */
    ZSTD_inBuffer packed;
    bool inside_frame;
    char packed_bytes[CHUNK_SIZE];

    size_t start, end; /* of the unread text */
    char bytes[INPUT_LINE_MAX + 2 * CHUNK_SIZE];
};

static const struct {
    const char *magic, *what, *converter;
} other_formats[] = {
    {"PERFILE2", "a binary perf.data file", "perf script -i"},
    {"2ELIFREP", "a binary perf.data file", "perf script -i"},
    {"\x1f\x8b", "compressed with gzip", "zcat"},
    {"\xfd"
     "7zXZ",
     "compressed with xz", "xzcat"},
    {"\xff\xfe", "UTF-16 text", "iconv -f UTF-16 -t UTF-8"},
    {"\xfe\xff", "UTF-16 text", "iconv -f UTF-16 -t UTF-8"},
};

void lines_free(struct lines *lines) {
    if (!lines)
        return;
    fd_cleanup(&lines->fd);
    ZSTD_freeDStream(lines->zstd);
    free(lines);
}

const char *lines_name(const struct lines *lines) {
    return lines->name;
}

int lines_refuse(const struct lines *lines, const char *format, ...) {
    char problem[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem, sizeof(problem), format, arguments);
    va_end(arguments);
    return log_refusal(-EBADMSG, "%s: line %ju: %s", lines->name, (uintmax_t)lines->number,
                       problem);
}

int lines_refuse_cr(const struct lines *lines) {
    return log_refusal(-EBADMSG, "%s has lines that end in CR alone; convert them: tr '\\r' '\\n'",
                       lines->name);
}

static int refuse_size(const struct lines *lines) {
    return log_refusal(-EFBIG, "%s holds more than the limit of %s of text", lines->name,
                       size_text(INPUT_SIZE_MAX).text);
}

/* Both read a whole chunk unless the file ends first, and return its size or -errno. */

static ssize_t read_plain(struct lines *lines, char *chunk) {
    size_t size = 0;
    while (size < CHUNK_SIZE) {
        ssize_t got = read(lines->fd, chunk + size, CHUNK_SIZE - size);
        if (got < 0 && errno != EINTR)
            return log_errno(-errno, "cannot read %s", lines->name);
        if (got == 0)
            break;
        size += MAX(got, 0);
    }
    return (ssize_t)size;
}

static ssize_t read_packed(struct lines *lines, char *chunk) {
    ZSTD_outBuffer out = {.dst = chunk, .size = CHUNK_SIZE};
    while (out.pos < out.size) {
        if (lines->packed.pos == lines->packed.size) {
            ssize_t got = read_plain(lines, lines->packed_bytes);
            if (got < 0)
                return got;
            if (got == 0 && !lines->inside_frame)
                break;
            lines->packed = (ZSTD_inBuffer){.src = lines->packed_bytes, .size = got};
        }
        size_t before = out.pos;
        size_t wanted = ZSTD_decompressStream(lines->zstd, &out, &lines->packed);
        if (ZSTD_isError(wanted))
            return log_refusal(-EBADMSG, "%s is damaged: %s", lines->name,
                               ZSTD_getErrorName(wanted));
        lines->inside_frame = wanted > 0;
        if (lines->inside_frame && !lines->packed.size && out.pos == before)
            return log_refusal(-EBADMSG, "%s is cut short inside its compressed data", lines->name);
    }
    return (ssize_t)out.pos;
}

/* Move the unread text to the front and add a chunk to it. */
static int refill(struct lines *lines) {
    memmove(lines->bytes, lines->bytes + lines->start, lines->end - lines->start);
    lines->end -= lines->start;
    lines->start = 0;

    ssize_t got = (lines->zstd ? read_packed : read_plain)(lines, lines->bytes + lines->end);
    if (got < 0)
        return (int)got;
    lines->end += got;
    lines->size += got;
    lines->ended = (size_t)got < CHUNK_SIZE;
    return lines->size > INPUT_SIZE_MAX ? refuse_size(lines) : 0;
}

static bool is_zstd(struct text start) {
    uint32_t magic = 0;
    memcpy(&magic, start.at, MIN(start.length, sizeof(magic)));
    return magic == ZSTD_MAGICNUMBER ||
           (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

/* What was read as text is compressed: read it again. */
static int start_unpacking(struct lines *lines) {
    unsigned long long size = ZSTD_getFrameContentSize(lines->bytes, lines->end);
    if (size < ZSTD_CONTENTSIZE_ERROR && size > INPUT_SIZE_MAX)
        return refuse_size(lines);
    lines->zstd = ZSTD_createDStream();
    if (!lines->zstd)
        return log_errno(-ENOMEM, "cannot decompress %s", lines->name);
    memcpy(lines->packed_bytes, lines->bytes, lines->end);
    lines->packed = (ZSTD_inBuffer){.src = lines->packed_bytes, .size = lines->end};
    lines->end = lines->size = 0;
    return refill(lines);
}

int lines_open(const char *path, struct lines **ret) {
    AUTO(lines) *lines = NEW(struct lines);
    bool from_stdin = strcmp(path, "-") == 0;
    lines->name = from_stdin ? "standard input" : path;
    lines->fd = from_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (lines->fd < 0 || fstat(lines->fd, &status) < 0)
        return log_errno(-errno, "cannot open %s", lines->name);
    if (S_ISDIR(status.st_mode))
        return log_refusal(-EISDIR, "%s is a directory (--dir reads a store)", lines->name);

    int r = refill(lines);
    if (r == 0 && is_zstd(lines_peek(lines)))
        r = start_unpacking(lines);
    if (r < 0)
        return r;
    for (size_t i = 0; i < LENGTH(other_formats); i++)
        if (text_starts(lines_peek(lines), other_formats[i].magic))
            return log_refusal(-EBADMSG, "%s is %s; convert it: %s %s | lookback COMMAND --input -",
                               lines->name, other_formats[i].what, other_formats[i].converter,
                               from_stdin ? "FILE" : path);
    if ((uint64_t)status.st_size > INPUT_SIZE_MAX)
        return refuse_size(lines);
    if (!memchr(lines->bytes, '\n', lines->end) && memchr(lines->bytes, '\r', lines->end))
        return lines_refuse_cr(lines);
    lines->end = spaces_make_plain(lines->bytes, lines->end);
    *ret = MOVE(lines);
    return 0;
}

struct text lines_peek(const struct lines *lines) {
    struct text start = {lines->bytes, lines->end};
    text_strip_start(&start, BYTE_ORDER_MARK);
    return start;
}

int lines_next(struct lines *lines, struct text *ret) {
    const char *newline;
    while (!(newline = memchr(lines->bytes + lines->start, '\n', lines->end - lines->start)) &&
           !lines->ended && lines->end - lines->start <= INPUT_LINE_MAX + 1) {
        int r = refill(lines);
        if (r < 0)
            return r;
        lines->end = spaces_make_plain(lines->bytes, lines->end);
    }
    if (lines->start == lines->end)
        return 0;

    struct text line =
        text_between(lines->bytes + lines->start, newline ?: lines->bytes + lines->end);
    lines->start += line.length + (newline != NULL);
    lines->number++;
    while (text_strip_end(&line, "\r"))
        ;
    /* On any line, since files are joined with cat. */
    text_strip_start(&line, BYTE_ORDER_MARK);
    if (line.length > INPUT_LINE_MAX)
        return lines_refuse(lines, "longer than the limit of %s", size_text(INPUT_LINE_MAX).text);
    *ret = line;
    return 1;
}
