#include "model/source_function.h"

void source_functions_release(struct source_functions *functions)
{
	intern_release(&functions->table);
	buffer_release(&functions->scratch);
}

const struct source_function *source_functions_add(struct source_functions *functions, struct span name,
						   struct span file, uint32_t line)
{
	const struct source_function head = { .line = line,
					      .name_size = (uint32_t)name.size,
					      .file_size = (uint32_t)file.size };
	struct buffer *key = &functions->scratch;
	key->size = 0;
	buffer_append(key, span_of(&head, sizeof(head)));
	buffer_append(key, name);
	buffer_u8(key, 0);
	buffer_append(key, file);
	buffer_u8(key, 0);
	uint32_t number = key->failed ? INTERN_NONE : intern(&functions->table, buffer_span(key));
	return number == INTERN_NONE ? NULL : (const void *)functions->table.keys.items[number].data;
}
