#include "input/trace/arguments.h"

#include "base/cursor.h"
#include "base/io/format.h"

enum {
	/* No machine passes more in registers. */
	REGISTER_LIMIT = 16,
};

void trace_prototypes_release(struct trace_prototypes *prototypes)
{
	prototypes->file = NULL;
}

struct symv_error *trace_arguments_text(struct trace_prototypes *prototypes, __attribute__((unused)) uint64_t function,
					struct span registers, struct buffer *out)
{
	const struct trace_formats *formats = &prototypes->file->formats;
	size_t count = MIN(registers.size / formats->long_size, REGISTER_LIMIT);
	struct cursor c = cursor_over_endian(registers, formats->big_endian);
	for (size_t i = 0; i < count; i++) {
		buffer_text(out, i ? ", " : "");
		format_hex(out, cursor_uint(&c, formats->long_size));
	}
	return NULL;
}
