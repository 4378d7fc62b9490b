#include "base/text.h"

#include <stdio.h>

struct word_list words_join(const char *before, const char *const *words, size_t count,
                            const char *last_separator) {
    struct word_list list;
    size_t used = snprintf(list.text, sizeof(list.text), "%s", before);
    for (size_t i = 0; i < count && used < sizeof(list.text); i++) {
        const char *separator = !i ? "" : i + 1 < count ? ", " : last_separator;
        used += snprintf(list.text + used, sizeof(list.text) - used, "%s%s", separator, words[i]);
    }
    return list;
}
