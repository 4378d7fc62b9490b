/* The daemon's status document, or that of a store alone, for people and for Prometheus. Members
 * that a document lacks are left out. */
#pragma once

#include "client/render/json.h"

void status_print_text(struct json_object *status);
void status_print_prometheus(struct json_object *status);
