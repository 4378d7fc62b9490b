#include "client/formats/pasted.h"

#include "base/memory.h"

/* As in "(venv) [root@host app]# ". */
#define PROMPT_WORDS_MAX 3

bool line_is_prompt(struct text line) {
    static const char *const signs[] = {"$", "%", "\u276f", "\u279c"};
    line = text_trim(line);
    if (text_starts(line, "```") || text_starts(line, "~~~"))
        return true;
    struct text rest = line;
    for (int i = 0; i < PROMPT_WORDS_MAX; i++) {
        struct text word = text_take_word(&rest), so_far = text_between(line.at, text_end(word));
        for (size_t j = 0; j < LENGTH(signs); j++)
            if (text_is(so_far, signs[j]))
                return !text_all(text_trim(rest), is_digit); /* unless it is a process's name */
        if ((text_ends(word, "$") || text_ends(word, "#") || text_ends(word, "%")) &&
            (text_find(so_far, "@") || text_find(so_far, "~") || text_find(so_far, "sh-")))
            return true;
    }
    return false;
}

size_t spaces_make_plain(char *bytes, size_t length) {
    char *to = memchr(bytes, '\xc2', length), *end = bytes + length;
    if (!to)
        return length;
    for (const char *from = to; from < end; from++) {
        bool no_break = *from == '\xc2' && from + 1 < end && from[1] == '\xa0';
        from += no_break;
        *to++ = (char)(no_break ? ' ' : *from);
    }
    return to - bytes;
}
