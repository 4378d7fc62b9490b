/* Short forms of json-c's calls. With a NULL key, each appends to an array. */
#pragma once

#include <json-c/json.h>

#include "base/memory.h"

static inline void json_cleanup(struct json_object **slot) {
    json_object_put(*slot);
}
#define AUTO_JSON CLEANUP(json_cleanup) struct json_object

/* Takes over `value`, and returns it. NULL is JSON's null. */
struct json_object *json_add(struct json_object *parent, const char *key,
                             struct json_object *value);
struct json_object *json_add_object(struct json_object *parent, const char *key);
struct json_object *json_add_array(struct json_object *parent, const char *key);
void json_add_string(struct json_object *parent, const char *key, const char *value);
void json_add_int(struct json_object *parent, const char *key, int64_t value);
void json_add_uint(struct json_object *parent, const char *key, uint64_t value);
void json_add_bool(struct json_object *parent, const char *key, bool value);
/* To six digits; null if it is not finite. */
void json_add_real(struct json_object *parent, const char *key, double value);

/* The member at a path such as "/store/bytes", borrowed, or NULL. */
struct json_object *json_at(struct json_object *root, const char *path);

void json_print(struct json_object *root);
