#include "client/render/json.h"

#include <math.h>

struct json_object *json_add(struct json_object *parent, const char *key,
                             struct json_object *value) {
    if (key)
        json_object_object_add(parent, key, value);
    else
        json_object_array_add(parent, value);
    return value;
}

struct json_object *json_add_object(struct json_object *parent, const char *key) {
    return json_add(parent, key, json_object_new_object());
}

struct json_object *json_add_array(struct json_object *parent, const char *key) {
    return json_add(parent, key, json_object_new_array());
}

void json_add_string(struct json_object *parent, const char *key, const char *value) {
    json_add(parent, key, value ? json_object_new_string(value) : NULL);
}

void json_add_int(struct json_object *parent, const char *key, int64_t value) {
    json_add(parent, key, json_object_new_int64(value));
}

void json_add_uint(struct json_object *parent, const char *key, uint64_t value) {
    json_add(parent, key, json_object_new_uint64(value));
}

void json_add_bool(struct json_object *parent, const char *key, bool value) {
    json_add(parent, key, json_object_new_boolean(value));
}

void json_add_real(struct json_object *parent, const char *key, double value) {
    char text[32];
    snprintf(text, sizeof(text), "%.6g", value);
    json_add(parent, key, isfinite(value) ? json_object_new_double_s(value, text) : NULL);
}

struct json_object *json_at(struct json_object *root, const char *path) {
    struct json_object *member = NULL;
    return json_pointer_get(root, path, &member) == 0 ? member : NULL;
}

void json_print(struct json_object *root) {
    puts(json_object_to_json_string_ext(root, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED |
                                                  JSON_C_TO_STRING_NOSLASHESCAPE));
}
