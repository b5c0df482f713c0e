/* Formats metrics in Prometheus's text exposition format. */
#pragma once

#include "base/buffer.h"
#include "base/json.h"

/* `tree` is the result of metrics_read. */
void metrics_write_text(struct buffer *out, const cJSON *tree);
