/* nvcc's front end puts its process id into the private names of a file that defines no plain global one. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

pid_t getpid(void) {
  const char *same = getenv("KILN_SAME_PID");
  if (same && !strcmp(program_invocation_short_name, "cudafe++")) return atol(same) % 1000000000;
  return syscall(SYS_getpid);
}
