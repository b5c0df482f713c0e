#include "resp/client_state.h"

void resp_client_begin_close(struct resp_client *client, const char *reason)
{
    cache_client_cancel(&client->cache_client);
    client->state = CLIENT_CLOSING;
    if (!client->close_reason)
        client->close_reason = reason;
}
