/* Text in the encodings that Windows tools save. A byte-order mark alone says which one it is. */
#pragma once

#include "base/containers/blob.h"

/* Whether the text starts with the mark of UTF-16 or UTF-32. */
bool encoding_is_marked(struct span text);

/*
 * Refuses text that starts with more NULs between its characters than not. A stray NUL passes, since serial consoles
 * and kallsyms both write them.
 */
must_check struct symv_error *encoding_check_unmarked(struct span text, const char *name);

/* Replaces marked text with UTF-8, and checks any other. */
must_check struct symv_error *encoding_decode(struct blob **text, const char *name);
