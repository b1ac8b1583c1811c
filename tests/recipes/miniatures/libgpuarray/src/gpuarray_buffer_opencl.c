#include "cluda_opencl.h.c"
