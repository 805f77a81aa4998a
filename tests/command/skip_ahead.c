// Preloaded into one process, it puts that process's monotonic clock ahead by a second for each byte in $SKIP_AHEAD.
#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now) {
    struct stat file;
    int failed = syscall(SYS_clock_gettime, clock, now);
    if (!failed && clock == CLOCK_MONOTONIC && stat(getenv("SKIP_AHEAD"), &file) == 0) now->tv_sec += file.st_size;
    return failed;
}
