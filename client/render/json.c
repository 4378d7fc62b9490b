#include "client/render/json.h"

#include <math.h>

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

void json_write_string(const char *text, FILE *out) {
    AUTO_JSON *string = json_object_new_string(text);
    fputs(json_object_to_json_string_ext(string, JSON_C_TO_STRING_NOSLASHESCAPE), out);
}
