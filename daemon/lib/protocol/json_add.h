/* Building JSON. Each adds a member to an object or, with a NULL key, an item to an array. What is
 * returned is borrowed from the parent. */
#pragma once

#include "base/memory.h"

#include <json.h>

static inline void json_cleanup(struct json_object **slot) {
    json_object_put(*slot);
}
#define AUTO_JSON CLEANUP(json_cleanup) struct json_object

/* Takes over `value`; NULL is JSON's null. */
static inline struct json_object *json_add(struct json_object *parent, const char *key,
                                           struct json_object *value) {
    if (key)
        json_object_object_add(parent, key, value);
    else
        json_object_array_add(parent, value);
    return value;
}

static inline struct json_object *json_add_object(struct json_object *parent, const char *key) {
    return json_add(parent, key, json_object_new_object());
}

static inline struct json_object *json_add_array(struct json_object *parent, const char *key) {
    return json_add(parent, key, json_object_new_array());
}

/* NULL adds null. */
static inline void json_add_string(struct json_object *parent, const char *key, const char *value) {
    json_add(parent, key, value ? json_object_new_string(value) : NULL);
}

static inline void json_add_int(struct json_object *parent, const char *key, int64_t value) {
    json_add(parent, key, json_object_new_int64(value));
}

static inline void json_add_uint(struct json_object *parent, const char *key, uint64_t value) {
    json_add(parent, key, json_object_new_uint64(value));
}

static inline void json_add_bool(struct json_object *parent, const char *key, bool value) {
    json_add(parent, key, json_object_new_boolean(value));
}
