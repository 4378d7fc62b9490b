/* The names of frames and stacks. */
#include <inttypes.h>
#include <string.h>

#include "naming/internal.h"

_Static_assert((int)WALK_END_COUNT == STACK_END_COUNT && (int)WALK_SKIPPED == STACK_SKIPPED &&
                   (int)WALK_NO_ROW == STACK_NO_ROW,
               "a walk's end is a stack's");

/* Frames */

static struct frame marker_frame(struct naming *naming, const char *marker) {
    return (struct frame){.name = add_string(naming, marker), .kind = FRAME_MARKER};
}

uint32_t append_marker(struct naming *naming, uint32_t stack, const char *marker) {
    struct frame frame = marker_frame(naming, marker);
    return profile_add_stack(naming->profile, stack, profile_add_frame(naming->profile, &frame));
}

static uint32_t name_module(struct naming *naming, const struct image *image) {
    struct table_entry *entry = table_insert(&naming->modules, (uintptr_t)image);
    if (!entry->number) {
        struct module module = {add_string(naming, image_path(image)),
                                add_string(naming, image_build_id(image))};
        entry->number = profile_add_module(naming->profile, &module);
    }
    return entry->number;
}

static struct frame name_native_frame(struct naming *naming, uint64_t raw) {
    struct image *image = mapped_files_image(naming->namer->options.files, frame_file_id(raw));
    if (!image)
        return (struct frame){.name = add_string(naming, "[unknown]"), .nameless = true};

    struct image_function function = image_function_at(image, frame_file_offset(raw));
    char placeholder[300];
    if (!function.name) {
        const char *file = basename(image_path(image));
        bool bracketed = file[0] == '[';
        snprintf(placeholder, sizeof(placeholder), "[%.*s+0x%" PRIx64 "]",
                 (int)strlen(file) - 2 * bracketed, file + bracketed, function.start);
    }
    return (struct frame){
        .address = function.address,
        .name = add_string(naming, function.name ?: placeholder),
        .module = name_module(naming, image),
        .nameless = !function.name,
    };
}

/* `code` is NULL if it is not known. */
static struct frame name_source_frame(struct naming *naming, enum frame_kind kind,
                                      const struct source_function *code, uint32_t position) {
    if (!code)
        return (struct frame){
            .name = add_string(naming, "[unknown]"), .kind = kind, .nameless = true};
    struct module module = {.path = add_string(naming, code->file ?: "[jit]")};
    return (struct frame){
        .name = add_string(naming, code->name),
        .module = profile_add_module(naming->profile, &module),
        .file = add_string(naming, code->file ?: ""),
        .line = source_function_line(code, position),
        .kind = kind,
    };
}

static struct frame name_jit_frame(struct naming *naming, uint64_t process_hash, uint64_t raw) {
    const struct instance *instance =
        runtimes_find_instance(naming->namer->options.runtimes, process_hash);
    CLEANUP(source_function_clear) struct source_function code = {0};
    bool known = instance && instance_describe_jit_code(instance, frame_rest(raw), &code);
    return name_source_frame(naming, FRAME_JIT, known ? &code : NULL, 0);
}

/* All frames of a runtime that compiles are of one kind, so that a function's tiers merge. */
static struct frame name_described_frame(struct naming *naming, uint64_t raw) {
    struct runtimes *runtimes = naming->namer->options.runtimes;
    const struct runtime *runtime = runtimes_of_frame(runtimes, raw);
    return name_source_frame(
        naming, runtime && walker_steps(runtime->walker) ? FRAME_JIT : FRAME_INTERPRETED,
        runtimes_find_function(runtimes, raw), raw & CODE_POSITION_UNKNOWN);
}

static uint32_t name_user_frame(struct naming *naming, uint64_t process_hash, uint64_t raw) {
    enum frame_tag tag = frame_tag(raw);
    struct table_entry *entry =
        table_insert(&naming->frames, tag == TAG_JIT ? raw ^ process_hash : raw);
    if (!entry->number) {
        struct frame frame;
        if (raw == FRAME_OMITTED)
            frame = marker_frame(naming, MARKER_OMITTED);
        else if (raw == FRAME_GVL)
            frame = marker_frame(naming, MARKER_GVL);
        else if (tag == TAG_NATIVE)
            frame = name_native_frame(naming, raw);
        else if (tag == TAG_JIT)
            frame = name_jit_frame(naming, process_hash, raw);
        else
            frame = name_described_frame(naming, raw);
        entry->number = profile_add_frame(naming->profile, &frame);
    }
    return entry->number;
}

/* Where a runtime calls out of its own file, it may add a marker frame, such as [GIL]. */
static uint32_t mark_call(struct naming *naming, uint32_t stack, uint64_t caller, uint64_t callee,
                          uint32_t callee_frame) {
    const struct namer *namer = naming->namer;
    const struct builds *builds = runtimes_builds(namer->options.runtimes);
    if (!builds->last || frame_tag(callee) != TAG_NATIVE)
        return stack;
    const struct runtime *runtime = NULL;
    if (frame_tag(caller) == TAG_INTERPRETED)
        runtime = runtimes_of_frame(namer->options.runtimes, caller);
    else if (frame_tag(caller) == TAG_NATIVE && frame_file_id(caller) != frame_file_id(callee))
        runtime =
            builds_runtime(builds, mapped_files_build(namer->options.files, frame_file_id(caller)));
    if (!runtime || !runtime->mark_call)
        return stack;
    uint32_t name = naming->profile->frames.items[callee_frame].name;
    const char *marker = runtime->mark_call(profile_string(naming->profile, name));
    return marker ? append_marker(naming, stack, marker) : stack;
}

static uint32_t name_kernel_frame(struct naming *naming, const struct kernel_symbol *symbol) {
    struct table_entry *entry = table_insert(&naming->kernel_frames, (uintptr_t)symbol);
    if (!entry->number) {
        struct module module = {.path = add_string(naming, symbol->module)};
        struct frame frame = {
            .name = add_string(naming, symbol->name),
            .module = profile_add_module(naming->profile, &module),
            .kind = FRAME_KERNEL,
            .nameless = symbol->nameless,
        };
        entry->number = profile_add_frame(naming->profile, &frame);
    }
    return entry->number;
}

/* Stacks */

const struct raw_stack *raw_stack(struct naming *naming, uint64_t hash) {
    static const struct raw_stack none = {.end = WALK_WHOLE}, skipped = {.end = WALK_SKIPPED};
    if (hash < HASH_FIRST)
        return hash == HASH_SKIPPED ? &skipped : &none;
    return dictionary_stack(naming->namer->options.dictionary, hash);
}

static uint32_t name_user_stack(struct naming *naming, const struct raw_stack *raw) {
    uint32_t stack = table_number(&naming->user_stacks, (uintptr_t)raw);
    if (stack)
        return stack;
    if (raw->end != WALK_WHOLE)
        stack = append_marker(naming, 0, MARKER_TRUNCATED);
    for (size_t i = raw->depth; i-- > 0;) {
        uint32_t frame = name_user_frame(naming, raw->process, raw->frames[i]);
        if (i + 1 < raw->depth)
            stack = mark_call(naming, stack, raw->frames[i + 1], raw->frames[i], frame);
        stack = profile_add_stack(naming->profile, stack, frame);
    }
    if (stack)
        table_insert(&naming->user_stacks, (uintptr_t)raw)->number = stack;
    return stack;
}

static uint32_t append_kernel_stack(struct naming *naming, uint32_t stack,
                                    const struct kernel_stack *kernel) {
    for (size_t i = kernel->depth; i-- > kernel->leaf;)
        stack =
            profile_add_stack(naming->profile, stack, name_kernel_frame(naming, kernel->frames[i]));
    return stack;
}

bool name_stack(struct naming *naming, const struct thread_stacks *stacks,
                enum kernel_stack_use use, uint32_t *ret) {
    const struct raw_stack *user = raw_stack(naming, stacks->user_stack);
    const struct raw_stack *raw_kernel = raw_stack(naming, stacks->kernel_stack);
    if (!user || !raw_kernel)
        return false;
    uint32_t stack = name_user_stack(naming, user);
    uint64_t key = stacks->kernel_stack ^ ((uint64_t)stack << 2 | use);
    *ret = table_number(&naming->whole_stacks, key);
    if (!*ret) {
        struct kernel_stack kernel;
        kernel_stack_read(&naming->namer->kernel, raw_kernel, use, &kernel);
        if (raw_kernel->end != WALK_WHOLE)
            stack = append_marker(naming, stack, MARKER_OMITTED);
        *ret = append_kernel_stack(naming, stack, &kernel);
        if (*ret)
            table_insert(&naming->whole_stacks, key)->number = *ret;
    }
    return true;
}

/* Other traffic that ends a wait for an unanswered request is no cause of it. */
void name_waker(struct naming *naming, const struct thread_stacks *waker, bool is_unanswered,
                struct sample *sample) {
    const struct raw_stack *raw_kernel = raw_stack(naming, waker->kernel_stack);
    /* Only the kernel stack tells a waker from an interrupted thread. */
    if (!waker->thread || !raw_kernel)
        return;
    struct kernel_stack kernel;
    kernel_stack_read(&naming->namer->kernel, raw_kernel, KERNEL_STACK_WAKER, &kernel);
    /* An interrupt's entry may be among the frames that the kernel did not give. */
    if (kernel.context == WAKER_IS_TASK && (raw_kernel->end != WALK_WHOLE || !raw_kernel->depth))
        return;
    if (is_unanswered && kernel.context != WAKER_IS_TIMER)
        return;
    if (kernel.context != WAKER_IS_TASK) {
        bool timer = kernel.context == WAKER_IS_TIMER;
        sample->waker = name_no_thread(naming, timer ? WAKER_TIMER : WAKER_INTERRUPT);
        sample->waker_stack = append_kernel_stack(naming, 0, &kernel);
    } else if (waker->thread == HASH_OUTSIDE) {
        sample->waker = name_no_thread(naming, WAKER_OUTSIDE);
    } else {
        sample->waker = name_thread(naming, waker->thread);
        if (!name_stack(naming, waker, KERNEL_STACK_WAKER, &sample->waker_stack))
            sample->waker_stack = append_marker(naming, 0, MARKER_LOST);
    }
}
