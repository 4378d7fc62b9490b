/* The lines of a file of any length, in bounded memory. Errors are logged here. */
#pragma once

#include "base/memory.h"
#include "base/text.h"

struct lines;

/* "-" is stdin. zstd is decompressed; other binary formats are refused with their remedy. */
int lines_open(const char *path, struct lines **ret);
void lines_free(struct lines *lines);
DEFINE_AUTO(lines)

/* 1 and the next line, without its LF, CRLF or byte order mark; 0 at the end; or -errno. No-break
 * spaces are plain ones in it. The line is valid until the next call. */
int lines_next(struct lines *lines, struct text *ret);

/* The beginning of the text, for telling its format. Call it before lines_next(). */
struct text lines_peek(const struct lines *lines);

/* The file as messages name it. */
const char *lines_name(const struct lines *lines);

/* Log what is wrong with the line last read, after the file's name and the line's number, and
 * return -EBADMSG. */
__attribute__((format(printf, 2, 3))) int lines_refuse(const struct lines *lines,
                                                       const char *format, ...);

/* The same for a file whose lines end as on old Macs. */
int lines_refuse_cr(const struct lines *lines);

/* The arguments for a "%.*s" that quotes a text, or its end if it is long. */
#define QUOTED(text) (int)MIN((text).length, 60), text_end(text) - MIN((text).length, 60)
