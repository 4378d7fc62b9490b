/* The replies that hand over files. */
#pragma once

#include "protocol/client.h"

struct batch {
    struct json_object *files; /* an array */
    struct descriptors descriptors;
};

struct batch batch_new(void);
void batch_clear(struct batch *batch);
#define AUTO_BATCH CLEANUP(batch_clear) struct batch

bool batch_is_full(const struct batch *batch);
/* Takes over `fd`, which is a -errno if the file could not be opened. */
void batch_add(struct batch *batch, const char *name, int fd);
/* As message_send(). */
int batch_send(int fd, const struct batch *batch, bool more);

/* Pass each file that a reply lists to the handler, and its descriptor with it. -EPROTO if list and
 * descriptors disagree. */
int batch_deliver(const struct json_object *reply, struct descriptors *descriptors,
                  protocol_file_handler handler, void *context);
