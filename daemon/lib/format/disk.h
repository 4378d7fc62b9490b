/* A state directory: its folders, the names of its files, and adding one so that a crash leaves
 * all of it or nothing. Paths are relative to the directory. */
#pragma once

#include "format/format.h"

#define DISK_PATH_MAX 128

struct disk {
    int fd;
    gid_t group; /* or -1 */
};

/* Create the directory if need be, and lock it; -EBUSY if another process has. */
int disk_open(const char *directory, gid_t group, struct disk *ret);
void disk_close(struct disk *disk);
#define AUTO_DISK CLEANUP(disk_close) struct disk

/* False once the path leads to another directory, or to none. */
bool disk_is_at(const struct disk *disk, const char *directory);
/* As disk_open(). The descriptor keeps its number, so other threads may go on using it. */
int disk_reopen(const struct disk *disk, const char *directory);

int disk_make_folders(const struct disk *disk);

struct disk_path {
    char text[DISK_PATH_MAX];
};

/* The path of a file with one part. No other file of any run has it, whatever the clock does. */
struct disk_path disk_path(const struct summary *summary);

/* Open for reading, without waiting on what is no regular file. Returns it or -errno. */
int disk_open_file(int directory_fd, const char *path);

/* Call `found` with the path of each file of a part, or with `unfinished` of each that was never
 * published. Returns 0 or -errno. */
int disk_list(int directory_fd, unsigned part, bool unfinished,
              void (*found)(void *context, const char *path), void *context);

/* A file being written, under a hidden name. Clearing it before it is published removes it. */
struct new_file {
    const struct disk *disk;
    int fd;
    unsigned part;
    struct disk_path path;
    char hidden[DISK_PATH_MAX + 8];
};

int new_file_create(const struct disk *disk, const struct summary *summary, struct new_file *ret);
/* Make it durable under its name. */
int new_file_publish(struct new_file *file);
void new_file_clear(struct new_file *file);
#define AUTO_NEW_FILE CLEANUP(new_file_clear) struct new_file
