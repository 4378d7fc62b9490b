#include "client/formats/perf_line.h"

#include "base/memory.h"
#include "base/units.h"

#define COMM_LENGTH_MAX 15

static bool is_time(struct text word) {
    return text_strip_end(&word, ":") && text_all(text_take_until(&word, '.'), is_digit) &&
           text_all(word, is_digit);
}

static int64_t time_parse(struct text word) {
    text_strip_end(&word, ":");
    uint64_t seconds = text_number(text_take_until(&word, '.'));
    int64_t ns = (int64_t)MIN(seconds, UINT32_MAX) * NS_PER_S, unit = NS_PER_S;
    for (size_t i = 0; i < word.length; i++)
        ns += (word.at[i] - '0') * (unit /= 10);
    return ns;
}

/* perf prints -1 for a thread or a CPU that it does not know. */
static bool is_id(struct text word) {
    return text_all(word, is_digit) || text_is(word, "-1") || text_is(word, "-01");
}

static uint32_t id_parse(struct text word) {
    return text_all(word, is_digit) ? text_number(word) : 0;
}

static bool is_thread_id(struct text word) {
    return is_id(text_take_until(&word, '/')) && (!word.length || is_id(word));
}

static bool is_cpu(struct text word) {
    return text_strip_start(&word, "[") && text_strip_end(&word, "]") && is_id(word);
}

static bool is_misc_letter(char c) {
    return c && strchr("KUHGgMESp", c);
}

static bool is_calendar_character(char c) {
    return is_digit(c) || c == '-' || c == ':' || c == '.';
}

/* The fields misc and tod, and the CPU: all that may stand between the thread and the time. */
static bool is_skipped_field(struct text word) {
    return is_cpu(word) || text_all(word, is_misc_letter) ||
           (word.length >= strlen("2000-01-01") && text_all(word, is_calendar_character) &&
            !text_all(word, is_digit));
}

/* Take the last word if, with the blanks before it, it is this wide. */
static bool take_column(struct text *text, size_t columns, bool (*test)(char), struct text *ret) {
    struct text before = *text, word = text_take_last_word(&before);
    const char *start = word.at;
    while (start > text->at && is_blank(start[-1]))
        start--;
    if (!text_all(word, test) || (size_t)(text_end(word) - start) + (start == text->at) < columns)
        return false;
    *text = before;
    *ret = word;
    return true;
}

/* The name may hold blanks and numbers, so the fields after it are taken from the right. Without
 * a time, only its padding tells a thread from a number that ends the name. */
static void thread_parse(struct text fields, struct perf_header *header) {
    struct text before = fields, word = text_take_last_word(&before);
    for (; word.length && is_skipped_field(word); word = text_take_last_word(&before))
        if (is_cpu(word))
            fields = before;
    bool padded = text_end(word) - text_end(text_trim(before)) >= THREAD_COLUMNS;
    if (is_thread_id(word) && (padded || header->time_ns >= 0 || !text_trim(before).length)) {
        header->pid = id_parse(text_take_until(&word, '/'));
        header->tid = word.length ? id_parse(word) : header->pid;
        fields = before;
    }
    header->comm = text_trim(fields);
}

/* What follows the time. */
static void event_parse(struct text rest, struct perf_header *header) {
    header->rest = rest;
    struct text word = text_take_word(&rest);
    if (text_all(word, is_digit) &&
        (text_end(word) - header->rest.at < ADDRESS_COLUMNS || !text_trim(rest).length)) {
        header->period = text_number(word);
        header->rest = rest;
        word = text_take_word(&rest);
    }
    if (text_strip_end(&word, ":") || text_starts(word, "PERF_RECORD_")) {
        header->event = word;
        header->rest = rest;
    }
}

/* Without a time, the fields end at the event, at the one frame's address, or with the line. */
static void untimed_parse(struct text line, struct perf_header *header) {
    struct text rest = line, fields = text_trim(line), word;
    header->rest = text_between(text_end(line), text_end(line));
    for (const char *start = rest.at; (word = text_take_word(&rest)).length; start = rest.at) {
        bool is_address = text_all(word, is_hex_digit) &&
                          text_end(word) - start + (start == line.at) > ADDRESS_COLUMNS - 1 &&
                          (start > line.at || word.length > COMM_LENGTH_MAX);
        bool in_name = text_end(word) - fields.at <= COMM_LENGTH_MAX && text_find(rest, ": ");
        if (is_address || (text_ends(word, ":") && !in_name)) {
            fields = text_between(line.at, start);
            event_parse(text_between(start, text_end(line)), header);
            break;
        }
    }
    if (take_column(&fields, PERIOD_COLUMNS, is_digit, &word))
        header->period = text_number(word);
    thread_parse(fields, header);
}

struct perf_header perf_header_parse(struct text line) {
    struct perf_header header = {
        .comm.at = line.at, .event.at = line.at, .time_ns = -1, .period = 1};
    struct text rest = line, word;
    while ((word = text_take_word(&rest)).length && !is_time(word))
        ;
    if (word.length) {
        header.time_ns = time_parse(word);
        thread_parse(text_between(line.at, word.at), &header);
        event_parse(rest, &header);
    } else {
        untimed_parse(line, &header);
    }
    header.period = header.period ?: 1;
    return header;
}

static struct text without_offset(struct text name) {
    struct text before = name;
    while (before.length && is_hex_digit(text_end(before)[-1]))
        before.length--;
    return before.length < name.length && text_strip_end(&before, "+0x") ? before : name;
}

/* Take the parentheses that end the text, if a blank precedes them. They may nest. */
static struct text take_module(struct text *text) {
    const char *end = text_end(*text);
    int depth = 0;
    for (const char *at = end - 1; text_ends(*text, ")") && at > text->at; at--) {
        depth += (*at == ')') - (*at == '(');
        if (depth == 0 && !is_blank(at[-1]))
            break;
        if (depth == 0) {
            text->length = at - text->at;
            return text_between(at + 1, end - 1);
        }
    }
    return text_between(end, end);
}

bool perf_frame_parse(struct text text, struct perf_frame *ret) {
    text = text_trim(text);
    struct text address = text_take_word(&text);
    if (!text_all(address, is_hex_digit))
        return false;
    struct text module = without_offset(take_module(&text));
    text_strip_end(&module, " (deleted)");
    *ret = (struct perf_frame){address, without_offset(text_trim(text)), module};
    return true;
}

bool perf_header_frame(const struct perf_header *header, struct text *ret) {
    /* A tracepoint's text or a data address may come first: the frame is at the last address. */
    struct text rest = header->rest, address;
    while (rest.length && !take_column(&rest, ADDRESS_COLUMNS, is_hex_digit, &address))
        text_take_last_word(&rest), address.length = 0;
    if (header->rest.length && address.length) {
        *ret = text_between(address.at, text_end(header->rest));
        return true;
    }
    /* Pasted text may have lost its padding. */
    struct perf_frame frame;
    *ret = text_trim(header->rest);
    return perf_frame_parse(*ret, &frame) && (frame.symbol.length || frame.module.length);
}

bool perf_header_is_clear(const struct perf_header *header) {
    struct text frame;
    return header->time_ns >= 0 ||
           (header->event.length && (header->tid || !text_trim(header->rest).length)) ||
           perf_header_frame(header, &frame);
}

/* perf begins it with a tab, which an editor may have turned into spaces, or a paste removed. */
bool perf_line_is_frame(struct text line) {
    struct perf_frame frame;
    if (!perf_frame_parse(line, &frame))
        return false;
    if (line.at[0] == '\t' || (line.at[0] == ' ' && text_end(frame.address) - line.at > 16))
        return true;
    if (!frame.module.length || text_find(line, ": "))
        return false;
    /* Or else the address is a process's name, such as "dd", and the true one comes later. */
    struct perf_header header = perf_header_parse(line);
    return !header.tid && !(header.comm.length && header.rest.length);
}
