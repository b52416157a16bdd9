/* Reading text as people save and paste it. */
#pragma once

#include "base/containers/blob.h"
#include "base/span.h"

/* 0 to 15, or 255 for a byte that is no hex digit. */
extern const uint8_t hex_digit_values[256];

/* Moves the next line, without its LF, CRLF or lone CR, out of `rest`. False at the end. */
bool text_next_line(struct span *rest, struct span *ret);
/* Moves the next run of non-blank bytes out of `rest`. It is empty at the end. */
struct span text_next_word(struct span *rest);
/* Without blanks, no-break spaces and byte-order marks at either end. */
struct span text_trim(struct span text);

/* The whole span must be the number, and it must fit. Hex may start with 0x. */
bool text_parse_hex(struct span text, uint64_t *ret);
bool text_parse_decimal(struct span text, uint64_t *ret);
/* "812.337", exactly, as nanoseconds. */
bool text_parse_seconds(struct span text, uint64_t *ret);
/* Pairs of hex digits. `ret` needs text.size / 2 bytes. */
bool text_parse_hex_bytes(struct span text, uint8_t *ret);
/* Writes 2 * bytes.size digits and a NUL. */
void text_format_hex_bytes(struct span bytes, char *ret);

/* What follows the last slash. */
const char *path_basename(const char *path);
