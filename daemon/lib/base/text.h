/* A slice of text, borrowed and not ended by a NUL, and the ways to take it apart. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct text {
    const char *at;
    size_t length;
};

static inline struct text text_of(const char *string) {
    return (struct text){string, strlen(string)};
}

static inline struct text text_between(const char *start, const char *end) {
    return (struct text){start, end - start};
}

static inline const char *text_end(struct text text) {
    return text.at + text.length;
}

static inline bool is_blank(char c) {
    return c == ' ' || c == '\t';
}

static inline bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static inline bool is_hex_digit(char c) {
    return is_digit(c) || (c >= 'a' && c <= 'f');
}

static inline struct text text_trim(struct text text) {
    while (text.length && is_blank(text.at[0]))
        text.at++, text.length--;
    while (text.length && is_blank(text.at[text.length - 1]))
        text.length--;
    return text;
}

static inline bool text_starts(struct text text, const char *prefix) {
    return text.length >= strlen(prefix) && memcmp(text.at, prefix, strlen(prefix)) == 0;
}

/* The list ends in NULL. */
static inline bool text_starts_any(struct text text, const char *const *prefixes) {
    while (*prefixes && !text_starts(text, *prefixes))
        prefixes++;
    return *prefixes;
}

static inline bool text_ends(struct text text, const char *suffix) {
    size_t length = strlen(suffix);
    return text.length >= length && memcmp(text_end(text) - length, suffix, length) == 0;
}

static inline bool text_is(struct text text, const char *string) {
    return text.length == strlen(string) && text_starts(text, string);
}

static inline const char *text_find(struct text text, const char *part) {
    return memmem(text.at, text.length, part, strlen(part));
}

/* Drop the prefix, or the suffix, and say whether it was there. */
static inline bool text_strip_start(struct text *text, const char *prefix) {
    if (!text_starts(*text, prefix))
        return false;
    *text = text_between(text->at + strlen(prefix), text_end(*text));
    return true;
}

static inline bool text_strip_end(struct text *text, const char *suffix) {
    if (!text_ends(*text, suffix))
        return false;
    text->length -= strlen(suffix);
    return true;
}

/* Take what comes before the first separator, or everything; `text` keeps what follows it. */
static inline struct text text_take_until(struct text *text, char separator) {
    const char *end = text_end(*text), *found = memchr(text->at, separator, text->length);
    struct text taken = text_between(text->at, found ?: end);
    *text = text_between(found ? found + 1 : end, end);
    return taken;
}

/* Take the first word, or the last; it is empty if there is none. The blanks between it and the
 * rest stay with the rest. */
static inline struct text text_take_word(struct text *text) {
    const char *start = text->at, *end = text_end(*text);
    while (start < end && is_blank(*start))
        start++;
    const char *stop = start;
    while (stop < end && !is_blank(*stop))
        stop++;
    *text = text_between(stop, end);
    return text_between(start, stop);
}

static inline struct text text_take_last_word(struct text *text) {
    const char *stop = text_end(*text);
    while (stop > text->at && is_blank(stop[-1]))
        stop--;
    const char *start = stop;
    while (start > text->at && !is_blank(start[-1]))
        start--;
    text->length = start - text->at;
    return text_between(start, stop);
}

/* Whether it is not empty and every character passes the test. */
static inline bool text_all(struct text text, bool (*test)(char)) {
    for (size_t i = 0; i < text.length; i++)
        if (!test(text.at[i]))
            return false;
    return text.length > 0;
}

/* The value of decimal digits, or UINT64_MAX if that is less. */
static inline uint64_t text_number(struct text digits) {
    uint64_t value = 0;
    for (size_t i = 0; i < digits.length; i++)
        if (__builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, digits.at[i] - '0', &value))
            return UINT64_MAX;
    return value;
}

struct word_list {
    char text[512];
};

/* `before` and then "a, b or c", where `last_separator` is " or ". */
struct word_list words_join(const char *before, const char *const *words, size_t count,
                            const char *last_separator);
