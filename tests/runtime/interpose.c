// Preloaded into one process, it meddles with the calls that match a rule. The rule is in the file $INTERPOSE_RULE,
// which the test maps too, so changing it needs neither the GIL nor a descriptor of that process.
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

// These two are repeated in interposer.py.
enum action { NOTHING, HOLD_OPEN, HOLD_FSYNC, NOT_FOUND, EMPTY };
static struct {
    _Atomic int action, spared, matches;
    char pattern[PATH_MAX];
} *rule;

__attribute__((constructor)) static void map_rule(void) {
    int file = syscall(SYS_openat, AT_FDCWD, getenv("INTERPOSE_RULE"), O_RDWR);
    if (file < 0) return;
    rule = mmap(NULL, sizeof *rule, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
}

// With no name, it is about the descriptor's own path.
static int applies(enum action action, int descriptor, const char *name) {
    if (!rule || rule->action != (int)action) return 0;
    char link[32], path[2 * PATH_MAX] = "";
    ssize_t length = 0;
    if (!name || (name[0] != '/' && descriptor != AT_FDCWD)) {
        snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
        if ((length = readlink(link, path, PATH_MAX)) < 0) return 0;
    }
    if (name) snprintf(path + length, PATH_MAX, "%s%s", length ? "/" : "", name);
    return fnmatch(rule->pattern, path, FNM_EXTMATCH) == 0;
}

static void hold(enum action action, int descriptor, const char *name) {
    if (!applies(action, descriptor, name)) return;
    rule->matches++;
    while (rule->action == (int)action) usleep(2000);
}

static int strikes_once(enum action action, int folder, const char *name) {
    return applies(action, folder, name) && rule->matches++ == rule->spared;
}

static int meddle(int folder, const char *name, int flags, va_list rest) {
    mode_t mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    hold(HOLD_OPEN, folder, name);
    if (strikes_once(NOT_FOUND, folder, name)) return errno = ENOENT, -1;
    if (strikes_once(EMPTY, folder, name)) return memfd_create("empty", MFD_CLOEXEC);
    return syscall(SYS_openat, folder, name, flags, mode);
}

#define OPENER(function, folder, ...)                     \
    int function(__VA_ARGS__, int flags, ...) {           \
        va_list rest;                                     \
        va_start(rest, flags);                            \
        int opened = meddle(folder, name, flags, rest);   \
        va_end(rest);                                     \
        return opened;                                    \
    }

OPENER(open, AT_FDCWD, const char *name)
OPENER(open64, AT_FDCWD, const char *name)
OPENER(openat, folder, int folder, const char *name)
OPENER(openat64, folder, int folder, const char *name)

DIR *opendir(const char *name) {
    hold(HOLD_OPEN, AT_FDCWD, name);
    return ((DIR *(*)(const char *))dlsym(RTLD_NEXT, "opendir"))(name);
}

int fsync(int file) {
    hold(HOLD_FSYNC, file, NULL);
    return syscall(SYS_fsync, file);
}

int fdatasync(int file) {
    hold(HOLD_FSYNC, file, NULL);
    return syscall(SYS_fdatasync, file);
}
