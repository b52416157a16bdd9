#include "stack/inference/inference.h"

#include "base/hash.h"
#include "base/time.h"
#include "stack/tables.h"

/* A JIT reuses addresses, so after this long the first bytes are compared again. */
#define TRUSTED_NS (100 * NS_PER_MS)
#define COMPARED_BYTES 32
#define SEARCH_STEP 4096
#define SEARCH_LIMIT (64 << 10)
#define PROLOGUE_SIZE 11

static bool starts_with(struct span code, const char *bytes, size_t size)
{
	return code.size >= size && memcmp(code.data, bytes, size) == 0;
}

#define STARTS_WITH(code, literal) starts_with(code, literal, sizeof(literal) - 1)

/* Code that is returned to although nothing called it. */
static enum inferred_kind kind_of_trampoline(struct span code, bool is_return)
{
	/* mov $SYS_rt_sigreturn, %rax or %eax; syscall */
	if (STARTS_WITH(code, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05") || STARTS_WITH(code, "\xb8\x0f\0\0\0\x0f\x05"))
		return INFERRED_SIGNAL_RETURN;
	/* Boost.Context's: xor %rdi, %rdi; call _exit; hlt */
	if (is_return && STARTS_WITH(code, "\x48\x31\xff\xe8") && STARTS_WITH(span_after(code, 8), "\xf4"))
		return INFERRED_COROUTINE_END;
	return INFERRED_NOTHING;
}

/* For a function that ends in no return, as a JIT's loops do: the size in the nearest prologue before the address. */
static struct inferred find_prologue(struct process_view *view, uint64_t address)
{
	uint8_t bytes[SEARCH_STEP + PROLOGUE_SIZE];
	for (uint64_t end = address; address - end < SEARCH_LIMIT;) {
		uint64_t start = (end - 1) & -(uint64_t)SEARCH_STEP;
		struct span code =
			span_of(bytes, view->read_code(view, start, bytes, (size_t)(end - start) + PROLOGUE_SIZE));
		if (code.size < end - start)
			break;
		for (const uint8_t *push; (push = memrchr(bytes, 0x55, (size_t)(end - start)));
		     end = start + (uint64_t)(push - bytes)) {
			/* push %rbp; mov %rsp, %rbp, in either encoding; sub $SIZE, %rsp */
			struct span rest = span_after(code, (size_t)(push - bytes));
			if (!STARTS_WITH(rest, "\x55\x48\x8b\xec") && !STARTS_WITH(rest, "\x55\x48\x89\xe5"))
				continue;
			rest = span_after(rest, 4);
			struct cursor c = cursor_over(span_after(rest, 3));
			uint32_t size = STARTS_WITH(rest, "\x48\x83\xec")   ? cursor_u8(&c)
					: STARTS_WITH(rest, "\x48\x81\xec") ? cursor_u32(&c)
									    : 0;
			return size && size < SEARCH_LIMIT ? (struct inferred){ .kind = INFERRED_FRAME_SIZE,
										.return_slot = (int32_t)size + 8 }
							   : (struct inferred){ INFERRED_NOTHING };
		}
		end = start;
	}
	return (struct inferred){ INFERRED_NOTHING };
}

struct inferred infer_frame(struct inference_cache *cache, struct process_view *view, uint64_t address, bool is_return)
{
	if (!view->read_code)
		return (struct inferred){ INFERRED_NOTHING };
	struct code_place place = view->find_code(view, address - is_return);
	bool in_file = place.kind == CODE_IN_FILE;
	uint64_t owner = in_file ? unwind_tables_serial(place.tables) : view->address_space;
	uint64_t key = (in_file ? place.offset.value : address) << 1 | is_return;
	struct inference_slot *slot = &cache->slots[hash_pair(owner, key) % ARRAY_SIZE(cache->slots)];
	bool is_known = slot->owner == owner && slot->key == key;
	if (is_known && view->time_ns - slot->checked_ns < TRUSTED_NS)
		return slot->inferred;

	uint8_t bytes[COMPARED_BYTES] = { 0 };
	struct span code = span_of(bytes, view->read_code(view, address, bytes, sizeof(bytes)));
	/* The process may have exited since. */
	if (code.size == 0)
		return is_known ? slot->inferred : (struct inferred){ INFERRED_NOTHING };
	uint64_t code_hash = hash_bytes(code);
	if (!is_known || slot->code_hash != code_hash) {
		struct inferred inferred = { (uint8_t)kind_of_trampoline(code, is_return) };
		if (inferred.kind == INFERRED_NOTHING)
			inferred = follow_instructions(view, address, is_return);
		if (inferred.kind == INFERRED_NOTHING)
			inferred = find_prologue(view, address);
		*slot = (struct inference_slot){
			.owner = owner, .key = key, .code_hash = code_hash, .inferred = inferred
		};
	}
	slot->checked_ns = view->time_ns;
	return slot->inferred;
}
