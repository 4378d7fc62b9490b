/* locate FILE BUILD_ID < ADDRESSES: what --debuginfo makes of a nameless frame at each hexadecimal
 * address. For each, a line of name, file and line number from the innermost frame out, with tabs
 * between them. */
#include <inttypes.h>

#include "client/debuginfo/debuginfo.h"

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    AUTO(profile) *profile = profile_new();
    struct module module = {profile_add_string(profile, argv[1]),
                            profile_add_string(profile, argv[2])};
    struct frame unknown = {.module = profile_add_module(profile, &module), .nameless = true};
    char line[32];
    for (uint32_t number = 0; fgets(line, sizeof(line), stdin); number++) {
        unknown.address = strtoull(line, NULL, 16);
        uint32_t stack = profile_add_stack(profile, 0, profile_add_frame(profile, &unknown));
        profile_add_sample(profile, &(struct sample){.span = number, .stack = stack, .total = 1});
    }

    const string_list folders = {0};
    AUTO(search) *search = search_new(profile, &folders);
    debuginfo_add(profile, search, MODULE_ANY);
    VECTOR_FOREACH(sample, &profile->samples)
        for (uint32_t at = sample->stack; at; at = profile->stacks.items[at].parent) {
            const struct frame *frame = &profile->frames.items[profile->stacks.items[at].frame];
            printf("%s\t%s\t%" PRIu32 "%c", profile_string(profile, frame->name),
                   profile_string(profile, frame->file), frame->line,
                   profile->stacks.items[at].parent ? '\t' : '\n');
        }
    return 0;
}
