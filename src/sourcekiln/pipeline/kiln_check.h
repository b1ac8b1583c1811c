/* For smoke programs: one call for each check, and `return kiln_failures != 0;` at the end. */
#ifndef KILN_CHECK_H
#define KILN_CHECK_H

#include <stdio.h>

static int kiln_failures = 0;

static inline void kiln_report(const char *status, const char *name, const char *detail) {
  printf("kiln-check %s %s: ", status, name);
  for (; *detail; ++detail) putchar(*detail == '\n' ? ' ' : *detail);
  putchar('\n');
  fflush(stdout);
}

static inline int kiln_check(const char *name, int passed, const char *detail) {
  kiln_failures += !passed;
  kiln_report(passed ? "passed" : "failed", name, detail);
  return passed;
}

/* The check needs an accelerator that this machine lacks. --require-device makes it a failure. */
static inline void kiln_no_device(const char *name, const char *detail) { kiln_report("no-device", name, detail); }

static inline void kiln_not_run(const char *name, const char *detail) { kiln_report("not-run", name, detail); }

#endif
