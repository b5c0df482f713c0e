#include "base/socket_address.h"

#include <netdb.h>
#include <netinet/in.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>

struct socket_address socket_address_from_sockaddr(const void *source, socklen_t size)
{
    struct socket_address address = {.size = size};
    memcpy(&address.socket, source, size);
    return address;
}

bool socket_address_from_path(const char *path, struct socket_address *address)
{
    struct sockaddr_un local = {.sun_family = AF_UNIX};
    size_t size = strlen(path);
    if (size >= sizeof local.sun_path)
        return false;
    bool abstract = path[0] == '@';
    memcpy(local.sun_path + abstract, path + abstract, size - abstract);
    *address = (struct socket_address){
        .size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + size + !abstract)};
    memcpy(&address->socket, &local, sizeof local);
    return true;
}

const char *socket_address_get_path(const struct socket_address *address)
{
    const char *path = ((const struct sockaddr_un *)&address->socket)->sun_path;
    return address->socket.ss_family == AF_UNIX && *path ? path : nullptr;
}

bool socket_is_local(const struct socket_address *address)
{
    const struct in6_addr *ipv6 = &((const struct sockaddr_in6 *)&address->socket)->sin6_addr;
    const struct in_addr *ipv4 = &((const struct sockaddr_in *)&address->socket)->sin_addr;
    if (address->socket.ss_family == AF_INET)
        return ntohl(ipv4->s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    if (address->socket.ss_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(ipv6) ||
               (IN6_IS_ADDR_V4MAPPED(ipv6) && ipv6->s6_addr[12] == IN_LOOPBACKNET);
    return address->socket.ss_family == AF_UNIX;
}

struct socket_text socket_format_host(const struct socket_address *address)
{
    struct socket_text host = {"local"};
    if (address->socket.ss_family != AF_UNIX &&
        getnameinfo((const struct sockaddr *)&address->socket, address->size, host.text,
                    sizeof host.text, nullptr, 0, NI_NUMERICHOST) != 0)
        return (struct socket_text){"unknown"};
    return host;
}

struct socket_text socket_format_address(const struct socket_address *address)
{
    struct socket_text result;
    if (address->socket.ss_family == AF_UNIX) {
        const char *path = ((const struct sockaddr_un *)&address->socket)->sun_path;
        snprintf(result.text, sizeof result.text, "%s%s", *path ? "" : "@", path + !*path);
    } else if (address->socket.ss_family == AF_INET6) {
        snprintf(result.text, sizeof result.text, "[%.100s]:%u", socket_format_host(address).text,
                 ntohs(((const struct sockaddr_in6 *)&address->socket)->sin6_port));
    } else {
        snprintf(result.text, sizeof result.text, "%.100s:%u", socket_format_host(address).text,
                 ntohs(((const struct sockaddr_in *)&address->socket)->sin_port));
    }
    return result;
}
