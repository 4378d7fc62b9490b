#include "protocol/reply.h"

#include <errno.h>

#define ERRNO_MAX 4095

struct batch batch_new(void) {
    return (struct batch){.files = json_object_new_array()};
}

void batch_clear(struct batch *batch) {
    json_object_put(MOVE(batch->files));
    descriptors_close(&batch->descriptors);
}

bool batch_is_full(const struct batch *batch) {
    return json_object_array_length(batch->files) == PROTOCOL_FILES_MAX;
}

void batch_add(struct batch *batch, const char *name, int fd) {
    struct json_object *file = json_add_object(batch->files, NULL);
    json_add_string(file, "name", name);
    if (fd < 0)
        json_add_int(file, "errno", -fd);
    else
        batch->descriptors.fds[batch->descriptors.count++] = fd;
}

int batch_send(int fd, const struct batch *batch, bool more) {
    AUTO_JSON *reply = message_new();
    json_add(reply, "files", json_object_get(batch->files));
    json_add_bool(reply, "more", more);
    return message_send(fd, reply, &batch->descriptors);
}

int batch_deliver(const struct json_object *reply, struct descriptors *descriptors,
                  protocol_file_handler handler, void *context) {
    struct json_object *files = message_member(reply, "files", json_type_array);
    if (!files)
        return -EPROTO;
    size_t used = 0;
    for (size_t i = 0; i < json_object_array_length(files); i++) {
        struct json_object *file = json_object_array_get_idx(files, i);
        const char *name = json_object_get_string(message_member(file, "name", json_type_string));
        int error = json_object_get_int(message_member(file, "errno", json_type_int));
        if (!name || error < 0 || error > ERRNO_MAX || (!error && used == descriptors->count))
            return -EPROTO;
        int fd = -error;
        if (!error) {
            fd = MOVE_FD(descriptors->fds[used]);
            used++;
        }
        handler(context, name, fd);
    }
    return used == descriptors->count ? 0 : -EPROTO;
}
