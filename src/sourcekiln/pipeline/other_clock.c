/* Preloaded into the second build of `reproduce`. It moves the calendar on, so that every field of a date changes. */
#define _GNU_SOURCE
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const time_t shift = ((400 * 24 + 7) * 60 + 11) * 60 + 13;

int clock_gettime(clockid_t clock, struct timespec *now) {
  const long status = syscall(SYS_clock_gettime, clock, now);
  if (status == 0 && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE)) now->tv_sec += shift;
  return (int)status;
}

time_t time(time_t *result) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  if (result) *result = now.tv_sec;
  return now.tv_sec;
}

/* Declared here, because glibc's own declaration differs between its versions. */
struct seconds_and_micros {
  time_t seconds;
  long micros;
};

int shifted_gettimeofday(struct seconds_and_micros *now, void *zone) __asm__("gettimeofday");
int shifted_gettimeofday(struct seconds_and_micros *now, void *zone) {
  const long status = syscall(SYS_gettimeofday, now, zone);
  if (status == 0 && now) now->seconds += shift;
  return (int)status;
}
