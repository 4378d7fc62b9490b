#include "runtimes/runtime.h"

static void ruby_describe_build(UNUSED struct image *image, UNUSED struct runtime_build *build) {}

const struct runtime ruby_runtime = {
    .name = "ruby",
    .walker = WALKER_RUBY,
    .symbols = LIST("rb_profile_frames"),
    .describe_build = ruby_describe_build,
};
