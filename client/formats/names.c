#include "client/formats/names.h"

#include <ctype.h>

#include "base/memory.h"
#include "index/demangle.h"

struct text name_demangle(struct text symbol, struct buffer *scratch) {
    const char *suffix = text_strip_end(&symbol, "@plt") ? "@plt" : "";
    AUTO_FREE char *string = xasprintf("%.*s", (int)symbol.length, symbol.at);
    scratch->size = 0;
    demangle(string, suffix, scratch);
    return text_of((const char *)scratch->bytes);
}

/* Take the "operator<<" or "operator()" that the text begins with, whose brackets do not nest. */
static bool take_operator(struct text *text) {
    static const char *const symbols[] = {"()", "<=>", "<<", ">>", "->", "<", ">"};
    struct text rest = *text;
    if (!text_strip_start(&rest, "operator"))
        return false;
    for (size_t i = 0; i < LENGTH(symbols) && !text_strip_start(&rest, symbols[i]);)
        i++;
    *text = rest;
    return true;
}

/* Whether what follows a closing parenthesis makes it part of a scope: "(anonymous namespace)::f",
 * "f(int) const::{lambda()#1}", or Go's "http.(*Client).Do". */
static bool scope_goes_on(struct text rest) {
    while (text_strip_start(&rest, " const") || text_strip_start(&rest, " volatile") ||
           text_strip_start(&rest, " &") || text_strip_start(&rest, "&"))
        ;
    return text_starts(rest, "::") || text_starts(rest, ".");
}

struct text name_without_parameters(struct text name) {
    /* The demangler leaves a thunk its target's parameters. */
    if (!memchr(name.at, '(', name.length) || text_find(name, " thunk to "))
        return name;
    const char *opened = NULL; /* the parenthesis outside all brackets that is still open */
    int depth = 0;
    for (struct text rest = name; rest.length;) {
        const char *at = rest.at;
        bool starts_word = at == name.at || !(isalnum((unsigned char)at[-1]) || at[-1] == '_');
        if ((starts_word && take_operator(&rest)) || text_strip_start(&rest, "->"))
            continue;
        rest = text_between(at + 1, text_end(name));
        if (*at == '(' && depth == 0)
            opened = at;
        if (*at == '(' || *at == '<' || *at == '[' || *at == '{')
            depth++;
        else if (depth && (*at == ')' || *at == '>' || *at == ']' || *at == '}'))
            depth--;
        if (opened && depth == 0 && !scope_goes_on(rest))
            break;
        if (depth == 0)
            opened = NULL;
    }
    return opened && opened > name.at ? text_between(name.at, opened) : name;
}
