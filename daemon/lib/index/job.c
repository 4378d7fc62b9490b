#include "index/job.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/vector.h"

#define PROGRAM_NAME "lookback-indexer"
#define QUERIES_MAX 64

void helper_find(const char *name, const char *build_folder, char path[PATH_MAX]) {
    const char *const folders[][2] = {{"..", "libexec/lookback"},
                                      {"../..", "libexec/lookback"},
                                      {"..", build_folder},
                                      {"../..", build_folder}};
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    struct stat ours, found;
    if (self && stat(self, &ours) == 0) {
        const char *folder = dirname(self);
        for (size_t i = 0; i < LENGTH(folders); i++) {
            snprintf(path, PATH_MAX, "%s/%s/%s/%s", folder, folders[i][0], folders[i][1], name);
            /* It starts with our privileges, so it must have the same owner as this program. */
            if (lstat(path, &found) == 0 && found.st_uid == ours.st_uid)
                return;
        }
    }
    snprintf(path, PATH_MAX, LOOKBACK_LIBEXECDIR "/%s", name);
}

const char *job_program(void) {
    static char path[PATH_MAX];
    if (!*path)
        helper_find(PROGRAM_NAME, "daemon/indexer", path);
    return path;
}

static int job_spawn(const struct job *job, int socket_fd, pid_t *ret) {
    AUTO_VECTOR VECTOR(const char *) arguments = {0};
    VECTOR_PUSH(&arguments, PROGRAM_NAME);
    for (const char *const *argument = job->arguments; *argument; argument++)
        VECTOR_PUSH(&arguments, *argument);
    VECTOR_PUSH(&arguments, NULL);

    AUTO_CLOSE int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    const int inherited[] = {
        [JOB_REQUEST_FD] = job->request_fd >= 0 ? job->request_fd : null_fd,
        [JOB_OUTPUT_FD] = job->output_fd >= 0 ? job->output_fd : null_fd,
        [STDERR_FILENO] = getenv("LOOKBACK_DEBUG") ? STDERR_FILENO : null_fd,
        [JOB_FILE_FD] = job->file_fd >= 0 ? job->file_fd : null_fd,
        [JOB_SOCKET_FD] = socket_fd,
    };
    const int count = LENGTH(inherited);
    int spare = count;
    for (int fd = 0; fd < count; fd++)
        spare = MAX(spare, inherited[fd] + 1);

    /* Go through spare numbers, since one descriptor's old number may be another's new one. */
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int fd = 0; fd < count; fd++)
        posix_spawn_file_actions_adddup2(&actions, inherited[fd], spare + fd);
    for (int fd = 0; fd < count; fd++)
        posix_spawn_file_actions_adddup2(&actions, spare + fd, fd);
    posix_spawn_file_actions_addclosefrom_np(&actions, count);

    char *const environment[] = {NULL};
    int error = posix_spawn(ret, job_program(), &actions, NULL, (char *const *)arguments.items,
                            environment);
    posix_spawn_file_actions_destroy(&actions);
    return error ? -ENOPKG : 0;
}

static void job_answer_queries(const struct job *job, int socket_fd) {
    struct debug_query query;
    for (int count = 0; count < QUERIES_MAX; count++) {
        if (TEMP_FAILURE_RETRY(recv(socket_fd, &query, sizeof(query), 0)) != sizeof(query))
            return;
        query.build_id[sizeof(query.build_id) - 1] = query.link[sizeof(query.link) - 1] = '\0';
        query.build_id[strspn(query.build_id, "0123456789abcdef")] = '\0';

        AUTO_CLOSE int fd = job->open_debug_file ? -ENOENT : -ERANGE;
        for (; fd < 0 && fd != -ERANGE; query.candidate++)
            fd = job->open_debug_file(job->context, &query);
        io_send_with_fd(socket_fd, &query.candidate, sizeof(query.candidate), fd);
    }
}

int job_run(const struct job *job) {
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) < 0)
        return -errno;
    if (job->request_fd >= 0)
        lseek(job->request_fd, 0, SEEK_SET);

    pid_t pid;
    int error = job_spawn(job, sockets[1], &pid);
    close(sockets[1]);
    if (!error)
        job_answer_queries(job, sockets[0]);
    close(sockets[0]);
    if (error)
        return error;

    int status;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return -errno;
    if (!WIFEXITED(status))
        return -EOWNERDEAD;
    /* The dynamic loader exits with 127 if a library is missing. */
    return WEXITSTATUS(status) == 127 ? -ENOPKG : -WEXITSTATUS(status);
}
