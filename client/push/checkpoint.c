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

#define CHECKPOINT_VERSION 1
#define CHECKPOINT_SIZE_MAX (16 * MIB)

static const char *const count_names[PUSH_COUNT_COUNT] = {
    "windows_sent", "windows_too_old", "profiles_accepted", "profiles_refused", "retries",
};

void checkpoint_free(struct checkpoint *checkpoint) {
    if (!checkpoint)
        return;
    fd_cleanup(&checkpoint->lock_fd);
    VECTOR_FREE(&checkpoint->runs);
    free(checkpoint->path);
    free(checkpoint);
}

struct push_run *checkpoint_run(struct checkpoint *checkpoint, uint64_t id) {
    VECTOR_FOREACH(run, &checkpoint->runs)
        if (run->id == id)
            return run;
    VECTOR_PUSH(&checkpoint->runs, (struct push_run){.id = id});
    return &checkpoint->runs.items[checkpoint->runs.count - 1];
}

static uint64_t member_number(struct json_object *object, const char *name) {
    return json_object_get_uint64(json_object_object_get(object, name));
}

static bool checkpoint_parse(struct checkpoint *checkpoint, const char *text) {
    AUTO_JSON *root = json_tokener_parse(text);
    struct json_object *runs = json_object_object_get(root, "runs");
    if (member_number(root, "version") != CHECKPOINT_VERSION ||
        !json_object_is_type(runs, json_type_object))
        return false;
    json_object_object_foreach(runs, id, position) {
        struct push_run *run = checkpoint_run(checkpoint, strtoull(id, NULL, 16));
        run->next_sequence = member_number(position, "next_sequence");
        run->samples_done = member_number(position, "samples_done");
    }
    for (size_t i = 0; i < PUSH_COUNT_COUNT; i++)
        checkpoint->counts[i] = member_number(root, count_names[i]);
    return true;
}

static int checkpoint_read(struct checkpoint *checkpoint) {
    AUTO_CLOSE int fd = open(checkpoint->path, O_RDONLY | O_CLOEXEC);
    checkpoint->is_new = fd < 0 && errno == ENOENT;
    if (checkpoint->is_new)
        return 0;
    AUTO_BUFFER text = {0};
    int r = fd < 0 ? -errno : io_read_all(fd, CHECKPOINT_SIZE_MAX, &text);
    if (r < 0)
        return log_errno(r, "cannot read %s", checkpoint->path);
    buffer_append(&text, "", 1);
    if (!checkpoint_parse(checkpoint, (const char *)text.bytes))
        return log_refusal(-EBADMSG, "%s is not a cursor of lookback push; remove it to start anew",
                           checkpoint->path);
    return 0;
}

int checkpoint_open(const char *path, struct checkpoint **ret) {
    AUTO(checkpoint) *checkpoint = NEW(struct checkpoint);
    checkpoint->path = xstrdup(path);
    AUTO_FREE char *lock = xasprintf("%s.lock", path);
    io_make_parents(lock, 0700, false);
    checkpoint->lock_fd = open(lock, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (checkpoint->lock_fd < 0)
        return log_errno(-errno, "cannot keep the cursor at %s (choose with --cursor)", path);
    if (flock(checkpoint->lock_fd, LOCK_EX | LOCK_NB) < 0)
        return errno == EWOULDBLOCK ? log_refusal(-EBUSY, "another lookback push is using %s", path)
                                    : log_errno(-errno, "cannot lock %s", lock);
    int r = checkpoint_read(checkpoint);
    if (r < 0)
        return r;
    *ret = MOVE(checkpoint);
    return 0;
}

int checkpoint_save(const struct checkpoint *checkpoint) {
    AUTO_JSON *root = json_object_new_object();
    json_add_uint(root, "version", CHECKPOINT_VERSION);
    for (size_t i = 0; i < PUSH_COUNT_COUNT; i++)
        json_add_uint(root, count_names[i], checkpoint->counts[i]);
    struct json_object *runs = json_add_object(root, "runs");
    VECTOR_FOREACH(run, &checkpoint->runs) {
        AUTO_FREE char *id = xasprintf("%016" PRIx64, run->id);
        struct json_object *position = json_add_object(runs, id);
        json_add_uint(position, "next_sequence", run->next_sequence);
        json_add_uint(position, "samples_done", run->samples_done);
    }

    AUTO_FREE char *text =
        xasprintf("%s\n", json_object_to_json_string_ext(root, JSON_C_TO_STRING_PRETTY));
    AUTO_FREE char *draft = xasprintf("%s.new", checkpoint->path);
    AUTO_CLOSE int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    int r = fd < 0 ? -errno : io_write_all(fd, text, strlen(text));
    if (r == 0 && (fsync(fd) < 0 || rename(draft, checkpoint->path) < 0))
        r = -errno;
    return r < 0 ? log_errno(r, "cannot write %s", checkpoint->path) : 0;
}
