/* An IPv4, IPv6 or Unix socket address, and its text forms. */
#pragma once

#include <sys/socket.h>

struct socket_address {
    struct sockaddr_storage socket;
    socklen_t size;
};

/* A NUL-terminated string that is returned by value. */
struct socket_text {
    char text[128];
};

/* Copies the first `size` bytes of `source`. */
struct socket_address socket_address_from_sockaddr(const void *source, socklen_t size);
/* Builds a Unix socket address. A `path` that starts with @ is in the abstract namespace. Returns
 * false if `path` is too long. */
[[nodiscard]] bool socket_address_from_path(const char *path, struct socket_address *address);
/* The file name of a Unix socket; nullptr for an abstract socket or another address family. */
const char *socket_address_get_path(const struct socket_address *address);
/* Whether `address` is a loopback address or a Unix socket. */
bool socket_is_local(const struct socket_address *address);
/* Formats the numeric host without the port, or "local" for a Unix socket. */
struct socket_text socket_format_host(const struct socket_address *address);
/* Formats `address` as host:port, [IPv6]:port, or the path of a Unix socket. */
struct socket_text socket_format_address(const struct socket_address *address);
