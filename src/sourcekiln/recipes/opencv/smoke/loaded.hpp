// Symbols by name, since a consumer has neither CUDA's headers nor OpenCL's.
#pragma once

#include <cstdlib>

#ifdef _WIN32
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>
// psapi.h needs windows.h first.
#include <psapi.h>

inline void *loaded_symbol(const char *name) {
  HMODULE modules[1024];
  DWORD bytes = 0;
  EnumProcessModules(GetCurrentProcess(), modules, sizeof modules, &bytes);
  for (DWORD index = 0; index < bytes / sizeof(HMODULE) && index < 1024; ++index)
    if (FARPROC found = GetProcAddress(modules[index], name)) return reinterpret_cast<void *>(found);
  return nullptr;
}
inline void load_cuda_driver() { LoadLibraryA("nvcuda.dll"); }
inline void set_unless_set(const char *name, const char *value) {
  if (!std::getenv(name)) _putenv_s(name, value);
}
#else
#include <dlfcn.h>

inline void *loaded_symbol(const char *name) { return dlsym(RTLD_DEFAULT, name); }
inline void load_cuda_driver() { dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL); }
inline void set_unless_set(const char *name, const char *value) { setenv(name, value, 0); }
#endif
