#include "admin/http_routes.h"

#include "admin/metrics.h"
#include "admin/metrics_text.h"
#include "admin/show_keys.h"
#include "base/hash.h"
#include "base/memory.h"

#include <event2/buffer.h>
#include <openssl/evp.h>
#include <stdio.h>

#define PLAIN_TEXT "text/plain; charset=utf-8"

constexpr int STATUS_UNAUTHORIZED = 401;
constexpr int STATUS_FORBIDDEN = 403;

static const char status_html[] =
#include "admin/status.html.inc"
    ;
static const char status_css[] =
#include "admin/status.css.inc"
    ;
static const char status_js[] =
#include "admin/status.js.inc"
    ;

static void add_header(struct evhttp_request *request, const char *name, const char *value)
{
    evhttp_add_header(evhttp_request_get_output_headers(request), name, value);
}

static void send_reply(struct evhttp_request *request, int status, const char *content_type,
                       const char *body)
{
    char size[32];
    snprintf(size, sizeof size, "%zu", strlen(body));
    add_header(request, "Content-Type", content_type);
    add_header(request, "Content-Length", size);
    add_header(request, "Cache-Control", "no-store");
    add_header(request, "X-Content-Type-Options", "nosniff");
    add_header(request, "Content-Security-Policy",
               "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'");
    if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
        evbuffer_add(evhttp_request_get_output_buffer(request), body, strlen(body));
    evhttp_send_reply(request, status, nullptr, nullptr);
}

/* Takes ownership of `tree`. */
static void send_json_reply(struct evhttp_request *request, cJSON *tree)
{
    char *text = cJSON_PrintUnformatted(tree);
    send_reply(request, HTTP_OK, "application/json", text);
    free(text);
    cJSON_Delete(tree);
}

static void serve_readiness(struct evhttp_request *request, struct daemon_handle *daemon)
{
    bool is_ready = daemon->is_ready(daemon);
    send_reply(request, is_ready ? HTTP_OK : HTTP_SERVUNAVAIL, PLAIN_TEXT,
               is_ready ? "ready\n" : "not ready\n");
}

static void serve_metrics(struct evhttp_request *request, struct daemon_handle *daemon)
{
    struct buffer text = {};
    cJSON *tree = metrics_read(daemon);
    metrics_write_text(&text, tree);
    send_reply(request, HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", buffer_string(&text));
    cJSON_Delete(tree);
    buffer_free(&text);
}

static void serve_metrics_json(struct evhttp_request *request, struct daemon_handle *daemon)
{
    send_json_reply(request, metrics_read(daemon));
}

/* Checks Basic authentication. The user name is ignored. */
static bool has_password(struct evhttp_request *request, const char *password)
{
    static const char scheme[] = "Basic ";
    const char *header =
        evhttp_find_header(evhttp_request_get_input_headers(request), "Authorization");
    if (!header || strncasecmp(header, scheme, strlen(scheme)) != 0)
        return false;
    struct bytes encoded = bytes_from_string(header + strlen(scheme));
    char *credentials = memory_new(encoded.size + 1);
    int size = EVP_DecodeBlock((unsigned char *)credentials, (const unsigned char *)encoded.data,
                               (int)encoded.size);
    const char *colon = size > 0 ? strchr(credentials, ':') : nullptr;
    struct digest expected = hash_digest(bytes_from_string(password));
    bool matches = colon && digest_matches(&expected, bytes_from_string(colon + 1));
    free(credentials);
    return matches;
}

static void add_keys(cJSON *tree, struct daemon_handle *daemon, const char *name,
                     void (*show)(struct command_context *context))
{
    show(&(struct command_context){.daemon = daemon, .rows = cJSON_AddArrayToObject(tree, name)});
}

static void serve_keys(struct evhttp_request *request, struct daemon_handle *daemon)
{
    const char *password = daemon->config->http_password;
    if (!password) {
        send_reply(request, STATUS_FORBIDDEN, PLAIN_TEXT,
                   "keys are shown only if the configuration has an http_password\n");
    } else if (!has_password(request, password)) {
        add_header(request, "WWW-Authenticate", "Basic realm=\"Seawall\", charset=\"UTF-8\"");
        send_reply(request, STATUS_UNAUTHORIZED, PLAIN_TEXT,
                   "that is not the configured http_password\n");
    } else {
        cJSON *tree = cJSON_CreateObject();
        add_keys(tree, daemon, "hot", show_hot_keys);
        add_keys(tree, daemon, "absent", show_absent_keys);
        add_keys(tree, daemon, "refused", show_refused_keys);
        send_json_reply(request, tree);
    }
}

/* A route has either a `serve` function, or a constant `content_type` and `body`. */
static const struct route {
    const char *path;
    void (*serve)(struct evhttp_request *request, struct daemon_handle *daemon);
    const char *content_type;
    const char *body;
} routes[] = {
    {"/healthz", .content_type = PLAIN_TEXT, .body = "ok\n"},
    {"/readyz", .serve = serve_readiness},
    {"/metrics", .serve = serve_metrics},
    {"/metrics.json", .serve = serve_metrics_json},
    {"/keys.json", .serve = serve_keys},
    {"/", .content_type = "text/html; charset=utf-8", .body = status_html},
    {"/status.css", .content_type = "text/css; charset=utf-8", .body = status_css},
    {"/status.js", .content_type = "text/javascript; charset=utf-8", .body = status_js},
};

void http_route_request(struct evhttp_request *request, void *daemon)
{
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    for (const struct route *route = routes; path && route < routes + COUNT_OF(routes); route++) {
        if (strcmp(path, route->path) != 0)
            continue;
        if (route->serve)
            route->serve(request, daemon);
        else
            send_reply(request, HTTP_OK, route->content_type, route->body);
        return;
    }
    send_reply(request, HTTP_NOTFOUND, PLAIN_TEXT, "no such page\n");
}
