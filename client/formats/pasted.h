/* What comes along when text is copied from a terminal, a ticket or a chat. */
#pragma once

#include "base/text.h"

/* A shell's prompt with any command after it, or the fence of a Markdown code block. */
bool line_is_prompt(struct text line);

/* Turn no-break spaces, which HTML needs to keep columns, into spaces. Returns the new length. */
size_t spaces_make_plain(char *bytes, size_t length);
