/* A busy event loop waits for one answer in many short waits, which other traffic ends. */
#pragma once

#include "client/analysis/waits/history.h"

/* The waits, with those of a poll for a backend joined to the next one that the backend did end.
 * The caller frees the list. */
awaited_list requests_join(struct history *history, const awaited_list *waits);
