#include <string.h>
#include <sys/stat.h>

#include "base/cursor.h"
#include "base/io.h"
#include "base/log.h"
#include "base/units.h"
#include "client/analysis/annotate/listing.h"
#include "client/debuginfo/download.h"
#include "client/formats/printable.h"

#define SOURCE_BYTES_MAX (64 * MIB)
#define LINE_WIDTH_MAX 400
#define TAB_WIDTH 8
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct source_file {
    const struct site *first, *end;
    uint64_t total;
};

static int64_t changed_ns(const struct stat *status) {
    return status->st_mtim.tv_sec * NS_PER_S + status->st_mtim.tv_nsec;
}

static void source_check_age(const struct listing_options *options, int fd, const char *path,
                             const char *binary_path) {
    struct stat source, binary;
    int64_t built_ns = options->recorded_ns ?: INT64_MAX;
    bool is_compiled =
        options->profile->frames.items[options->subject->frame].kind != FRAME_INTERPRETED;
    if (is_compiled && stat(binary_path, &binary) == 0)
        built_ns = MIN(built_ns, changed_ns(&binary));
    if (fstat(fd, &source) == 0 && changed_ns(&source) > built_ns)
        log_warning("%s is newer than the code that ran, so its lines may have moved", path);
}

static int source_open(const struct listing_options *options, const char *path) {
    const struct profile *profile = options->profile;
    const struct module *module = &profile->modules.items[options->subject->module];
    AUTO_CANDIDATES list = {0};
    search_source(options->search, options->source_dirs, path, &list);
    VECTOR_FOREACH(candidate, &list) {
        int fd = candidate_open(candidate);
        if (fd < 0)
            continue;
        source_check_age(options, fd, candidate->path, profile_string(profile, module->path));
        return fd;
    }
    return download_open(DOWNLOAD_SOURCE, profile_string(profile, module->build_id), path);
}

static struct cursor line_take(struct cursor *text) {
    const uint8_t *newline = memchr(text->at, '\n', cursor_left(text));
    struct cursor line = cursor_take(text, (newline ?: text->end) - text->at);
    cursor_bytes(text, newline != NULL);
    return line;
}

static char *line_text(struct cursor line) {
    while (cursor_left(&line) && strchr(" \t\r\f", line.end[-1]))
        line.end--;
    char text[LINE_WIDTH_MAX * 4 + TAB_WIDTH + 1];
    size_t size = 0;
    while (cursor_left(&line) && size + TAB_WIDTH < sizeof(text)) {
        char byte = (char)cursor_u8(&line);
        do
            text[size++] = (char)(byte == '\t' ? ' ' : byte ?: '?');
        while (byte == '\t' && size % TAB_WIDTH);
    }
    text[size] = '\0';
    return text_fit(text, LINE_WIDTH_MAX);
}

/* A row for each line of the text that is near a site, and for each site past its end. */
static void file_list(const struct source_file *file, struct cursor text, uint64_t context,
                      listing *rows) {
    const struct site *next = file->first;
    uint64_t shown_until = 0, last_shown = 0;
    for (; next < file->end && !next->line; next++)
        VECTOR_PUSH(rows, (struct listing_row){.site = *next});

    for (uint32_t number = 1; cursor_left(&text); number++) {
        struct cursor line = line_take(&text);
        if (number > shown_until && (next == file->end || number + context < next->line))
            continue;
        struct site site = {.file = file->first->file, .line = number};
        if (next < file->end && next->line == number) {
            site = *next++;
            shown_until = number + context;
        }
        VECTOR_PUSH(rows, (struct listing_row){site, line_text(line),
                                               last_shown && last_shown + 1 < number});
        last_shown = number;
    }
    for (; next < file->end; next++)
        VECTOR_PUSH(rows, (struct listing_row){.site = *next});
}

static void file_read(const struct listing_options *options, const struct source_file *file,
                      listing *rows) {
    const char *path = profile_string(options->profile, file->first->file);
    AUTO_CLOSE int fd = *path ? source_open(options, path) : -1;
    AUTO_BUFFER bytes = {0};
    int error = fd >= 0 ? io_read_all(fd, SOURCE_BYTES_MAX, &bytes) : 0;
    if (error)
        log_line(LOG_WARNING, error, "cannot read %s", path);
    if (*path && fd < 0)
        log_info("cannot find the source %s: name its folder with --source-dir", path);

    struct cursor text = cursor_over(bytes.bytes, error ? 0 : bytes.size);
    if (cursor_left(&text) >= 3 && memcmp(text.at, BYTE_ORDER_MARK, 3) == 0)
        cursor_bytes(&text, 3);
    file_list(file, text, options->context, rows);
}

static int file_compare(const void *left, const void *right) {
    const struct source_file *a = left, *b = right;
    return COMPARE(b->total, a->total) ?: COMPARE(a->first, b->first);
}

void listing_of_source(const struct listing_options *options, listing *rows) {
    AUTO_VECTOR struct sites sites = sites_weigh(options->profile, options->subject, SITE_LINE);
    AUTO_VECTOR VECTOR(struct source_file) files = {0};
    VECTOR_FOREACH(site, &sites.list) {
        if (!files.count || site[-1].file != site->file)
            VECTOR_PUSH(&files, (struct source_file){.first = site});
        files.items[files.count - 1].end = site + 1;
        files.items[files.count - 1].total += site->total;
    }
    VECTOR_SORT(&files, file_compare);
    VECTOR_FOREACH(file, &files)
        file_read(options, file, rows);
}
