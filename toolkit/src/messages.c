/* Records what a program's processes send each other over TCP sockets and pipes, so that `emulate`
 * knows how their hosts are ordered. It is preloaded, and does nothing in a program that is not linked
 * with the toolkit. A record is five words: time, process, direction, stream and bytes. */
#undef _FORTIFY_SOURCE
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <netinet/in.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

extern void HcclangNote(const char *) __attribute__((weak));

static char path[PATH_MAX];
/* The toolkit's code. Its own messages are left out, as it logs the order that they give. */
static uintptr_t toolkitStart, toolkitBytes;

static int FindToolkit(struct dl_phdr_info *module, size_t size, void *address)
{
    (void)size;
    for (const ElfW(Phdr) *part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum; part++) {
        uintptr_t start = module->dlpi_addr + part->p_vaddr;
        if (part->p_type == PT_LOAD && (uintptr_t)address - start < part->p_memsz) {
            toolkitStart = start;
            toolkitBytes = part->p_memsz;
        }
    }
    return toolkitBytes != 0;
}

__attribute__((constructor)) static void Start(void)
{
    const char *folder = getenv("HCCLANG_RECORD");
    if (folder != NULL && HcclangNote != NULL && dl_iterate_phdr(FindToolkit, (void *)HcclangNote)) {
        snprintf(path, sizeof path, "%s/messages", folder);
    }
}

static uint64_t Now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

/* Names one direction of a connection alike at both ends: a pipe by its inode, and TCP by its ports.
 * Returns 0 for anything else. */
static uint64_t Stream(int fd, int isSent)
{
    struct stat status;
    if (fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode)) return 1ULL << 63 | status.st_ino;
    /* IPv4 has its port at the same offset. */
    struct sockaddr_in6 own, peer;
    socklen_t ownSize = sizeof own, peerSize = sizeof peer, typeSize = sizeof(int);
    int type = 0;
    if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &typeSize) != 0 || type != SOCK_STREAM ||
        getsockname(fd, &own, &ownSize) != 0 || (own.sin6_family != AF_INET && own.sin6_family != AF_INET6)) {
        return 0;
    }
    /* Unlike getpeername, this also answers after the peer has reset the connection. */
    peerSize = ownSize;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERNAME, &peer, &peerSize) != 0) return 0;
    uint64_t from = isSent ? own.sin6_port : peer.sin6_port, to = isSent ? peer.sin6_port : own.sin6_port;
    return from << 16 | to;
}

/* `sentAt` is 0 for a receipt. It uses only calls that a signal handler may make. */
static void Record(int fd, uint64_t sentAt, ssize_t bytes)
{
    int saved = errno;
    uint64_t record[5] = {sentAt ? sentAt : Now(), getpid(), sentAt != 0, Stream(fd, sentAt != 0), bytes};
    int file = record[3] ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (file >= 0) {
        syscall(SYS_write, file, record, sizeof record);
        close(file);
    }
    errno = saved;
}

#define RECORDED(name, isSent, flags, parameters, ...)                                                  \
    ssize_t name parameters                                                                             \
    {                                                                                                   \
        static ssize_t (*next) parameters;                                                              \
        if (next == NULL) next = (ssize_t(*) parameters)dlsym(RTLD_NEXT, #name);                        \
        int isRecorded = path[0] && (uintptr_t)__builtin_return_address(0) - toolkitStart >= toolkitBytes; \
        uint64_t sentAt = isSent && isRecorded ? Now() : 0;                                             \
        ssize_t bytes = next(__VA_ARGS__);                                                              \
        if (isRecorded && bytes > 0 && !((flags) & MSG_PEEK)) Record(fd, sentAt, bytes);                \
        return bytes;                                                                                   \
    }

RECORDED(write, 1, 0, (int fd, const void *data, size_t size), fd, data, size)
RECORDED(writev, 1, 0, (int fd, const struct iovec *parts, int count), fd, parts, count)
RECORDED(send, 1, 0, (int fd, const void *data, size_t size, int flags), fd, data, size, flags)
RECORDED(sendto, 1, 0, (int fd, const void *data, size_t size, int flags, __CONST_SOCKADDR_ARG to, socklen_t length),
    fd, data, size, flags, to, length)
RECORDED(sendmsg, 1, 0, (int fd, const struct msghdr *message, int flags), fd, message, flags)

RECORDED(read, 0, 0, (int fd, void *data, size_t size), fd, data, size)
RECORDED(readv, 0, 0, (int fd, const struct iovec *parts, int count), fd, parts, count)
RECORDED(recv, 0, flags, (int fd, void *data, size_t size, int flags), fd, data, size, flags)
RECORDED(recvfrom, 0, flags, (int fd, void *data, size_t size, int flags, __SOCKADDR_ARG from, socklen_t *length), fd,
    data, size, flags, from, length)
RECORDED(recvmsg, 0, flags, (int fd, struct msghdr *message, int flags), fd, message, flags)
/* What _FORTIFY_SOURCE turns two of those into. */
RECORDED(__read_chk, 0, 0, (int fd, void *data, size_t size, size_t room), fd, data, size, room)
RECORDED(__recv_chk, 0, flags, (int fd, void *data, size_t size, size_t room, int flags), fd, data, size, room, flags)
