/* Untrusted text, made safe for a terminal and cut to a width. */
#pragma once

/* The columns that UTF-8 text takes. */
int text_width(const char *text);

/* A copy of at most `width` columns, ending in an ellipsis if it was cut. Characters that a
 * terminal would act on, or cannot show, become '?'. The caller frees it. */
char *text_fit(const char *text, int width);
