#include "runtimes/runtime.h"

static void golang_describe_build(UNUSED struct image *image, UNUSED struct runtime_build *build) {}

const struct runtime golang_runtime = {
    .name = "golang",
    .walker = WALKER_NONE,
    .symbols = LIST("runtime.allgptr"),
    .describe_build = golang_describe_build,
};
