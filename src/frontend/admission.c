#include "frontend/admission.h"

bool admission_allows_peer(const struct config *config, const struct socket_address *peer)
{
    const struct sockaddr *address = (const struct sockaddr *)&peer->socket;
    if (address->sa_family == AF_UNIX)
        return true;
    if (networks_contain(&config->deny, address))
        return false;
    return config->allow.count ? networks_contain(&config->allow, address) : socket_is_local(peer);
}

bool admission_requires_tls(struct primary_tracker *primary, const struct socket_address *peer)
{
    struct primary_address server;
    return !socket_is_local(peer) && primary_tracker_get(primary, &server) && server.tls;
}
