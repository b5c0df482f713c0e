/* Addresses to listen on, and the networks that clients may come from. */
#include "config/address.h"

#include "base/memory.h"
#include "config/text.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
#include <sys/un.h>

constexpr int IPV4_MAPPED_BITS = 96;

/* Parses a decimal number from 0 to `maximum`. Returns -1 otherwise. */
static long read_number(const char *text, long maximum)
{
    if (!*text || text[strspn(text, "0123456789")])
        return -1;
    long number = strtol(text, nullptr, 10);
    return number <= maximum ? number : -1;
}

bool addresses_contain(const struct listen_addresses *addresses,
                       const struct listen_address *address)
{
    for (size_t i = 0; i < addresses->count; i++) {
        if (strcmp(addresses->items[i].text, address->text) == 0)
            return true;
    }
    return false;
}

/* Adds the socket address, unless `addresses` already has it. */
static void add_address(struct listen_addresses *addresses, const void *socket, socklen_t size)
{
    struct listen_address address = {.address = socket_address_from_sockaddr(socket, size)};
    address.text = memory_copy_string(socket_format_address(&address.address).text);
    if (addresses_contain(addresses, &address))
        free(address.text);
    else
        *ARRAY_PUSH(addresses->items, addresses->count) = address;
}

static char *format_port_error(const char *port)
{
    return memory_format("\"%s\" is not a port; expected 1 to 65535", port);
}

/* DIRECTORY:PORT is the socket that libpq looks for with that host and port. */
static char *add_unix_address(struct listen_addresses *addresses, const char *item)
{
    struct sockaddr_un socket = {.sun_family = AF_UNIX};
    const char *colon = strchr(strrchr(item, '/'), ':');
    long port = colon ? read_number(colon + 1, UINT16_MAX) : 0;
    if (colon && port < 1)
        return format_port_error(colon + 1);
    int size = colon ? snprintf(socket.sun_path, sizeof socket.sun_path, "%.*s/.s.PGSQL.%ld",
                                (int)(colon - item) - (colon[-1] == '/'), item, port)
                     : snprintf(socket.sun_path, sizeof socket.sun_path, "%s", item);
    if ((size_t)size >= sizeof socket.sun_path)
        return memory_format("%s is too long for a socket path, which has at most %zu bytes", item,
                             sizeof socket.sun_path - 1);
    add_address(addresses, &socket, sizeof socket);
    return nullptr;
}

/* Adds every address of `host`, or of all interfaces for "*", in each configured address family. */
static char *resolve_host(struct listen_addresses *addresses, const char *host, const char *port)
{
    bool numeric = strchr(host, ':') || !host[strspn(host, "0123456789.")];
    struct addrinfo *results, hints = {.ai_socktype = SOCK_STREAM};
    hints.ai_flags = AI_PASSIVE | AI_NUMERICSERV | (numeric ? AI_NUMERICHOST : AI_ADDRCONFIG);
    int status = getaddrinfo(strcmp(host, "*") == 0 ? nullptr : host, port, &hints, &results);
    if (status != 0)
        return numeric ? memory_format("\"%s\" is not an IP address", host)
                       : memory_format("cannot resolve \"%s\": %s", host, gai_strerror(status));
    for (const struct addrinfo *found = results; found; found = found->ai_next)
        add_address(addresses, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(results);
    return nullptr;
}

static char *add_tcp_addresses(struct listen_addresses *addresses, char *item)
{
    char *colon = strrchr(item, ':');
    bool bracketed = colon && item[0] == '[' && colon[-1] == ']';
    if (!colon || colon == item || (!bracketed && strchr(item, ':') != colon))
        return memory_format("\"%s\" is not host:port, [IPv6]:port, *:port, /directory:port or "
                             "the absolute path of a socket",
                             item);
    if (read_number(colon + 1, UINT16_MAX) < 1)
        return format_port_error(colon + 1);
    colon[-(int)bracketed] = '\0';
    return resolve_host(addresses, item + bracketed, colon + 1);
}

static char *parse_addresses(const struct option_spec *, const char *text, void *field)
{
    struct listen_addresses *addresses = field;
    char *error = nullptr;
    for (struct bytes list = bytes_from_string(text), item;
         !error && text_next_item(&list, &item);) {
        size_t previous_count = addresses->count;
        char *copy = memory_copy(item.data, item.size);
        error =
            copy[0] == '/' ? add_unix_address(addresses, copy) : add_tcp_addresses(addresses, copy);
        if (!error && addresses->count == previous_count)
            error = memory_format("%.*s is listed twice", (int)item.size, item.data);
        free(copy);
    }
    return error;
}

static void release_addresses(void *field)
{
    struct listen_addresses *addresses = field;
    for (size_t i = 0; i < addresses->count; i++)
        free(addresses->items[i].text);
    free(addresses->items);
}

static void map_ipv4(struct in_addr ipv4, unsigned char mapped[16])
{
    memset(mapped, 0, 10);
    memset(mapped + 10, 0xff, 2);
    memcpy(mapped + 12, &ipv4, 4);
}

static bool read_network(char *text, struct network *network)
{
    const char *host = strsep(&text, "/");
    struct in_addr ipv4;
    long mapped_bits = 0;
    if (inet_pton(AF_INET, host, &ipv4) == 1) {
        map_ipv4(ipv4, network->address);
        mapped_bits = IPV4_MAPPED_BITS;
    } else if (inet_pton(AF_INET6, host, network->address) != 1) {
        return false;
    }
    long bits = text ? read_number(text, 128 - mapped_bits) : 128 - mapped_bits;
    network->bits = (unsigned)(mapped_bits + bits);
    return bits >= 0;
}

static char *parse_networks(const struct option_spec *, const char *text, void *field)
{
    struct networks *networks = field;
    char *error = nullptr;
    for (struct bytes list = bytes_from_string(text), item;
         !error && text_next_item(&list, &item);) {
        char *copy = memory_copy(item.data, item.size);
        if (!read_network(copy, ARRAY_PUSH(networks->items, networks->count)))
            error = memory_format("\"%.*s\" is not an address or a network such as 10.0.0.0/8 or "
                                  "fd00::/8",
                                  (int)item.size, item.data);
        free(copy);
    }
    return error;
}

static void release_networks(void *field)
{
    free(((struct networks *)field)->items);
}

static bool network_contains(const struct network *network, const unsigned char address[16])
{
    unsigned byte_count = network->bits / 8, bit_count = network->bits % 8;
    return memcmp(network->address, address, byte_count) == 0 &&
           (bit_count == 0 ||
            (network->address[byte_count] ^ address[byte_count]) >> (8 - bit_count) == 0);
}

bool networks_contain(const struct networks *networks, const struct sockaddr *address)
{
    unsigned char ipv6[16];
    if (address->sa_family == AF_INET)
        map_ipv4(((const struct sockaddr_in *)address)->sin_addr, ipv6);
    else if (address->sa_family == AF_INET6)
        memcpy(ipv6, &((const struct sockaddr_in6 *)address)->sin6_addr, sizeof ipv6);
    else
        return false;
    for (size_t i = 0; i < networks->count; i++) {
        if (network_contains(&networks->items[i], ipv6))
            return true;
    }
    return false;
}

static void show_addresses(const struct option_spec *, const void *field, struct buffer *text)
{
    const struct listen_addresses *addresses = field;
    for (size_t i = 0; i < addresses->count; i++)
        buffer_format(text, "%s%s", i > 0 ? ", " : "", addresses->items[i].text);
}

static void show_networks(const struct option_spec *, const void *field, struct buffer *text)
{
    const struct networks *networks = field;
    for (size_t i = 0; i < networks->count; i++) {
        const struct network *network = &networks->items[i];
        struct in6_addr ipv6;
        memcpy(&ipv6, network->address, sizeof ipv6);
        bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(&ipv6) && network->bits >= IPV4_MAPPED_BITS;
        unsigned mapped_bits = is_ipv4 ? IPV4_MAPPED_BITS : 0;
        char host[INET6_ADDRSTRLEN];
        inet_ntop(is_ipv4 ? AF_INET : AF_INET6, network->address + mapped_bits / 8, host,
                  sizeof host);
        buffer_format(text, "%s%s/%u", i > 0 ? ", " : "", host, network->bits - mapped_bits);
    }
}

const struct option_type type_addresses = {sizeof(struct listen_addresses), parse_addresses,
                                           show_addresses, .release = release_addresses};
const struct option_type type_networks = {sizeof(struct networks), parse_networks, show_networks,
                                          .release = release_networks};
