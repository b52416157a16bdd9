/* A Python interpreter's file, and then its memory, which repeats so that any pointer leads somewhere. */
#include "harness.h"
#include "stack/python/python.h"

struct repeated_memory {
	struct process_view view;
	struct span bytes;
};

static bool read_memory(struct process_view *view, uint64_t address, void *ret, size_t size)
{
	struct span bytes = container_of(view, struct repeated_memory, view)->bytes, part;
	if (!span_slice(bytes, address % bytes.size, size, &part))
		return false;
	memcpy(ret, part.data, size);
	return true;
}

void fuzz_one(struct span input)
{
	auto_blob struct blob *file = fuzz_blob(fuzz_next_part(&input));
	auto_elf struct elf *elf = NULL;
	struct interpreter interpreter = { &python_interpreter };
	char refusal[INTERPRETER_REFUSAL_SIZE];
	if (!input.size || !succeeded(elf_create(file, "python3", &elf)) || !python_interpreter.is_in_file(elf) ||
	    !python_interpreter.describe(elf, &interpreter, refusal))
		return;
	struct repeated_memory memory = { { .read_memory = read_memory }, input };
	scoped(source_functions_release) struct source_functions functions = { 0 };
	scoped(interpreted_stack_release) struct interpreted_stack stack = { &functions };
	uint64_t state = python_interpreter.find_thread(&interpreter, &memory.view, input.data[0], 0);
	python_interpreter.read_stack(&interpreter, &memory.view, state ?: sizeof(state), &stack);
}
