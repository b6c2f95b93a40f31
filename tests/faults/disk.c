// Loaded into vulcan by LD_PRELOAD. It counts the calls that change something under FAULT_ROOT, and at the one numbered
// FAULT_AT does what FAULT says: "once" fails it, "full" fails it and all later ones, "kill" ends the process.
// With "no room", files can grow only by as many bytes as have been removed.
//
// Each sync leaves in FAULT_DURABLE what it made durable, under the inode's number: a file's bytes, or a folder's entries.

#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static long calls;
static off_t room;

static int open_plainly(const char *path, int flags) { return syscall(SYS_openat, AT_FDCWD, path, flags, 0644); }

static int create_record(const char *name) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", getenv("FAULT_DURABLE"), name);
    return open_plainly(path, O_WRONLY | O_CREAT | O_TRUNC);
}

static int is_watched(const char *path) { return strncmp(path, getenv("FAULT_ROOT"), strlen(getenv("FAULT_ROOT"))) == 0; }

static const char *path_of(int fd, char *path) {
    char link[64];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[length < 0 ? 0 : length] = 0;
    return path;
}

static int fails(const char *call, const char *path) {
    if (!is_watched(path)) return 0;
    pthread_mutex_lock(&turn);
    long number = ++calls, at = atol(getenv("FAULT_AT"));
    int record = create_record(number == at ? "fault" : "count");
    dprintf(record, "%ld %s %s", number, call, path);
    close(record);
    if (number == at && strcmp(getenv("FAULT"), "kill") == 0) {
        kill(getpid(), SIGKILL);
        for (;;) pause();
    }
    pthread_mutex_unlock(&turn);
    int is_full = strcmp(getenv("FAULT"), "full") == 0;
    if (number != at && !(is_full && number > at)) return 0;
    errno = is_full ? ENOSPC : EIO;
    return 1;
}

static int fails_on(const char *call, int fd) {
    char path[PATH_MAX];
    return fails(call, path_of(fd, path));
}

// Whether there is no room for the file to reach to `end`.
static int lacks_room(int fd, off_t end) {
    char path[PATH_MAX];
    struct stat about;
    if (strcmp(getenv("FAULT"), "no room") != 0 || !is_watched(path_of(fd, path)) || fstat(fd, &about) != 0) return 0;
    off_t growth = end > about.st_size ? end - about.st_size : 0;
    if (__atomic_sub_fetch(&room, growth, __ATOMIC_SEQ_CST) >= 0) return 0;
    __atomic_add_fetch(&room, growth, __ATOMIC_SEQ_CST);
    errno = ENOSPC;
    return 1;
}

static void free_room_of(const char *path) {
    struct stat about;
    if (is_watched(path) && stat(path, &about) == 0) __atomic_add_fetch(&room, about.st_size, __ATOMIC_SEQ_CST);
}

// Left open, so that no new file gets the number of one that is removed.
static void keep_inode(const char *path) {
    if (is_watched(path)) open_plainly(path, O_PATH | O_CLOEXEC);
}

static int sync_to_record(int fd) {
    char path[PATH_MAX], name[32];
    struct stat about;
    if (fails("sync", path_of(fd, path))) return -1;
    if (!is_watched(path) || fstat(fd, &about) != 0) return 0;
    pthread_mutex_lock(&turn);
    snprintf(name, sizeof name, "%lu", (unsigned long)about.st_ino);
    int record = create_record(name);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    // Closing a second descriptor would drop POSIX locks, but vulcan's belong to the open file.
    int source = open_plainly(path, O_RDONLY);
    if (S_ISDIR(about.st_mode)) {
        DIR *folder = fdopendir(source);
        for (struct dirent *entry; (entry = readdir(folder));) {
            if (entry->d_name[0] != '.' || strlen(entry->d_name) > 2)
                dprintf(record, "%lu %d %s\n", (unsigned long)entry->d_ino, entry->d_type == DT_DIR, entry->d_name);
        }
        closedir(folder);
    } else {
        while (sendfile(record, source, NULL, 1 << 30) > 0) {}
        close(source);
    }
    close(record);
    pthread_mutex_unlock(&turn);
    return 0;
}

int fsync(int fd) { return sync_to_record(fd); }
int fdatasync(int fd) { return sync_to_record(fd); }
int ftruncate64(int fd, off64_t size) { return fails_on("resize", fd) ? -1 : syscall(SYS_ftruncate, fd, size); }
int mkdir(const char *path, mode_t mode) {
    return access(path, F_OK) != 0 && fails("mkdir", path) ? -1 : syscall(SYS_mkdirat, AT_FDCWD, path, mode);
}

ssize_t write(int fd, const void *bytes, size_t count) {
    if (lacks_room(fd, lseek(fd, 0, SEEK_CUR) + count)) return -1;
    return fails_on("write", fd) ? -1 : syscall(SYS_write, fd, bytes, count);
}

ssize_t pwrite64(int fd, const void *bytes, size_t count, off64_t at) {
    if (lacks_room(fd, at + count)) return -1;
    return fails_on("write", fd) ? -1 : syscall(SYS_pwrite64, fd, bytes, count, at);
}

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    int creates = (flags & O_CREAT) && access(path, F_OK) != 0;
    return creates && fails("create", path) ? -1 : syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

int rename(const char *from, const char *to) {
    keep_inode(to);
    return fails("rename", to) ? -1 : syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0);
}

int unlink(const char *path) {
    keep_inode(path);
    free_room_of(path);
    return fails("remove", path) ? -1 : syscall(SYS_unlinkat, AT_FDCWD, path, 0);
}

int rmdir(const char *path) {
    keep_inode(path);
    return syscall(SYS_unlinkat, AT_FDCWD, path, AT_REMOVEDIR);
}
