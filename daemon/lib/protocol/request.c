#include "protocol/request.h"

#include "base/text.h"
#include "profile/kinds.h"

#include <errno.h>
#include <string.h>

static const char *const type_names[REQUEST_TYPE_COUNT] = {"status", "query", "stacks", "next"};

struct json_object *request_to_message(const struct request *request) {
    struct json_object *message = message_new();
    json_add_string(message, "request", type_names[request->type]);
    if (request->type != REQUEST_QUERY)
        return message;
    json_add_int(message, "since_ns", request->since_ns);
    json_add_int(message, "until_ns", request->until_ns);
    struct json_object *parts = json_add_array(message, "parts");
    for (size_t part = 0; part < PART_COUNT; part++)
        if (request->parts & PARTS_OF_SERVICE & 1U << part)
            json_add_string(parts, NULL, part_name(part));
    return message;
}

static const char *quoted(struct json_object *value) {
    return json_object_to_json_string_ext(value, JSON_C_TO_STRING_NOSLASHESCAPE);
}

/* The index of the name that the value is, or -1. */
static int find_name(struct json_object *value, const char *const *names, size_t count) {
    /* The length is 0 for what is no string, and a string may hold a zero byte. */
    size_t length = json_object_get_string_len(value);
    for (size_t i = 0; i < count; i++)
        if (length == strlen(names[i]) && strcmp(json_object_get_string(value), names[i]) == 0)
            return (int)i;
    return -1;
}

static int parse_time(const char *key, struct json_object *value, int64_t *ret_ns, char *problem) {
    if (!json_object_is_type(value, json_type_int) || json_object_get_int64(value) < 0)
        return problem_set(problem, -EINVAL,
                           "\"%s\" is %.60s, not a whole number of nanoseconds since the epoch",
                           key, quoted(value));
    *ret_ns = json_object_get_int64(value);
    return 0;
}

static int parse_parts(struct json_object *list, unsigned *ret, char *problem) {
    if (!json_object_is_type(list, json_type_array) || !json_object_array_length(list))
        return problem_set(problem, -EINVAL, "\"parts\" is %.60s, not a list of one or more names",
                           quoted(list));
    const char *names[PART_COUNT];
    unsigned ids[PART_COUNT], count = 0;
    for (unsigned part = 0; part < PART_COUNT; part++)
        if (PARTS_OF_SERVICE & 1U << part) {
            ids[count] = part;
            names[count++] = part_name(part);
        }
    unsigned parts = 0;
    for (size_t i = 0; i < json_object_array_length(list); i++) {
        struct json_object *name = json_object_array_get_idx(list, i);
        int found = find_name(name, names, count);
        if (found < 0)
            return problem_set(problem, -EINVAL, "unknown part %.60s (%s)", quoted(name),
                               words_join("", names, count, " or ").text);
        parts |= 1U << ids[found];
    }
    *ret = parts;
    return 0;
}

static int parse_field(struct request *request, const char *key, struct json_object *value,
                       char *problem) {
    bool is_query = request->type == REQUEST_QUERY;
    if (strcmp(key, "version") == 0 || strcmp(key, "request") == 0)
        return 0;
    if (is_query && strcmp(key, "since_ns") == 0)
        return parse_time(key, value, &request->since_ns, problem);
    if (is_query && strcmp(key, "until_ns") == 0)
        return parse_time(key, value, &request->until_ns, problem);
    if (is_query && strcmp(key, "parts") == 0)
        return parse_parts(value, &request->parts, problem);
    return problem_set(problem, -EINVAL, "unknown field \"%.60s\" in a %s request", key,
                       type_names[request->type]);
}

int request_parse(const char *line, size_t size, struct request *ret,
                  char problem[PROTOCOL_PROBLEM_MAX]) {
    const char *why;
    AUTO_JSON *message = message_parse(line, size, &why);
    if (!message)
        return problem_set(problem, -EINVAL, "the request is not a JSON object: %s", why);

    struct json_object *version = message_member(message, "version", json_type_int);
    if (!version)
        return problem_set(problem, -EINVAL, "the request needs a whole number as \"version\" (%d)",
                           PROTOCOL_VERSION);
    if (json_object_get_int64(version) != PROTOCOL_VERSION)
        return problem_set(problem, -EPROTONOSUPPORT,
                           "the request is of protocol version %s, and this daemon speaks %d "
                           "(restart it if it has been upgraded)",
                           quoted(version), PROTOCOL_VERSION);

    struct json_object *name = json_object_object_get(message, "request");
    int type = find_name(name, type_names, LENGTH(type_names));
    if (type < 0)
        return problem_set(problem, -EINVAL,
                           "\"request\" is %.60s, not status, query, stacks or next",
                           name ? quoted(name) : "missing");

    struct request request = {.type = type, .until_ns = INT64_MAX, .parts = PARTS_REGULAR};
    json_object_object_foreach(message, key, value) {
        int error = parse_field(&request, key, value, problem);
        if (error < 0)
            return error;
    }
    if (request.since_ns >= request.until_ns)
        return problem_set(problem, -EINVAL, "\"since_ns\" is not before \"until_ns\"");
    *ret = request;
    return 0;
}
