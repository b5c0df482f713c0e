/* A request as bytes that name no catalog and no server process, so that they outlive both. */
#pragma once

#include "storage/owned_request.h"

/* Appends the request to `out`. This is part of the state file's format. */
void serialized_request_write(struct buffer *out, const struct request *request);
/* `serialized` is untrusted. Returns nullptr unless a client could have made the request, and
 * `catalog` caches it. */
struct owned_request *serialized_request_read(struct bytes serialized,
                                              const struct catalog *catalog);
