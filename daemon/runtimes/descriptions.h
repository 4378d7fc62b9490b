/* The texts in the descriptions of functions that the walkers send: see bpf/abi/runtimes.h. */
#pragma once

#include "base/cursor.h"

/* The bytes of the next one, which the kernel may have cut short. */
struct cursor description_take_bytes(struct cursor *words, unsigned *ret_character_bytes);
/* The next one as UTF-8, for the caller to free. Characters of one byte are Latin-1. */
char *description_take_text(struct cursor *words);
/* The same for one that is in UTF-8 already, up to its first NUL. */
char *description_take_utf8(struct cursor *words);
