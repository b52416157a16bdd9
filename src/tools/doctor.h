/* What this machine allows this user, found by trying each thing. Nothing is recorded, attached or changed. */
#pragma once

#include "base/io/buffer.h"

/* Appends a line for each ability, with the cause and remedy below each that is missing. */
void doctor_report(struct buffer *out);
