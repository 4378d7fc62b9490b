#include "client/analysis/annotate/listing.h"
#include "client/debuginfo/source_file.h"
#include "client/formats/printable.h"

#define LINE_WIDTH_MAX 400
#define TAB_WIDTH 8

struct source_file {
    const struct code_weight *first, *end;
    uint64_t total;
};

static char *line_text(struct text line) {
    while (line.length && strchr(" \t\r\f", text_end(line)[-1]))
        line.length--;
    char text[LINE_WIDTH_MAX * 4 + TAB_WIDTH + 1];
    size_t size = 0;
    for (size_t i = 0; i < line.length && size + TAB_WIDTH < sizeof(text); i++) {
        char byte = line.at[i];
        do
            text[size++] = (char)(byte == '\t' ? ' ' : byte ?: '?');
        while (byte == '\t' && size % TAB_WIDTH);
    }
    text[size] = '\0';
    return text_fit(text, LINE_WIDTH_MAX);
}

/* A row for each line of the text that is near a line with weight, and for each such line past its
 * end. */
static void file_list(const struct source_file *file, struct text text, uint64_t context,
                      listing *rows) {
    const struct code_weight *next = file->first;
    uint64_t shown_until = 0, last_shown = 0;
    for (; next < file->end && !next->line; next++)
        VECTOR_PUSH(rows, (struct listing_row){.code = *next});

    for (uint32_t number = 1; text.length; number++) {
        struct text line = text_take_until(&text, '\n');
        if (number > shown_until && (next == file->end || number + context < next->line))
            continue;
        struct code_weight code = {.file = file->first->file, .line = number};
        if (next < file->end && next->line == number) {
            code = *next++;
            shown_until = number + context;
        }
        VECTOR_PUSH(rows, (struct listing_row){code, line_text(line),
                                               last_shown && last_shown + 1 < number});
        last_shown = number;
    }
    for (; next < file->end; next++)
        VECTOR_PUSH(rows, (struct listing_row){.code = *next});
}

static void file_read(const struct listing_options *options, const struct source_file *file,
                      listing *rows) {
    const char *path = profile_string(options->profile, file->first->file);
    AUTO_BUFFER bytes = {0};
    const struct frame *frame = &options->profile->frames.items[options->match->frame];
    if (*path)
        source_file_read(options->search, options->source_dirs, options->profile, frame, path,
                         options->recorded_ns, &bytes);
    struct text text = {(char *)bytes.bytes ?: "", bytes.size};
    text_strip_start(&text, BYTE_ORDER_MARK);
    file_list(file, text, options->context, rows);
}

static int file_compare(const void *left, const void *right) {
    const struct source_file *a = left, *b = right;
    return COMPARE(b->total, a->total) ?: COMPARE(a->first, b->first);
}

void listing_of_source(const struct listing_options *options, listing *rows) {
    AUTO_VECTOR struct code_weights weights =
        code_weigh(options->profile, options->match, CODE_LINE);
    AUTO_VECTOR VECTOR(struct source_file) files = {0};
    VECTOR_FOREACH(code, &weights.list) {
        if (!files.count || code[-1].file != code->file)
            VECTOR_PUSH(&files, (struct source_file){.first = code});
        files.items[files.count - 1].end = code + 1;
        files.items[files.count - 1].total += code->total;
    }
    VECTOR_SORT(&files, file_compare);
    VECTOR_FOREACH(file, &files)
        file_read(options, file, rows);
}
