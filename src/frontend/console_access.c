#include "frontend/console_access.h"

#include "protocol/codec.h"
#include "protocol/message_types.h"

#include <unistd.h>

#define CONSOLE_DATABASE "seawall"

bool console_access_is_requested(const struct login *login)
{
    return strcmp(login->startup.database, CONSOLE_DATABASE) == 0 &&
           strcmp(login->settings->server_options->database, CONSOLE_DATABASE) != 0;
}

bool console_access_accept_local_admin(struct login *login)
{
    uid_t user;
    if (login->peer.socket.ss_family != AF_UNIX ||
        !socket_get_peer_user(login->client->socket, &user) || (user != 0 && user != geteuid()))
        return false;
    login->is_console_admin = true;
    login_accept(login);
    return true;
}

void console_access_authorize(struct login *login)
{
    const struct config *config = login->settings->config;
    const char *user = login->startup.user;
    wire_add_empty_message(&login->server->out, PqMsg_Terminate);
    stream_flush(login->server);
    stream_free(login->server);
    login->server = nullptr;
    login->is_console_admin = names_contain(&config->admin_users, user);
    if (login->is_console_admin || names_contain(&config->stats_users, user))
        login_accept(login);
    else
        login_refuse(login, "42501", "List the user in admin_users or stats_users.",
                     "user \"%s\" may not use Seawall's console", user);
}
