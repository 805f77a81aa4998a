/* The system calls of the protocol, with nothing decided, checked or parsed. */
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char DRAFT[] = ".next/floor", ENTRY[] = ".floor";
static int directory, spare;
static char entry[400], other[4096];
static _Alignas(8) char names[16384];

static int prepare(void) {
    unlinkat(directory, DRAFT, 0);
    return spare = openat(directory, DRAFT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

static int publish(void) {
    if (spare < 0 && prepare() < 0) return -1;
    if (write(spare, entry, sizeof entry) < 0 || close(spare) < 0) return -1;
    spare = -1;
    return renameat2(directory, DRAFT, directory, ENTRY, RENAME_EXCHANGE);
}

int floor_open(int ledger) {
    directory = ledger;
    close(openat(directory, ENTRY, O_WRONLY | O_CREAT, 0600));
    return prepare();
}

int floor_acquire(void) {
    if (publish() < 0) return -1;
    lseek(directory, 0, SEEK_SET);
    while (syscall(SYS_getdents64, directory, names, sizeof names) > 0) {}
    return 0;
}

/* For when every other owner has changed its entry, and each must be read. */
int floor_acquire_and_read(void) {
    if (publish() < 0) return -1;
    lseek(directory, 0, SEEK_SET);
    for (long size; (size = syscall(SYS_getdents64, directory, names, sizeof names)) > 0;) {
        for (struct dirent64 *found = (void *)names; (char *)found < names + size;) {
            if (strstr(found->d_name, ".held")) {
                int file = openat(directory, found->d_name, O_RDONLY);
                if (read(file, other, sizeof other) < 0 || close(file) < 0) return -1;
            }
            found = (void *)((char *)found + found->d_reclen);
        }
    }
    return 0;
}

int floor_release(void) { return publish() < 0 ? -1 : prepare(); }

int floor_close(void) { return close(spare); }
