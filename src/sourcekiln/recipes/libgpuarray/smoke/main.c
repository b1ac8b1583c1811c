/* Usage: libgpuarray-smoke BACKEND. A clean build proves nothing here: all its libraries are opened at run time. */
#include <dlfcn.h>
#include <gpuarray/buffer.h>
#include <gpuarray/error.h>
#include <gpuarray/kernel.h>
#include <gpuarray/types.h>
#include <string.h>

#include "kiln_check.h"

enum { COUNT = 4096, THRESHOLD = 100 };

static const char *kernel_source =
    "#include \"cluda.h\"\n"
    "KERNEL void threshold(GLOBAL_MEM ga_int *values, ga_int count, ga_int limit) {\n"
    "  for (ga_int i = GID_0 * LDIM_0 + LID_0; i < count; i += GDIM_0 * LDIM_0)\n"
    "    values[i] = values[i] > limit ? 255 : 0;\n"
    "}\n";

static int failed(const char *name, gpucontext *context, int error) {
  return error != GA_NO_ERROR && !kiln_check(name, 0, gpucontext_error(context, error));
}

/* Asked of the driver itself, so that a library that cannot load it fails, and does not look like a missing device. */
static int machine_has_device(int cuda) {
  void *driver = dlopen(cuda ? "libcuda.so.1" : "libOpenCL.so.1", RTLD_NOW);
  if (!driver && !cuda) driver = dlopen("libOpenCL.so", RTLD_NOW);
  if (!driver) return 0;
  if (cuda) return ((int (*)(unsigned))dlsym(driver, "cuInit"))(0) == 0;
  unsigned platforms = 0;
  ((int (*)(unsigned, void *, unsigned *))dlsym(driver, "clGetPlatformIDs"))(0, NULL, &platforms);
  return platforms > 0;
}

static gpucontext *open_device(const char *backend, int cuda) {
  gpucontext_props *properties;
  gpucontext *context;
  char name[256];
  if (failed("device", NULL, gpucontext_props_new(&properties))) return NULL;
  cuda ? gpucontext_props_cuda_dev(properties, 0) : gpucontext_props_opencl_dev(properties, 0, 0);
  if (failed("device", NULL, gpucontext_init(&context, backend, properties))) return NULL;
  if (failed("device", context, gpucontext_property(context, GA_CTX_PROP_DEVNAME, name))) return NULL;
  kiln_check("device", 1, name);
  return context;
}

static void check_threshold(gpucontext *context) {
  static int values[COUNT], results[COUNT];
  int count = COUNT, limit = THRESHOLD, error = GA_NO_ERROR, wrong = 0;
  const int types[] = {GA_BUFFER, GA_INT, GA_INT};
  size_t groups = 0, group_size = 0;
  char *log = NULL, detail[80];
  GpuKernel kernel;
  for (int i = 0; i < COUNT; ++i) values[i] = i * 37 % 256;

  error = GpuKernel_init(&kernel, context, 1, &kernel_source, NULL, "threshold", 3, types, 0, &log);
  if (!kiln_check("kernel", !error, !error ? "compiled for the device" : log ? log : gpucontext_error(context, error)))
    return;
  gpudata *buffer = gpudata_alloc(context, sizeof values, values, GA_BUFFER_INIT, &error);
  void *arguments[] = {buffer, &count, &limit};
  if (failed("threshold", context, error) ||
      failed("threshold", context, GpuKernel_sched(&kernel, COUNT, &groups, &group_size)) ||
      failed("threshold", context, GpuKernel_call(&kernel, 1, &groups, &group_size, 0, arguments)) ||
      failed("threshold", context, gpudata_read(results, buffer, 0, sizeof results)))
    return;
  for (int i = 0; i < COUNT; ++i) wrong += results[i] != (values[i] > THRESHOLD ? 255 : 0);
  snprintf(detail, sizeof detail, "%d of %d values differ from a plain loop", wrong, COUNT);
  kiln_check("threshold", wrong == 0, detail);
}

int main(int argc, char **argv) {
  const char *backend = argc > 1 ? argv[1] : "opencl";
  const int cuda = strcmp(backend, "cuda") == 0;
  if (!machine_has_device(cuda)) {
    const char *names[] = {"device", "kernel", "threshold"};
    for (int i = 0; i < 3; ++i) kiln_no_device(names[i], cuda ? "no CUDA device" : "no OpenCL device");
    return 0;
  }
  gpucontext *context = open_device(backend, cuda);
  if (context) check_threshold(context);
  return kiln_failures != 0;
}
