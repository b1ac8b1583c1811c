#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>

const char *driver_name = "libcuda.so";

const char *where_it_opens(const char *name) {
  struct link_map *library = dlopen(name, RTLD_NOW);
  return library ? library->l_name : dlerror();
}
