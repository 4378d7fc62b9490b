#include "protocol/message.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>
#include <sys/socket.h>

#define DEPTH_MAX 8

/* The last stands for every other error. */
static const struct {
    int error;
    const char *code;
} error_codes[] = {
    {-EINVAL, "bad_request"}, {-EPROTONOSUPPORT, "bad_version"}, {-EMSGSIZE, "too_long"},
    {-EBUSY, "busy"},         {-ETIMEDOUT, "timeout"},           {-ESHUTDOWN, "stopping"},
    {-EIO, "failed"},
};

int socket_address(const char *path, struct sockaddr_un *ret) {
    size_t length = strlen(path);
    /* An empty path would name an abstract socket, which has no permissions. */
    if (length == 0 || length >= sizeof(ret->sun_path))
        return length ? -ENAMETOOLONG : -ENOENT;
    *ret = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(ret->sun_path, path, length + 1);
    return 0;
}

struct json_object *message_new(void) {
    struct json_object *message = json_object_new_object();
    json_add_int(message, "version", PROTOCOL_VERSION);
    return message;
}

struct json_object *message_parse(const char *line, size_t size, const char **ret_why) {
    struct json_tokener *tokener = json_tokener_new_ex(DEPTH_MAX);
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    AUTO_JSON *message = json_tokener_parse_ex(tokener, line, (int)size);
    enum json_tokener_error error = json_tokener_get_error(tokener);
    json_tokener_free(tokener);

    if (memchr(line, 0, size))
        *ret_why = "it has a zero byte";
    else if (error == json_tokener_continue)
        *ret_why = "the line ends too soon";
    else if (error != json_tokener_success)
        *ret_why = json_tokener_error_desc(error);
    else if (!json_object_is_type(message, json_type_object))
        *ret_why = "it is another kind of value";
    else
        return MOVE(message);
    return NULL;
}

struct json_object *message_member(const struct json_object *message, const char *key,
                                   enum json_type type) {
    struct json_object *member = json_object_object_get(message, key);
    return json_object_is_type(member, type) ? member : NULL;
}

int message_send(int fd, struct json_object *message, const struct descriptors *descriptors) {
    size_t size;
    const char *text = json_object_to_json_string_length(
        message, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE, &size);
    if (size >= PROTOCOL_REPLY_BYTES_MAX)
        return -E2BIG;
    AUTO_FREE char *line = xasprintf("%s\n", text);
    return io_send(fd, line, size + 1, descriptors);
}

struct json_object *message_new_error(int error, const char *problem) {
    size_t i = 0;
    while (i + 1 < LENGTH(error_codes) && error_codes[i].error != error)
        i++;
    struct json_object *reply = message_new();
    json_add_string(reply, "error", error_codes[i].code);
    json_add_string(reply, "message", problem);
    return reply;
}

int message_error(const struct json_object *reply, char problem[PROTOCOL_PROBLEM_MAX]) {
    const char *code = json_object_get_string(json_object_object_get(reply, "error"));
    if (!code)
        return 0;
    size_t i = 0;
    while (i + 1 < LENGTH(error_codes) && strcmp(error_codes[i].code, code) != 0)
        i++;
    const char *words = json_object_get_string(json_object_object_get(reply, "message"));
    return problem_set(problem, error_codes[i].error, "%s", words ?: code);
}

int problem_set(char problem[PROTOCOL_PROBLEM_MAX], int error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem, PROTOCOL_PROBLEM_MAX, format, arguments);
    va_end(arguments);
    for (char *c = problem; *c; c++)
        if (*c < ' ' || *c > '~')
            *c = '?';
    return error;
}
