/* Telling the output of `perf script` from folded text, and finding its first sample. */
#include "client/formats/pasted.h"
#include "client/formats/perf_line.h"
#include "client/formats/readers.h"

/* How sure it is that a line begins the first whole sample. What comes before the surest one may be
 * a title, perf's warnings, or the rest of a sample whose beginning was not copied. */
enum confidence {
    CONFIDENCE_NONE,
    CONFIDENCE_FRAME,  /* -F ip,sym prints nothing but frames */
    CONFIDENCE_HEADER, /* a line above frames, or with a frame at its end */
    CONFIDENCE_FIELDS, /* the same, with fields that only perf prints */
};

static struct text take_line(struct text *text) {
    struct text line = text_take_until(text, '\n');
    while (text_strip_end(&line, "\r"))
        ;
    return line;
}

static enum confidence confidence_of(struct text before, struct text line, struct text after) {
    if (perf_line_is_frame(line))
        return text_ends(line, ")") || perf_line_is_frame(after) ? CONFIDENCE_FRAME
                                                                 : CONFIDENCE_NONE;
    struct perf_header header = perf_header_parse(line);
    bool above_frame = perf_line_is_frame(after), clear = perf_header_is_clear(&header);
    if (text_find(header.comm, ";") && !(above_frame && clear))
        return CONFIDENCE_NONE;
    if (header.time_ns >= 0 ? header.tid || header.event.length || above_frame
                            : header.event.length && header.tid && above_frame)
        return CONFIDENCE_FIELDS;
    /* A line under a frame may be its place in the source. */
    return (above_frame || clear) && !perf_line_is_frame(before) ? CONFIDENCE_HEADER
                                                                 : CONFIDENCE_NONE;
}

static bool is_folded_stack(struct text line) {
    struct text count = text_take_last_word(&line);
    return count.length && is_digit(count.at[0]) && is_digit(text_end(count)[-1]) &&
           text_find(line, ";");
}

bool perf_script_find_start(struct text text, uint64_t *ret_lines_before) {
    *ret_lines_before = 0;
    /* The header of a large machine can be longer than what we see here. */
    bool has_header = text_starts(text, "# ========") && text_find(text, "\n# captured on");
    enum confidence surest = CONFIDENCE_NONE;
    struct text before = text_of(""), line = take_line(&text);
    for (uint64_t number = 0; surest < CONFIDENCE_FIELDS && (line.length || text.length);
         number++) {
        struct text after = take_line(&text), content = text_trim(line);
        if (content.length && !text_starts(content, "#") && !line_is_prompt(line)) {
            enum confidence confidence = confidence_of(before, line, after);
            if (confidence == CONFIDENCE_NONE && surest == CONFIDENCE_NONE &&
                is_folded_stack(line) && !perf_line_is_frame(line))
                break;
            if (confidence > surest) {
                surest = confidence;
                *ret_lines_before = number;
            }
        }
        before = line;
        line = after;
    }
    return surest != CONFIDENCE_NONE || has_header;
}
