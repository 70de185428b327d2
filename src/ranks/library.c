#include "ranks/library.h"

#include <dlfcn.h>
#include <string.h>

void *library_load(void *functions, const char *file, const char *const *names, error *err)
{
    void *library = dlopen(file, RTLD_NOW | RTLD_GLOBAL); /* for its own plug-ins */
    for (size_t i = 0; library && names[i]; i++) {
        void *function = dlsym(library, names[i]);
        memcpy((char *)functions + i * sizeof function, &function, sizeof function);
        if (!function) library = NULL;
    }
    if (!library) error_set(err, "%s", dlerror());
    return library;
}
