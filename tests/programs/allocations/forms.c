/* Calls each function of the allocator ten times, from a function of its own. The blocks of those
 * named keep_* are never freed. It prints what each of them asked for with success. */
#include <malloc.h>
#include <stdint.h>
#include <sys/resource.h>

#include "../workload.h"

#define TIMES 10

static void *volatile last;
static volatile size_t too_much = SIZE_MAX / 2, beyond_limit = 1UL << 39;

/* Defines the function, which allocates so many bytes in `block` each time. */
#define FORM(name, bytes, ...)                    \
    FRAME void name(void) {                       \
        for (int i = 0; i < TIMES; i++) {         \
            void *volatile block = NULL;          \
            __VA_ARGS__;                          \
            last = block;                         \
        }                                         \
        printf("%s %d\n", #name, TIMES *(bytes)); \
    }

// NOLINTBEGIN(clang-analyzer-unix.Malloc, bugprone-suspicious-realloc-usage)
FORM(keep_malloc, 1000, block = malloc(1000))
FORM(keep_large, 3 << 20, block = malloc(3 << 20))
FORM(keep_calloc, 2100, block = calloc(7, 300))
FORM(keep_realloc_null, 1100, block = realloc(block, 1100))
FORM(keep_reallocarray, 1200, block = reallocarray(block, 4, 300))
FORM(keep_memalign, 1300, block = memalign(256, 1300))
FORM(keep_aligned_alloc, 1280, block = aligned_alloc(128, 1280))
FORM(keep_posix_memalign, 1500, (void)!posix_memalign((void **)&block, 64, 1500))
FORM(keep_small_alignment, 1600, (void)!posix_memalign((void **)&block, 8, 1600))
FORM(keep_valloc, 4096, block = valloc(4096))
FORM(keep_failed_realloc, 1700, block = malloc(1700), last = realloc(block, too_much),
     last = realloc(block, beyond_limit))
FORM(free_malloc, 1800, free(block = malloc(1800)))
FORM(free_aligned, 1920, free(block = aligned_alloc(64, 1920)))
FORM(free_after_realloc, 100 + 50000, block = malloc(100), free(block = realloc(block, 50000)))
FORM(failed, 0, last = malloc(too_much), last = malloc(beyond_limit), last = calloc(too_much, 4),
     (void)!posix_memalign((void **)&block, 3, 100))

/* The block passes from one function to another. */
FRAME void *free_by_realloc(void) {
    return malloc(2000);
}

FORM(keep_realloc, 30000, block = realloc(free_by_realloc(), 30000))
// NOLINTEND(clang-analyzer-unix.Malloc, bugprone-suspicious-realloc-usage)

int main(void) {
    /* So that a request for 512 GiB fails, however the host overcommits. */
    setrlimit(RLIMIT_AS, &(struct rlimit){1UL << 36, 1UL << 36});
    printf("free_by_realloc %d\n", TIMES * 2000);
    void (*const forms[])(void) = {keep_malloc,        keep_large,          keep_calloc,
                                   keep_realloc_null,  keep_reallocarray,   keep_memalign,
                                   keep_aligned_alloc, keep_posix_memalign, keep_small_alignment,
                                   keep_valloc,        keep_failed_realloc, free_malloc,
                                   free_aligned,       free_after_realloc,  failed,
                                   keep_realloc};
    for (size_t i = 0; i < sizeof(forms) / sizeof(*forms); i++)
        forms[i]();
    return 0;
}
