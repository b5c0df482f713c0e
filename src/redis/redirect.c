#include "redis/redirect.h"

#include "base/memory.h"
#include "redis/protocol.h"

constexpr int MAX_REDIRECTS = 4;

struct cluster_request {
    struct redis_cluster *cluster;
    struct redis_node *node; /* where it was last sent */
    unsigned slot;
    unsigned redirect_count;
    redis_callback *callback;
    void *argument;
    size_t size;
    char command[];
};

/* Parses "MOVED 3999 10.0.0.7:6381". An empty host means the host that replied. */
static struct redis_node *find_target(const struct cluster_request *request, const char *error)
{
    const char *space = strrchr(error, ' ');
    const char *colon = space ? strrchr(space, ':') : nullptr;
    long port = colon ? strtol(colon + 1, nullptr, 10) : 0;
    if (port < 1 || port > UINT16_MAX || space[1] == '?')
        return nullptr;
    char *host = memory_copy(space + 1, colon - space - 1);
    struct redis_endpoint endpoint = {*host ? host : redis_node_get_endpoint(request->node)->host,
                                      (uint16_t)port};
    struct redis_node *target = redis_cluster_ensure_node(request->cluster, &endpoint);
    free(host);
    return target;
}

static void on_reply(void *argument, const redisReply *reply);

static void send_request(struct cluster_request *request, struct redis_node *node)
{
    request->node = node;
    redis_node_send_encoded(node, (struct bytes){request->command, request->size}, on_reply,
                            request);
}

/* Returns whether the command was sent to another node. */
static bool follow_redirect(struct cluster_request *request, const redisReply *reply)
{
    bool has_moved = redis_reply_is_error(reply, "MOVED");
    if (!has_moved && !redis_reply_is_error(reply, "ASK"))
        return false;
    struct redis_node *target = find_target(request, reply->str);
    if (target && has_moved)
        redis_cluster_move_slot(request->cluster, request->slot, target);
    if (!redis_node_is_ready(target) || request->redirect_count++ == MAX_REDIRECTS)
        return false;
    if (!has_moved) {
        struct bytes asking = bytes_from_string("ASKING");
        redis_node_send_command(target, &asking, 1, nullptr, nullptr);
    }
    send_request(request, target);
    return true;
}

static void on_reply(void *argument, const redisReply *reply)
{
    struct cluster_request *request = argument;
    if (reply && follow_redirect(request, reply))
        return;
    if (request->callback)
        request->callback(request->argument, reply);
    free(request);
}

bool redis_send_to_cluster(struct redis_cluster *cluster, struct bytes key, struct bytes command,
                           redis_callback *callback, void *argument)
{
    unsigned slot = redis_compute_slot(key);
    struct redis_node *master = redis_cluster_get_master(cluster, slot);
    if (!redis_node_is_ready(master))
        return false;
    struct cluster_request *request = memory_resize(nullptr, sizeof *request + command.size);
    *request = (struct cluster_request){.cluster = cluster,
                                        .slot = slot,
                                        .callback = callback,
                                        .argument = argument,
                                        .size = command.size};
    memcpy(request->command, command.data, command.size);
    send_request(request, master);
    return true;
}
