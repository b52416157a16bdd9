#include "stack/runtime.h"

#include "stack/go/frames.h"
#include "stack/python/python.h"

static const struct runtime *const runtimes[] = {
	&go_runtime,
};

static const struct interpreter_ops *const interpreters[] = {
	&python_interpreter,
};

const struct runtime *runtime_of_file(const struct elf *elf)
{
	for (size_t i = 0; i < ARRAY_SIZE(runtimes); i++) {
		if (runtimes[i]->is_in_file(elf))
			return runtimes[i];
	}
	return NULL;
}

const struct interpreter_ops *interpreter_of_file(const struct elf *elf)
{
	for (size_t i = 0; i < ARRAY_SIZE(interpreters); i++) {
		if (interpreters[i]->is_in_file(elf))
			return interpreters[i];
	}
	return NULL;
}

const struct interpreter_ops *interpreter_of_language(uint64_t language)
{
	for (size_t i = 0; i < ARRAY_SIZE(interpreters); i++) {
		if (interpreters[i]->language == language)
			return interpreters[i];
	}
	return NULL;
}

bool interpreter_may_have_name(struct span path)
{
	const uint8_t *slash = path.size ? memrchr(path.data, '/', path.size) : NULL;
	for (size_t i = 0; slash && i < ARRAY_SIZE(interpreters); i++) {
		const char *part = interpreters[i]->name_part;
		struct span name = span_after(path, (size_t)(slash - path.data) + 1);
		if (span_starts_with(span_starts_with(name, "lib") ? span_after(name, strlen("lib")) : name, part))
			return true;
	}
	return false;
}

bool interpreter_is_too_old(const char *path, char refusal[INTERPRETER_REFUSAL_SIZE])
{
	for (size_t i = 0; i < ARRAY_SIZE(interpreters); i++) {
		if (interpreters[i]->is_too_old(path, refusal))
			return true;
	}
	return false;
}
