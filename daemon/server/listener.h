/* The listening socket, and its place in the file system. */
#pragma once

#include "base/memory.h"

struct listener {
    int fd;
    char *path;
    dev_t device;
    ino_t inode;
};

/* As server_open(). The socket does not block. */
int listener_open(const char *path, gid_t group, struct listener **ret);
/* Removes the socket, unless another has taken its place. */
void listener_free(struct listener *listener);
DEFINE_AUTO(listener)
