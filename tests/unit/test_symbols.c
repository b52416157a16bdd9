/* Notes, demangling, perf maps and jitdumps, and ELF files with damage at random. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/time.h"
#include "elf/notes.h"
#include "identity/version.h"
#include "symbols/demangle.h"
#include "symbols/demangle_llvm.h"
#include "symbols/jit/jitdump.h"
#include "symbols/jit/perf_map.h"
#include "symbols/names.h"

#define auto_buffer scoped(buffer_release)

static void add_note(struct buffer *out, bool big_endian, size_t alignment, const char *owner, uint32_t type,
		     uint32_t size)
{
	buffer_uint(out, strlen(owner) + 1, 4, big_endian);
	buffer_uint(out, size, 4, big_endian);
	buffer_uint(out, type, 4, big_endian);
	buffer_append(out, span_of(owner, strlen(owner) + 1));
	buffer_fill(out, 0, -out->size % alignment);
	buffer_fill(out, (uint8_t)size, size);
	buffer_fill(out, 0, -out->size % alignment);
}

static void test_build_ids_of_any_length_order_and_alignment(void **state)
{
	for (uint32_t size = 1; size <= 200; size++) {
		bool big_endian = size % 2;
		size_t alignment = size % 3 ? 4 : 8;
		auto_buffer struct buffer notes = { 0 };
		add_note(&notes, big_endian, alignment, "Xen", NT_GNU_BUILD_ID, 4);
		add_note(&notes, big_endian, alignment, "Linux", 1, 201);
		add_note(&notes, big_endian, alignment, "GNU", NT_GNU_BUILD_ID, size);
		struct span id = notes_build_id(buffer_span(&notes), big_endian);
		assert_int_equal(id.size, size);
		assert_int_equal(id.data[0], size);
		size_t end = (size_t)(id.data - notes.data) + size;
		assert_int_equal(notes_build_id(span_of(notes.data, end), big_endian).size, size);
		assert_int_equal(notes_build_id(span_of(notes.data, end - 1), big_endian).size, 0);
	}
}

static void test_a_note_that_claims_too_much_gives_no_build_id(void **state)
{
	for (size_t field = 0; field <= 4; field += 4) {
		auto_buffer struct buffer notes = { 0 };
		add_note(&notes, false, 4, "GNU", NT_GNU_BUILD_ID, 20);
		memset(notes.data + field, 0xff, 4);
		assert_int_equal(notes_build_id(buffer_span(&notes), false).size, 0);
	}
}

static void assert_demangles(const char *name, const char *expected)
{
	auto_buffer struct buffer out = { 0 };
	buffer_text(&out, ">");
	assert_int_equal(demangle(name, &out), expected != NULL);
	assert_string_equal(buffer_string(&out) + 1, expected ?: "");
}

static void test_demangling(void **state)
{
	assert_demangles("_ZN4shop5totalEPKii", "shop::total(int const*, int)");
	assert_demangles("_Z3foov.cold", "foo() [clone .cold]");
	assert_demangles("_Znwm@plt", "operator new(unsigned long)@plt");
	assert_demangles("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write");
	assert_demangles("_RNvCs1234_5crate4main", "crate::main");
	assert_demangles("camlStdlib__List__rev_append_280", "Stdlib.List.rev_append_280");
	assert_demangles("camlStdlib__Map.find__opt_512", "Stdlib.Map.find__opt_512");
	assert_demangles("camlFoo.$2b$2b_77", "Foo.++_77");
	assert_demangles("camlFoo.$00$1b$", "Foo.$00$1b$");
	assert_demangles("caml_alloc__string", NULL);
	assert_demangles("camlFoo", NULL);
	assert_demangles("main", NULL);
	assert_demangles("_Z", NULL);
	assert_demangles("_Reset", NULL);
	assert_demangles("_ZN4shop99total", NULL);
}

static void test_constraints_are_demangled(void **state)
{
	if (!have_llvm_demangler)
		skip();
	assert_demangles("_Z8constantITnDaLi3EEiv", "int constant<3>()");
	assert_demangles("_Z5smallITk5SmalliEiT_", "int small<int>(int)");
	assert_demangles("_ZZ5smallITk5SmalliEiT_EN1A1fE__12_v@plt", "int small<int>(int)::A::f()@plt");
}

static void test_long_names_are_demangled_up_to_the_limit(void **state)
{
	if (!have_llvm_demangler)
		skip();
	for (size_t length = 2000; length < 2 * DEMANGLE_INPUT_LIMIT; length *= 2) {
		auto_buffer struct buffer name = { 0 };
		auto_buffer struct buffer expected = { 0 };
		buffer_fill(&expected, 'a', length);
		buffer_printf(&name, "_Z%zu%sv", length, buffer_string(&expected));
		buffer_text(&expected, "()");
		assert_demangles(buffer_string(&name), length < DEMANGLE_INPUT_LIMIT ? buffer_string(&expected) : NULL);
	}
}

static void test_names_that_blow_up_are_left_mangled(void **state)
{
	/* Each parameter is a template of the one before it, twice. */
	auto_buffer struct buffer name = { 0 };
	buffer_text(&name, "_Z1f1PIiiE");
	for (const char *digit = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *digit; digit++)
		buffer_printf(&name, "S_IS%c_S%c_E", *digit, *digit);
	assert_demangles(buffer_string(&name), NULL);

	name.size = 0;
	buffer_text(&name, "_Z1f");
	buffer_fill(&name, 'P', DEMANGLE_INPUT_LIMIT - 10);
	buffer_text(&name, "i");
	assert_demangles(buffer_string(&name), NULL);
}

static void test_names_that_blow_up_without_output_are_left_mangled(void **state)
{
	/* As above, but inside a pack expansion. */
	auto_buffer struct buffer name = { 0 };
	buffer_text(&name, "_Z1fDp1XI1PIiiE");
	for (const char *digit = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *digit; digit++)
		buffer_printf(&name, "S0_IS%c_S%c_S%c_E", *digit, *digit, *digit);
	buffer_text(&name, "E");
	assert_demangles(buffer_string(&name), NULL);

	/* Each expansion of the pack holds the one before it. */
	name.size = 0;
	buffer_text(&name, "_Z1fITnDaLi3EJiiiiiiiiEEv");
	for (size_t i = 0; i < 40; i++)
		buffer_text(&name, "Dp1XIT0_");
	buffer_fill(&name, 'E', 40);
	assert_demangles(buffer_string(&name), NULL);
	assert_demangles("_Z1fIJilEEvDpOT_", "void f<int, long>(int&&, long&&)");

	assert_demangles("_RNvC1a1bINvC1a1bFGzzzzzzzzzz_EuE", NULL);
	assert_demangles("_RINvC1a1bFG0_EuE", "a::b::<for<'a, 'b> fn()>");
	assert_demangles("_RNvCsDGxyz_1a9CFGuard_x", "a::CFGuard_x");
}

static void assert_map_names(const char *text, uint64_t address, const char *expected, enum symv_reason reason)
{
	struct perf_map *map;
	struct naming naming = { 0 };
	assert_null(perf_map_create(span_of_string(text), &map));
	perf_map_name(map, &(object_offset){ address }, 1, &naming);
	assert_string_equal(naming.symbol ?: "", expected);
	assert_int_equal(naming.reason, reason);
	perf_map_destroy(map);
}

static void test_perf_maps(void **state)
{
	static const char text[] = "\xef\xbb\xbf"
				   "0x1000 0x100 JS:*run app.js:3\r\n"
				   "not an entry\n"
				   "1080 10 replaced\n"
				   "2000 10 twice\n"
				   "2008 10 twice\n"
				   "ffffffffffffff00 200 wraps\n"
				   "3000 0 empty";
	assert_map_names(text, 0xfff, "", 0);
	assert_map_names(text, 0x1000, "JS:*run app.js:3", 0);
	assert_map_names(text, 0x1085, "", SYMV_REASON_AMBIGUOUS);
	assert_map_names(text, 0x1090, "JS:*run app.js:3", 0);
	assert_map_names(text, 0x1100, "", 0);
	assert_map_names(text, 0x200a, "twice", 0);
	assert_map_names(text, 0x3000, "", 0);
	assert_map_names(text, 0x10, "", 0);
}

static void add_header(struct buffer *out, bool big_endian, bool counts_cycles)
{
	buffer_text(out, big_endian ? "JiTD" : "DTiJ");
	buffer_uint(out, 1, 4, big_endian);
	buffer_uint(out, 40, 4, big_endian);
	buffer_fill(out, 0, 20);
	buffer_uint(out, counts_cycles, 8, big_endian);
}

static void add_load(struct buffer *out, bool big_endian, uint64_t address, const char *name)
{
	const uint64_t size = 16, fields[] = { 1234, 0, address, address, size, address };
	buffer_uint(out, 0, 4, big_endian);
	buffer_uint(out, 8 + sizeof(fields) + strlen(name) + 1 + size, 4, big_endian);
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		buffer_uint(out, fields[i], 8, big_endian);
	buffer_append(out, span_of(name, strlen(name) + 1));
	buffer_fill(out, 0x90, size);
}

static struct symv_error *append_offset(void *context, const struct jit_code *code)
{
	buffer_append(context, span_of(&code->offset, sizeof(code->offset)));
	return NULL;
}

static void test_jitdump_code_that_overlaps_is_ambiguous_only_without_times(void **state)
{
	for (int variant = 0; variant < 4; variant++) {
		bool big_endian = variant & 1, counts_cycles = variant & 2;
		auto_buffer struct buffer bytes = { 0 };
		add_header(&bytes, big_endian, counts_cycles);
		add_load(&bytes, big_endian, 0x1000, "old");
		add_load(&bytes, big_endian, 0x1008, "new");
		add_load(&bytes, big_endian, 0x1018, "alone");
		add_load(&bytes, big_endian, 0x2000, "cut");
		bytes.size--;

		auto_buffer struct buffer offsets = { 0 };
		assert_null(jitdump_visit(buffer_span(&bytes), append_offset, &offsets));
		assert_int_equal(offsets.size, 3 * sizeof(object_offset));
		struct jitdump *dump;
		struct naming namings[3] = { 0 };
		assert_null(jitdump_create(buffer_span(&bytes), &dump));
		assert_null(
			jitdump_name(dump, (object_offset *)offsets.data, 3, &(struct naming_request){ 0 }, namings));
		assert_string_equal(namings[0].symbol ?: "", counts_cycles ? "" : "old");
		assert_int_equal(namings[1].reason, counts_cycles ? SYMV_REASON_AMBIGUOUS : 0);
		assert_string_equal(namings[2].symbol, "alone");
		jitdump_destroy(dump);
	}
}

static void test_jitdump_lines_with_a_torn_file_name_are_dropped(void **state)
{
	for (int torn = 0; torn < 2; torn++) {
		const struct span file = span_of(torn ? "a\0\0\0script.js" : "/the/script.js", 14 + !torn);
		auto_buffer struct buffer bytes = { 0 };
		add_header(&bytes, false, false);
		const uint64_t head[] = { 2 | (32 + 2 * (16 + file.size)) << 32, 1234, 0x1000, 2 };
		for (size_t i = 0; i < ARRAY_SIZE(head); i++)
			buffer_uint(&bytes, head[i], 8, false);
		for (uint64_t line = 1; line <= 2; line++) {
			buffer_uint(&bytes, 0x1000 + 8 * (line - 1), 8, false);
			buffer_uint(&bytes, line, 8, false);
			buffer_append(&bytes, file);
		}
		add_load(&bytes, false, 0x1000, "run");

		struct jitdump *dump;
		struct naming naming = { 0 };
		scoped(arena_release) struct arena arena = { 0 };
		assert_null(jitdump_create(buffer_span(&bytes), &dump));
		assert_null(jitdump_name(dump, &(object_offset){ bytes.size - 1 }, 1,
					 &(struct naming_request){ .lines = true, .arena = &arena }, &naming));
		assert_string_equal(naming.frames->function, "run");
		assert_int_equal(naming.frames->line, torn ? 0 : 2);
		jitdump_destroy(dump);
	}
}

/* How many addresses at the entry point and in the stubs have a name; zero if the file is refused. */
static size_t count_names(struct blob *blob, struct code_segment code)
{
	auto_elf struct elf *elf = NULL;
	auto_error struct symv_error *refused = elf_create(blob, "damaged", &elf);
	if (refused)
		return 0;
	struct digest digest;
	assert_null(elf_code_digest(elf, &digest));
	auto_names struct names *names = NULL;
	assert_null(names_create(elf, NULL, &(struct names_host){ 0 }, &names));
	elf_vaddr addresses[64];
	struct naming namings[ARRAY_SIZE(addresses)] = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++)
		addresses[i].value = code.address.value + i * code.size / ARRAY_SIZE(addresses);
	scoped(arena_release) struct arena arena = { 0 };
	struct naming_request request = { .threads = 1, .arena = &arena };
	assert_null(names_lookup(names, addresses, ARRAY_SIZE(addresses), &request, namings));
	size_t named = 0;
	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++)
		named += namings[i].symbol && strlen(namings[i].symbol);
	return named;
}

static void test_damage_anywhere_in_the_tables_is_survived(void **state)
{
	auto_blob struct blob *blob = NULL;
	auto_elf struct elf *sound = NULL;
	assert_null(blob_open("/proc/self/exe", BLOB_READ, &blob));
	assert_null(elf_create(blob, "sound", &sound));
	assert_true(count_names(blob, sound->code_segments[0]) > 0);

	uint8_t *bytes = (uint8_t *)sound->bytes.data;
	size_t section_headers = sound->bytes.size - sound->section_count * sizeof(Elf64_Shdr);
	unsigned int seed = 1;
	for (int round = 0; round < 1500; round++) {
		const struct elf_section *section = &sound->sections[rand_r(&seed) % sound->section_count];
		size_t place = round % 3 == 0 ? rand_r(&seed) % sound->headers_end
			       : round % 3 == 1
				       ? section_headers + rand_r(&seed) % (sound->bytes.size - section_headers)
				       : section->offset + rand_r(&seed) % (elf_section_raw(sound, section).size + 1);
		uint8_t saved[8];
		place = MIN(place, sound->bytes.size - sizeof(saved));
		memcpy(saved, bytes + place, sizeof(saved));
		memset(bytes + place, round % 2 ? 0xff : rand_r(&seed), 1 + rand_r(&seed) % sizeof(saved));
		count_names(blob, sound->code_segments[0]);
		memcpy(bytes + place, saved, sizeof(saved));
	}
}

static uint64_t file_clock_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME_COARSE, &now);
	return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static void test_a_change_time_vouches_only_once_its_tick_is_over(void **state)
{
	uint64_t changed_ns = file_clock_ns() | 1;
	assert_true(!change_time_vouches(changed_ns) || file_clock_ns() > changed_ns);
	assert_true(change_time_vouches(changed_ns - NS_PER_SECOND));
	assert_false(change_time_vouches(NS_PER_SECOND));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_build_ids_of_any_length_order_and_alignment),
		cmocka_unit_test(test_a_note_that_claims_too_much_gives_no_build_id),
		cmocka_unit_test(test_demangling),
		cmocka_unit_test(test_constraints_are_demangled),
		cmocka_unit_test(test_long_names_are_demangled_up_to_the_limit),
		cmocka_unit_test(test_names_that_blow_up_are_left_mangled),
		cmocka_unit_test(test_names_that_blow_up_without_output_are_left_mangled),
		cmocka_unit_test(test_perf_maps),
		cmocka_unit_test(test_jitdump_code_that_overlaps_is_ambiguous_only_without_times),
		cmocka_unit_test(test_jitdump_lines_with_a_torn_file_name_are_dropped),
		cmocka_unit_test(test_damage_anywhere_in_the_tables_is_survived),
		cmocka_unit_test(test_a_change_time_vouches_only_once_its_tick_is_over),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
