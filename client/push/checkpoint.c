#include "client/push/checkpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>

#include "base/io.h"
#include "base/log.h"
#include "base/units.h"
#include "client/render/json.h"

#define CURSOR_VERSION 1
#define CURSOR_SIZE_MAX (16 * MIB)

static const char *const count_names[PUSH_COUNT_COUNT] = {
    "windows_sent", "windows_too_old", "profiles_accepted", "profiles_refused", "retries",
};

void push_cursor_free(struct push_cursor *cursor) {
    if (!cursor)
        return;
    fd_cleanup(&cursor->lock_fd);
    VECTOR_FREE(&cursor->runs);
    free(cursor->path);
    free(cursor);
}

struct push_run *push_cursor_run(struct push_cursor *cursor, uint64_t id) {
    VECTOR_FOREACH(run, &cursor->runs) {
        if (run->id == id)
            return run;
    }
    VECTOR_PUSH(&cursor->runs, (struct push_run){.id = id});
    return &cursor->runs.items[cursor->runs.count - 1];
}

static uint64_t member_number(struct json_object *object, const char *name) {
    return json_object_get_uint64(json_object_object_get(object, name));
}

static bool cursor_parse(struct push_cursor *cursor, const char *text) {
    AUTO_JSON *root = json_tokener_parse(text);
    struct json_object *runs = json_object_object_get(root, "runs");
    if (member_number(root, "version") != CURSOR_VERSION ||
        !json_object_is_type(runs, json_type_object))
        return false;
    json_object_object_foreach(runs, id, position) {
        struct push_run *run = push_cursor_run(cursor, strtoull(id, NULL, 16));
        run->next_sequence = member_number(position, "next_sequence");
        run->samples_done = member_number(position, "samples_done");
    }
    for (size_t i = 0; i < PUSH_COUNT_COUNT; i++)
        cursor->counts[i] = member_number(root, count_names[i]);
    return true;
}

static int cursor_read(struct push_cursor *cursor) {
    AUTO_CLOSE int fd = open(cursor->path, O_RDONLY | O_CLOEXEC);
    cursor->is_new = fd < 0 && errno == ENOENT;
    if (cursor->is_new)
        return 0;
    AUTO_BUFFER text = {0};
    int r = fd < 0 ? -errno : io_read_all(fd, CURSOR_SIZE_MAX, &text);
    if (r < 0)
        return log_errno(r, "cannot read %s", cursor->path);
    buffer_append(&text, "", 1);
    if (!cursor_parse(cursor, (const char *)text.bytes))
        return log_refusal(-EBADMSG, "%s is not a cursor of lookback push; remove it to start anew",
                           cursor->path);
    return 0;
}

int push_cursor_open(const char *path, struct push_cursor **ret) {
    AUTO(push_cursor) *cursor = NEW(struct push_cursor);
    cursor->path = xstrdup(path);
    AUTO_FREE char *lock = xasprintf("%s.lock", path);
    io_make_parents(lock, 0700, false);
    cursor->lock_fd = open(lock, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (cursor->lock_fd < 0)
        return log_errno(-errno, "cannot keep the cursor at %s (choose with --cursor)", path);
    if (flock(cursor->lock_fd, LOCK_EX | LOCK_NB) < 0)
        return errno == EWOULDBLOCK ? log_refusal(-EBUSY, "another lookback push is using %s", path)
                                    : log_errno(-errno, "cannot lock %s", lock);
    int r = cursor_read(cursor);
    if (r < 0)
        return r;
    *ret = MOVE(cursor);
    return 0;
}

int push_cursor_save(const struct push_cursor *cursor) {
    AUTO_JSON *root = json_object_new_object();
    json_add_uint(root, "version", CURSOR_VERSION);
    for (size_t i = 0; i < PUSH_COUNT_COUNT; i++)
        json_add_uint(root, count_names[i], cursor->counts[i]);
    struct json_object *runs = json_add_object(root, "runs");
    VECTOR_FOREACH(run, &cursor->runs) {
        AUTO_FREE char *id = xasprintf("%016" PRIx64, run->id);
        struct json_object *position = json_add_object(runs, id);
        json_add_uint(position, "next_sequence", run->next_sequence);
        json_add_uint(position, "samples_done", run->samples_done);
    }

    AUTO_FREE char *text =
        xasprintf("%s\n", json_object_to_json_string_ext(root, JSON_C_TO_STRING_PRETTY));
    AUTO_FREE char *draft = xasprintf("%s.new", cursor->path);
    AUTO_CLOSE int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    int r = fd < 0 ? -errno : io_write_all(fd, text, strlen(text));
    if (r == 0 && (fsync(fd) < 0 || rename(draft, cursor->path) < 0))
        r = -errno;
    return r < 0 ? log_errno(r, "cannot write %s", cursor->path) : 0;
}
