/* watcher LOG COMMAND...: runs a command, and logs the inode of each file that any of its processes looks at.
 *
 * Lines: `begin` and `end` around a run that was watched whole; `o N` for a file that was opened or asked about; and
 * `s N` for one that CMake itself only asked about. It uses ptrace, which no program escapes or notices as an EINTR.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __x86_64__
#define ARCHITECTURE 0xc000003e
#else
#define ARCHITECTURE 0xc00000b7
#endif
enum { GET_SYSCALL_INFO = 0x420e, OPENAT2 = 437, IO_URING_SETUP = 425 }; /* newer than the C library's headers */
enum { ASKS = 1, FROM_A_FOLDER = 2, UNKNOWN = 4 };
struct call { uint8_t op, pad[3]; uint32_t architecture; uint64_t at, stack, number, arguments[6]; uint32_t kind; };

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define STOP(kind) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE | (kind))
#define AT(number, kind) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1), STOP(kind)
static struct sock_filter rules[] = {
    LOAD(arch), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ARCHITECTURE, 1, 0), STOP(UNKNOWN),
    LOAD(nr), AT(SYS_openat, FROM_A_FOLDER), AT(OPENAT2, FROM_A_FOLDER), AT(SYS_linkat, FROM_A_FOLDER),
    AT(SYS_execveat, FROM_A_FOLDER), AT(SYS_execve, 0),
    AT(SYS_newfstatat, ASKS | FROM_A_FOLDER), AT(SYS_statx, ASKS | FROM_A_FOLDER),
    /* Its calls could not be seen, and programs do without it. */
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, IO_URING_SETUP, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
#ifdef __x86_64__
    AT(SYS_open, 0), AT(SYS_link, 0), AT(SYS_stat, ASKS), AT(SYS_lstat, ASKS),
#endif
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
};

/* Returns whether it could tell which file. */
static int note(FILE *log, pid_t process, pid_t cmake) {
  struct call call;
  char name[4097] = "", path[4200];
  if (ptrace(GET_SYSCALL_INFO, process, sizeof call, &call) < 0) return errno == ESRCH;
  if (call.kind & UNKNOWN) return 0;
  int folder = call.kind & FROM_A_FOLDER ? (int)call.arguments[0] : AT_FDCWD;
  uintptr_t at = call.arguments[call.kind & FROM_A_FOLDER ? 1 : 0], on_its_page = 4096 - at % 4096;
  struct iovec ours = {name, 4096}, theirs[] = {{(void *)at, on_its_page}, {(void *)(at + on_its_page), at % 4096}};
  if (process_vm_readv(process, &ours, 1, theirs, 2, 0) < 0) return errno == EFAULT || errno == ESRCH;
  if (!*name) return 1; /* a file that is open already */
  if (*name == '/') sprintf(path, "/proc/%d/root%s", process, name);
  else if (folder == AT_FDCWD) sprintf(path, "/proc/%d/cwd/%s", process, name);
  else sprintf(path, "/proc/%d/fd/%d/%s", process, folder, name);
  struct stat status;
  if (stat(path, &status)) return errno != EACCES && strlen(path) < 4096;
  if (S_ISREG(status.st_mode))
    fprintf(log, "%c %ju\n", call.kind & ASKS && process == cmake ? 's' : 'o', (uintmax_t)status.st_ino);
  return 1;
}

int main(int count, char **words) {
  volatile int *watched = mmap(NULL, sizeof *watched, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  FILE *log = fopen(words[1], "ae");
  if (!log || watched == MAP_FAILED) return perror("watcher"), 125;
  fputs("begin\n", log), fflush(log);
  pid_t first = fork();
  if (!first) {
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    if (!ptrace(PTRACE_TRACEME, 0, 0, 0)) raise(SIGSTOP);
    if (*watched && (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)))
      *watched = 0;
    execvp(words[2], words + 2);
    return perror(words[2]), 127;
  }
  pid_t cmake = count > 3 && !strcmp(words[2], "cmake") && !strcmp(words[3], "-S") ? first : 0, process;
  int status = 125 << 8, is_whole = 1, has_begun = 0;
  while ((process = waitpid(-1, &status, __WALL)) > 0 && (process != first || WIFSTOPPED(status))) {
    if (!WIFSTOPPED(status)) continue;
    struct call call;
    long events = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC;
    if (!has_begun++) {
      *watched = ptrace(GET_SYSCALL_INFO, first, sizeof call, &call) > 0 && !ptrace(PTRACE_SETOPTIONS, first, 0, events);
      ptrace(*watched ? PTRACE_CONT : PTRACE_DETACH, first, 0, 0);
      continue;
    }
    if (status >> 16 == PTRACE_EVENT_SECCOMP) is_whole &= note(log, process, cmake);
    ptrace(PTRACE_CONT, process, 0, status >> 16 || WSTOPSIG(status) == SIGSTOP ? 0L : (long)WSTOPSIG(status));
  }
  if (*watched && is_whole && !ferror(log)) fputs("end\n", log);
  fclose(log);
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
