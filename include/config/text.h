/* Small operations on the text of a configuration file. */
#pragma once

#include "base/buffer.h"

struct bytes text_trim(struct bytes text);
struct bytes text_skip_byte_order_mark(struct bytes text);
/* Whether `text` is `word`, in any letter case. */
bool text_equals_ignore_case(struct bytes text, const char *word);
/* Consumes the next comma-separated item of `list`, trimmed. Returns false at the end. */
bool text_next_item(struct bytes *list, struct bytes *item);
/* Checks a `list` that parsed as the single `item`. A quoted item that contains a comma is
 * ambiguous, since the quotes could enclose a list, so it needs a trailing comma. Returns nullptr,
 * or an error message that the caller frees. */
char *text_check_only_item(const char *list, const char *item);
/* Consumes a quoted string from `text`, whose first byte is the quote, and appends it to `content`.
 * A doubled quote stands for one. Returns false if the closing quote is missing. */
bool text_consume_quoted(struct bytes *text, struct buffer *content);
/* Consumes one code point from `text`, which is not empty. Returns -1 for invalid UTF-8. */
long text_next_character(struct bytes *text);
/* White space of any script, a zero-width character or a control character. */
bool text_is_invisible(long character);
