#include "resp/prefetch.h"

#include "resp/commands.h"

#include <stdlib.h>

constexpr size_t MAX_COMMAND_SIZE = 64 * 1024;

static bool prefetch_command_keys(struct resp_client *client, const struct resp_command *command,
                                  const struct buffer *input, size_t first_index)
{
    for (size_t i = first_index; i < command->count; i++)
        if (!key_lookup_prefetch(client->key_lookup, &client->cache_client,
                                 resp_get_argument(command, input, i)))
            return false;
    return true;
}

/* Only an array can be parsed twice: an inline command is unquoted in place. */
static bool parse_read_command(struct resp_command *command, struct buffer *input)
{
    if (*buffer_bytes(input).data != '*' ||
        resp_parse_command(command, input, MAX_COMMAND_SIZE) != RESP_COMPLETE || command->count < 2)
        return false;
    return resp_command_reads_keys(resp_get_argument(command, input, 0));
}

void resp_prefetch_keys(struct resp_client *client)
{
    struct buffer input = client->stream->in;
    if (!prefetch_command_keys(client, &client->command, &input, client->processed_key_count + 2))
        return;
    struct resp_command next = {};
    buffer_consume(&input, client->command.size);
    while (buffer_size(&input) > 0 && parse_read_command(&next, &input) &&
           prefetch_command_keys(client, &next, &input, 1))
        resp_consume_command(&next, &input);
    free(next.arguments);
}
