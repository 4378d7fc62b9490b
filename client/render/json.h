/* What the client adds to json_add.h: numbers with fractions, paths, and printing. */
#pragma once

#include <stdio.h>

#include "protocol/json_add.h"

/* To six digits; null if it is not finite. */
void json_add_real(struct json_object *parent, const char *key, double value);

/* Null unless it is known. */
static inline void json_add_uint_if(struct json_object *parent, const char *key, bool is_known,
                                    uint64_t value) {
    json_add(parent, key, is_known ? json_object_new_uint64(value) : NULL);
}

/* The member at a path such as "/store/bytes", borrowed, or NULL. */
struct json_object *json_at(struct json_object *root, const char *path);

void json_print(struct json_object *root);

/* For a document that is printed as it is made. */
void json_write_string(const char *text, FILE *out);
