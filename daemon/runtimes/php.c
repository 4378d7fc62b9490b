#include "runtimes/runtime.h"

static void php_describe_build(UNUSED struct image *image, UNUSED struct runtime_build *build) {}

const struct runtime php_runtime = {
    .name = "php",
    .walker = WALKER_PHP,
    .symbols = LIST("zend_is_executing"),
    .describe_build = php_describe_build,
};
