/* The least JIT compiler: prints the address of the code that it made, and for each line on stdin
 * runs that for so many milliseconds of CPU time. An argument names the memory that holds the code.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include "workload.h"

static const uint8_t count_down[] = {
    0x55,             /* push %rbp */
    0x48, 0x89, 0xe5, /* mov %rsp, %rbp */
    0xff, 0xcf,       /* 1: dec %edi */
    0x75, 0xfc,       /* jnz 1b */
    0x5d,             /* pop %rbp */
    0xc3,             /* ret */
};

static void *copy_to(void *memory) {
    if (memory == MAP_FAILED)
        abort();
    return memcpy(memory, count_down, sizeof(count_down));
}

static void *map_writable(int flags, int fd) {
    return copy_to(
        mmap(NULL, sizeof(count_down), PROT_READ | PROT_WRITE | PROT_EXEC, flags, fd, 0));
}

/* Writes to one descriptor, and maps another of the same file. */
static void *map_written(int fd, int access, int flags) {
    char path[64];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    if (write(fd, count_down, sizeof(count_down)) < 0)
        abort();
    return mmap(NULL, sizeof(count_down), PROT_READ | PROT_EXEC, flags, open(path, access), 0);
}

static void *code_make(const char *memory) {
    if (!strcmp(memory, "shared"))
        return map_writable(MAP_SHARED | MAP_ANONYMOUS, -1);
    if (!strcmp(memory, "zero"))
        return map_writable(MAP_PRIVATE, open("/dev/zero", O_RDWR));
    if (!strcmp(memory, "shared zero"))
        return map_writable(MAP_SHARED, open("/dev/zero", O_RDWR));
    if (!strcmp(memory, "memfd"))
        return map_written(memfd_create("code", 0), O_RDWR, MAP_SHARED);
    if (!strcmp(memory, "private memfd"))
        return map_written(memfd_create("code", 0), O_RDWR, MAP_PRIVATE);
    if (!strcmp(memory, "read-only shm"))
        return map_written(open("/dev/shm", O_TMPFILE | O_RDWR, 0600), O_RDONLY, MAP_SHARED);
    if (!strcmp(memory, "file"))
        return map_written(open(".", O_TMPFILE | O_RDWR, 0600), O_RDWR, MAP_SHARED);
    if (!strcmp(memory, "sysv")) {
        int id = shmget(IPC_PRIVATE, sizeof(count_down), 0700);
        void *attached = shmat(id, NULL, SHM_EXEC);
        shmctl(id, IPC_RMID, NULL);
        return copy_to(attached);
    }
    return *memory ? MAP_FAILED : map_writable(MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

int main(int argc, char **argv) {
    void *code = code_make(argc > 1 ? argv[1] : "");
    if (code == MAP_FAILED)
        abort();
    printf("%p\n", code);
    fflush(stdout);
    for (char line[32]; fgets(line, sizeof(line), stdin);) {
        int64_t end = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) + strtol(line, NULL, 10) * NS_PER_MS;
        while (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) < end)
            ((void (*)(int))code)(1000000);
        puts("done");
        fflush(stdout);
    }
    return 0;
}
