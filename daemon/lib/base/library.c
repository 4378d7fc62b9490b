#include "base/library.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "base/log.h"

int library_load(const char *const *files, const char *const *functions, void *ret) {
    void *library = NULL;
    for (size_t i = 0; !library && files[i]; i++)
        library = dlopen(files[i], RTLD_NOW);
    for (size_t i = 0; library; i++) {
        if (!functions[i])
            return 0;
        void *function = dlsym(library, functions[i]);
        if (!function)
            break;
        memcpy((char *)ret + i * sizeof(function), &function, sizeof(function));
    }
    return log_refusal(-ELIBACC, "%s (install the package that has %s)", dlerror(), files[0]);
}
