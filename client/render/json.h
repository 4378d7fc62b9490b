/* Short forms of json-c's calls. With a NULL key, each appends to an array. */
#pragma once

#include "base/memory.h"
#include "protocol/json_add.h"

static inline void json_cleanup(struct json_object **slot) {
    json_object_put(*slot);
}
#define AUTO_JSON CLEANUP(json_cleanup) struct json_object

/* To six digits; null if it is not finite. */
void json_add_real(struct json_object *parent, const char *key, double value);

/* The member at a path such as "/store/bytes", borrowed, or NULL. */
struct json_object *json_at(struct json_object *root, const char *path);

void json_print(struct json_object *root);
