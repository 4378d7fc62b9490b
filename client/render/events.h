/* Events of processes as a table, as lines in another view, and as JSON. */
#pragma once

#include "client/analysis/events.h"
#include "client/render/json.h"

void events_print(const struct events *events);
/* A sentence for each. Returns whether there were any. */
bool events_print_mentions(const struct events *events);
/* Adds "events" and "more_events". */
void json_add_events(struct json_object *root, const struct events *events);
